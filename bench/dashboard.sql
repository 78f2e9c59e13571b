-- Queries in the styles of BI tools. Each has a total order, so that only one answer is right.
-- A cast of `properties` to jsonb does nothing on TiDB. MariaDB's JSON is text.

-- name: metabase-trend
SELECT CAST(DATE_TRUNC('month', "events"."created_at") AS date) AS "created_at", COUNT(*) AS "count",
       count(distinct "events"."user_id") AS "count_2"
FROM "events"
WHERE ("events"."created_at" >= timestamp with time zone '2024-01-01 00:00:00.000Z')
  AND ("events"."created_at" < timestamp with time zone '2025-01-01 00:00:00.000Z')
GROUP BY CAST(DATE_TRUNC('month', "events"."created_at") AS date)
ORDER BY CAST(DATE_TRUNC('month', "events"."created_at") AS date) ASC;

-- name: metabase-json
SELECT "source"."browser" AS "browser", COUNT(*) AS "count", AVG("source"."duration_ms") AS "avg"
FROM (SELECT ("events"."properties"::jsonb #>> array['browser']::text[])::text AS "browser",
             "events"."duration_ms" AS "duration_ms", "events"."path" AS "path"
      FROM "events") AS "source"
WHERE LOWER("source"."path") LIKE '%shop%'
GROUP BY "source"."browser"
ORDER BY "count" DESC, "source"."browser" ASC;

-- name: metabase-join
SELECT "Buyer"."c_mktsegment" AS "Buyer__c_mktsegment",
       CAST(extract(year from "orders"."o_orderdate") AS integer) AS "year", SUM("orders"."o_totalprice") AS "sum",
       CAST(SUM(CASE WHEN "orders"."o_orderstatus" = 'F' THEN 1 ELSE 0.0 END) AS float)
           / NULLIF(COUNT(*), 0) AS "share"
FROM "orders" LEFT JOIN "customer" AS "Buyer" ON "orders"."o_custkey" = "Buyer"."c_custkey"
GROUP BY "Buyer"."c_mktsegment", CAST(extract(year from "orders"."o_orderdate") AS integer)
ORDER BY "Buyer"."c_mktsegment" ASC, CAST(extract(year from "orders"."o_orderdate") AS integer) ASC;

-- name: superset-series
SELECT DATE_TRUNC('week', created_at) AS created_at, country AS country, sum(amount) AS "SUM(amount)"
FROM events
JOIN (SELECT country AS country__, sum(amount) AS mme_inner__ FROM events WHERE kind IN ('purchase')
      GROUP BY country ORDER BY mme_inner__ DESC LIMIT 5) AS series_limit ON country = country__
WHERE created_at >= TO_TIMESTAMP('2024-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
  AND created_at < TO_TIMESTAMP('2024-10-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') AND kind IN ('purchase')
GROUP BY DATE_TRUNC('week', created_at), country
ORDER BY "SUM(amount)" DESC, 1, 2
LIMIT 10000;

-- name: superset-table
SELECT plan AS plan, source AS source, COUNT(*) AS count, COUNT(DISTINCT user_id) AS "COUNT_DISTINCT(user_id)",
       sum(amount) FILTER (WHERE kind = 'purchase') AS revenue
FROM (SELECT user_id, kind, amount, path, properties::jsonb ->> 'plan' AS plan,
             properties::jsonb -> 'utm' ->> 'source' AS source
      FROM events) AS virtual_table
WHERE path ILIKE '/shop/%'
GROUP BY plan, source
ORDER BY count DESC, 1, 2
LIMIT 1000;

-- name: grafana-buckets
SELECT floor(extract(epoch from created_at)/3600)*3600 AS "time", kind AS metric, avg(duration_ms) AS "duration"
FROM events
WHERE created_at BETWEEN '2024-06-01T00:00:00Z' AND '2024-06-30T23:59:59Z' AND kind IN ('view','error')
GROUP BY 1, 2
ORDER BY 1, 2;

-- name: grafana-heatmap
SELECT to_char(created_at AT TIME ZONE 'America/New_York', 'YYYY-MM') AS "month",
       date_part('hour', created_at AT TIME ZONE 'America/New_York') AS "hour", count(*) AS "hits",
       100.0 * count(*) FILTER (WHERE kind = 'error') / count(*) AS "error rate"
FROM events
WHERE created_at BETWEEN '2024-01-01T05:00:00Z' AND '2024-12-31T05:00:00Z'
GROUP BY 1, 2
ORDER BY 1, 2;

-- name: grafana-variable
SELECT DISTINCT split_part(path, '/', 2) AS __text FROM events WHERE country = 'US' ORDER BY 1;

-- name: tableau-crosstab
SELECT CAST("lineitem"."l_shipmode" AS TEXT) AS "l_shipmode",
       CAST(TRUNC(EXTRACT(QUARTER FROM "lineitem"."l_shipdate")) AS INTEGER) AS "qr:l_shipdate:ok",
       SUM(("lineitem"."l_extendedprice" * (1 - "lineitem"."l_discount"))) AS "sum:Revenue:ok",
       CAST(TRUNC(EXTRACT(YEAR FROM "lineitem"."l_shipdate")) AS INTEGER) AS "yr:l_shipdate:ok"
FROM "lineitem" "lineitem"
GROUP BY 1, 2, 4
ORDER BY 1, 2, 4;

-- name: tableau-cohorts
SELECT DATE_TRUNC('YEAR', CAST("t0"."__measure__0" AS TIMESTAMP)) AS "tyr:First order:ok",
       COUNT(DISTINCT "orders"."o_custkey") AS "ctd:o_custkey:ok", SUM("orders"."o_totalprice") AS "sum:o_totalprice:ok"
FROM "orders" "orders"
  INNER JOIN (SELECT "orders"."o_custkey" AS "o_custkey", MIN("orders"."o_orderdate") AS "__measure__0"
              FROM "orders" "orders" GROUP BY 1) "t0" ON ("orders"."o_custkey" IS NOT DISTINCT FROM "t0"."o_custkey")
WHERE "orders"."o_custkey" <= 1000
GROUP BY 1
ORDER BY 1;

-- name: powerbi-star
select "_"."n_name", "_"."a0", "_"."a1"
from (select "rows"."n_name" as "n_name", sum("rows"."l_extendedprice") as "a0", count(1) as "a1"
      from (select "$Outer"."l_extendedprice", "$Outer"."l_shipdate", "$Inner"."n_name"
            from (select "$Outer"."l_extendedprice", "$Outer"."l_shipdate", "$Inner"."s_nationkey"
                  from "lineitem" "$Outer"
                  left outer join "supplier" "$Inner" on ("$Outer"."l_suppkey" = "$Inner"."s_suppkey")) "$Outer"
            left outer join "nation" "$Inner" on ("$Outer"."s_nationkey" = "$Inner"."n_nationkey")) "rows"
      where "rows"."l_shipdate" >= date '1996-01-01' and "rows"."l_shipdate" < date '1998-01-01'
      group by "n_name") "_"
where not "_"."a0" is null or not "_"."a1" is null
order by "_"."a0" desc, "_"."n_name"
limit 1001;

-- name: powerbi-top
select "_"."country", "_"."user_id", "_"."a0"
from (select "rows"."country", "rows"."user_id", sum("rows"."amount") as "a0",
             row_number() over (partition by "rows"."country"
                                order by sum("rows"."amount") desc, "rows"."user_id") as "place"
      from "events" "rows"
      group by "country", "user_id") "_"
where "_"."place" <= 3
order by "_"."country", "_"."place"
limit 1000001;
