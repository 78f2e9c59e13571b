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
