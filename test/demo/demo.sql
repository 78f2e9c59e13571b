-- The extension, the server "tidb" and a user mapping exist. :"shop" is the remote database.
\des+
CREATE SCHEMA shop;
IMPORT FOREIGN SCHEMA :"shop" FROM SERVER tidb INTO shop;
\d shop.orders

-- A filter goes to the remote server, and a key lookup is one query.
EXPLAIN (VERBOSE, COSTS OFF) SELECT placed_at, status, sku FROM shop.orders WHERE id = 4711;
SELECT placed_at, status, sku FROM shop.orders WHERE id = 4711;

-- A big scan is cut into these ranges.
SELECT * FROM tidb_fdw_splits('shop.orders');

-- PostgreSQL's processes claim the ranges, each on its own connection.
EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) SELECT * FROM shop.orders;

-- The same plan fills a materialized view.
CREATE MATERIALIZED VIEW orders AS SELECT * FROM shop.orders WITH NO DATA;
\timing on
REFRESH MATERIALIZED VIEW orders;
\timing off

-- The local copy joins a foreign table like any other.
SELECT c.country, count(*) AS orders, round(sum(quantity * unit_price * (1 - discount))) AS revenue
FROM orders AS o JOIN shop.customers AS c ON c.id = o.customer_id
GROUP BY c.country ORDER BY revenue DESC;

-- On TiDB, a rollup is one remote statement: no row passes through PostgreSQL.
\timing on
INSERT INTO shop.daily_sales
SELECT o.placed_at::date, c.country, count(*), sum(quantity * unit_price * (1 - discount))
FROM shop.orders AS o JOIN shop.customers AS c ON c.id = o.customer_id
GROUP BY 1, 2;

EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF)
INSERT INTO shop.monthly_report
SELECT date_trunc('month', day::timestamp), sum(orders), sum(revenue) FROM shop.daily_sales GROUP BY 1;
\timing off

SELECT to_char(month, 'Mon YYYY') AS period, orders, revenue FROM shop.monthly_report ORDER BY month;
