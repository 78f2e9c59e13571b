-- What is sent to any server: columns, simple filters, parameters and limits
\! remote "CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(4,1), day DATE)"
\! remote "INSERT INTO t VALUES (1, 0.5, '2024-01-01'), (2, 1.5, '2024-01-02'), (3, NULL, NULL)"
CREATE FOREIGN TABLE t (id int, amount numeric OPTIONS (column_name 'n'), day date) SERVER tidb;

-- The remote query, less the database's name, and the number of rows that it returned
CREATE FUNCTION sent(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    plan := jsonb_path_query_first(plan, 'strict $.** ? (exists (@."Remote SQL"))');
    RETURN regexp_replace(plan ->> 'Remote SQL', 'FROM `\w+`\.', 'FROM ')
        || '  => ' || (plan ->> 'Remote Rows');
END $$;
\pset format unaligned
\pset tuples_only on

SELECT sent('SELECT amount FROM t');
SELECT sent('SELECT 1 FROM t');
SELECT sent('SELECT t FROM t');
SELECT sent($$SELECT id FROM t WHERE amount * 2 > 1 OR day < '2024-01-02'$$);
SELECT sent('SELECT id FROM t WHERE id IN (1, 3) AND ln(amount) < 0');

-- A limit goes only where no local filter follows.
SELECT sent('SELECT id FROM t WHERE id > 0 LIMIT 1 OFFSET 1');
SELECT sent('SELECT id FROM t WHERE id # 1 = 2 LIMIT 1');

-- A generic plan keeps its filter local for a value that the server cannot take.
SET plan_cache_mode = force_generic_plan;
PREPARE below (numeric) AS SELECT id FROM t WHERE amount < $1;
SELECT sent('EXECUTE below (1)');
EXECUTE below (1);
SELECT sent($$EXECUTE below ('NaN')$$);
EXECUTE below ('NaN');
PREPARE among (int[]) AS SELECT id FROM t WHERE id = ANY ($1);
SELECT sent($$EXECUTE among ('{2,NULL,3}')$$);
SELECT sent($$EXECUTE among ('{}')$$);
