-- ANALYZE counts the remote rows, and samples them.
\! remote "CREATE TABLE digits (d INT); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)"
\! remote "CREATE TABLE t (id INT PRIMARY KEY, kind VARCHAR(4), half INT); CREATE TABLE nothing (id INT)"
\! remote "INSERT INTO t SELECT a.d * 100 + b.d * 10 + c.d, IF(c.d < 7, 'many', 'few'), IF(c.d < 5, 1, NULL) FROM digits a, digits b, digits c"
CREATE FOREIGN TABLE t (id int, gone int, label text OPTIONS (column_name 'kind'), half int) SERVER tidb;
ALTER FOREIGN TABLE t DROP gone;
CREATE FOREIGN TABLE nothing (id int) SERVER tidb;

ANALYZE t, nothing;
SELECT relname, reltuples FROM pg_class WHERE relkind = 'f' ORDER BY relname;
SELECT attname, null_frac, n_distinct, most_common_vals, most_common_freqs
  FROM pg_stats WHERE tablename = 't' ORDER BY attname;

-- A sample of 300 rows still counts them all, and is not just the first ones.
SET default_statistics_target = 1;
ANALYZE t;
SELECT reltuples FROM pg_class WHERE relname = 't';
SELECT bounds[1] < 100 AND bounds[2] > 900 AS spans_the_table
  FROM pg_stats, LATERAL (SELECT histogram_bounds::text::int[]) h (bounds)
 WHERE tablename = 't' AND attname = 'id';
