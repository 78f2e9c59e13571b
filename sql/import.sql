-- IMPORT FOREIGN SCHEMA
\set SHOW_CONTEXT never
\getenv db REMOTE_DB
CREATE VIEW imported AS
SELECT relname, attname, format_type(atttypid, atttypmod) AS type, attnotnull,
       col_description(c.oid, attnum) AS comment
  FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
 WHERE relkind = 'f' AND attnum > 0 ORDER BY relname, attnum;
CREATE VIEW tables AS
SELECT relname, obj_description(oid, 'pg_class') AS comment
  FROM pg_class WHERE relkind = 'f' ORDER BY relname;

\! remote "CREATE TABLE Orders (id INT PRIMARY KEY COMMENT 'the order''s number', paid TINYINT(1) NOT NULL, day DATE NOT NULL, code VARBINARY(4)) COMMENT 'All orders'"
\! remote "CREATE TABLE items (id INT); CREATE SEQUENCE numbers"
\! remote "CREATE VIEW recent AS SELECT paid, LEFT(code, 2) AS prefix FROM Orders"

-- Tables and views, with their comments
BEGIN;
IMPORT FOREIGN SCHEMA :"db" FROM SERVER tidb INTO public;
TABLE tables;
TABLE imported;
ROLLBACK;

-- Names need not be typed in their remote case.
BEGIN;
IMPORT FOREIGN SCHEMA :"db" LIMIT TO (orders, "ITEMS") FROM SERVER tidb INTO public;
SELECT relname FROM tables;
ROLLBACK;
BEGIN;
SELECT upper(:'db') AS shouted \gset
IMPORT FOREIGN SCHEMA :"shouted" EXCEPT (orders, recent) FROM SERVER tidb INTO public;
SELECT relname FROM tables;
ROLLBACK;

-- Options
BEGIN;
ALTER SERVER tidb OPTIONS (zero_dates 'null');
IMPORT FOREIGN SCHEMA :"db" LIMIT TO (orders) FROM SERVER tidb INTO public
    OPTIONS (import_tinyint1_as_boolean 'true');
SELECT attname, type, attnotnull FROM imported;
ROLLBACK;
BEGIN;
IMPORT FOREIGN SCHEMA :"db" LIMIT TO (orders) FROM SERVER tidb INTO public
    OPTIONS (import_not_null 'false');
SELECT count(*) AS columns, bool_or(attnotnull) AS any_not_null FROM imported;
ROLLBACK;
IMPORT FOREIGN SCHEMA :"db" FROM SERVER tidb INTO public OPTIONS (import_notnull 'false');

-- What does not exist.  The warning's text has the database's name, which varies.
IMPORT FOREIGN SCHEMA no_such_database FROM SERVER tidb INTO public;
\set VERBOSITY sqlstate
IMPORT FOREIGN SCHEMA :"db" LIMIT TO (no_such_table) FROM SERVER tidb INTO public;
\set VERBOSITY default

-- Awkward names, and ones that differ only in a 64th character, which PostgreSQL has no room for
\! remote 'CREATE TABLE `a ``b"c` (`select` INT, `x``y"?\z` INT, `名` INT, xmin INT, xmin_1 INT); INSERT INTO `a ``b"c` VALUES (1, 2, 3, 4, 5)'
\! long=$(printf 'n%.0s' $(seq 63)); remote "CREATE TABLE ${long}1 (${long}a INT, ${long}b INT); CREATE TABLE ${long}2 (id INT); INSERT INTO ${long}1 VALUES (1, 2); INSERT INTO ${long}2 VALUES (3)"
IMPORT FOREIGN SCHEMA :"db" EXCEPT (orders, items, recent) FROM SERVER tidb INTO public;
SELECT * FROM "a `b""c" WHERE "x`y""?\z" = 2 AND 名 = 3;
\x
SELECT format('TABLE %I', relname) FROM tables WHERE relname LIKE 'n%' \gexec
