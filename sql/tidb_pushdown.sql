-- The filters that TiDB is sent.  test_filters.py checks their answers at length.
\getenv db REMOTE_DB
SET TimeZone = 'America/New_York';
\! remote "CREATE TABLE t (id INT PRIMARY KEY, u BIGINT UNSIGNED, s VARCHAR(4) COLLATE utf8mb4_general_ci, at DATETIME)"
\! remote "INSERT INTO t VALUES (1, 0, 'a', '2024-01-01'), (2, 5, 'A', '2024-07-01'), (3, NULL, 'a ', NULL), (4, 18446744073709551615, '中文', '2024-03-10 02:30:00')"
IMPORT FOREIGN SCHEMA :"db" FROM SERVER tidb INTO public;

CREATE FUNCTION try(clause text) RETURNS TABLE (remote text, ids text) LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) SELECT id FROM t WHERE ' || clause INTO plan;
    remote := coalesce(substring(plan #>> '{0,Plan,Remote SQL}' FROM ' WHERE (.*)'), 'no filter');
    EXECUTE 'SELECT array_agg(id ORDER BY id) FROM t WHERE ' || clause INTO ids;
    RETURN NEXT;
END $$;
\pset format unaligned
\pset tuples_only on
\pset fieldsep '  => '
\pset null 'no rows'

-- Numbers
SELECT * FROM try('id > 1 AND (u IS NULL OR u < 10)');
SELECT * FROM try('id <> ALL (ARRAY[1, 2])');
SELECT * FROM try('id NOT IN (1, NULL)');
SELECT * FROM try('u IS DISTINCT FROM 5');
SELECT * FROM try('u - 1 < 0');
SELECT * FROM try('id % 2 = 1');
SELECT * FROM try('id = 1.5');

-- Text has an exact test, and a looser one that an index can serve.
SELECT * FROM try($$s = 'a'$$);
SELECT * FROM try($$s IN ('A', '中文')$$);
SELECT * FROM try($$s LIKE 'a_'$$);
SELECT * FROM try($$s COLLATE "C" < 'a'$$);

-- Instants become local times, on each side of a change of the clocks.
SELECT * FROM try($$at < timestamptz '2024-07-01 04:00 +00'$$);
SELECT * FROM try($$at = timestamptz '2024-03-10 07:30 +00'$$);

-- Stable expressions are computed first.
SELECT * FROM try($$id = length(current_setting('TimeZone')) / 8$$);

-- What TiDB cannot do exactly stays local.
SELECT * FROM try('sqrt(u) > 2 AND u < 10');
SELECT * FROM try($$u < 'NaN'$$);
SELECT * FROM try($$at < 'infinity'$$);
SELECT * FROM try($$s ~* '^a$' AND id > 1$$);
SELECT * FROM try('id > random() + 3');
