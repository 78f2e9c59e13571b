-- The types that columns are imported as, and others that they may be declared as
\set SHOW_CONTEXT never
\getenv db REMOTE_DB
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = 'Asia/Tokyo';

\! remote "CREATE TABLE numbers (i1 TINYINT, u1 TINYINT UNSIGNED, i2 SMALLINT, u2 SMALLINT UNSIGNED, u3 MEDIUMINT UNSIGNED, i4 INT, u4 INT UNSIGNED, i8 BIGINT, u8 BIGINT UNSIGNED, y YEAR, n DECIMAL(6,2), f4 FLOAT, f8 DOUBLE, b BIT(3))"
\! remote "CREATE TABLE strings (c CHAR(2), v VARCHAR(9), t TEXT, e ENUM('a', 'b'), s SET('a', 'b'), bn BINARY(2), vb VARBINARY(9), bl BLOB)"
\! remote "CREATE TABLE times (d DATE, dt DATETIME, dt6 DATETIME(6), ts TIMESTAMP(3) NULL, t TIME(1))"
IMPORT FOREIGN SCHEMA :"db" FROM SERVER tidb INTO public;
SELECT relname, attname, format_type(atttypid, atttypmod)
  FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
 WHERE relkind = 'f' AND attnum > 0 ORDER BY relname, attnum;

-- read_as() declares one column of this table, and reads it.
\! remote "SET sql_mode = ''; CREATE TABLE v (one TINYINT, big BIGINT, n DECIMAL(6,2), word VARCHAR(9), id CHAR(36), raw VARBINARY(9), at DATETIME(3), span TIME, zero DATE, part DATETIME, nothing INT); INSERT INTO v VALUES (1, 3000000000, 12.55, 'sad ', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', x'61ff', '2024-02-29 23:30:00.250', '25:00:00', '0000-00-00', '2024-00-10 01:02:03', NULL)"
CREATE FUNCTION read_as(name text, type text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE v (%I %s) SERVER tidb', name, type);
    EXECUTE format('SELECT quote_nullable(%I) FROM v', name) INTO result;
    DROP FOREIGN TABLE v;
    RETURN result;
END $$;
CREATE TYPE mood AS ENUM ('glad', 'sad ');
CREATE TYPE colour AS ENUM ('red');
CREATE DOMAIN digit AS int NOT NULL CHECK (VALUE < 10);
CREATE DOMAIN small AS numeric CHECK (VALUE < 10);

SELECT name, type, read_as(name, type) FROM (VALUES
    ('one', 'boolean'), ('one', 'digit'), ('big', 'text'), ('n', 'numeric(4,1)'), ('n', 'float8'),
    ('word', 'mood'), ('word', 'char(3)'), ('id', 'uuid'), ('at', 'timestamptz'),
    ('at', 'timestamp(0)'), ('at', 'text'), ('span', 'text'), ('span', 'interval hour'),
    ('zero', 'text'), ('part', 'text')
) pairs (name, type);

-- A value that does not fit is never cut to size.
SELECT read_as('big', 'integer');
SELECT read_as('big', 'boolean');
SELECT read_as('n', 'integer');
SELECT read_as('n', 'numeric(3,2)');
SELECT read_as('n', 'small');
SELECT read_as('nothing', 'digit');
SELECT read_as('word', 'varchar(3)');
SELECT read_as('word', 'colour');
SELECT read_as('raw', 'text');
SELECT read_as('at', 'date');
SELECT read_as('at', 'time');
SELECT read_as('span', 'time');
SELECT read_as('span', 'interval day');

-- Zero dates
SELECT read_as('zero', 'date');
SELECT read_as('part', 'timestamp');
CREATE FOREIGN TABLE zeros (one int, zero date) SERVER tidb OPTIONS (table_name 'v');
SELECT one FROM zeros WHERE zero < '0001-01-01';
ALTER SERVER tidb OPTIONS (zero_dates 'null');
SELECT read_as('zero', 'date') AS zero, read_as('part', 'timestamp') AS part;
SELECT one FROM zeros WHERE zero < '0001-01-01';
SELECT one FROM zeros WHERE zero IS NULL;
