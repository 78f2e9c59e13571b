-- Options are checked when they are set.
\set SHOW_CONTEXT never
CREATE SERVER s FOREIGN DATA WRAPPER tidb_fdw;
CREATE USER MAPPING FOR PUBLIC SERVER s;
CREATE FOREIGN TABLE t (id int) SERVER s;

-- A misspelt name, another wrapper's, one in the wrong place, and one like no other
ALTER SERVER s OPTIONS (hots 'a');
ALTER FOREIGN TABLE t OPTIONS (tablename 'a');
ALTER USER MAPPING FOR PUBLIC SERVER s OPTIONS (user 'a');
ALTER FOREIGN TABLE t OPTIONS (schema_name 'a');
ALTER SERVER s OPTIONS (password 'a');
ALTER FOREIGN TABLE t OPTIONS (column_name 'a');
ALTER FOREIGN TABLE t ALTER id OPTIONS (zzzzzz 'a');
ALTER FOREIGN DATA WRAPPER tidb_fdw OPTIONS (zzzzzz 'a');

-- Bad values
ALTER SERVER s OPTIONS (port '0');
ALTER SERVER s OPTIONS (port '65536');
ALTER SERVER s OPTIONS (port '40x');
ALTER SERVER s OPTIONS (connect_timeout '-1');
ALTER SERVER s OPTIONS (sslmode 'verify');
ALTER SERVER s OPTIONS (zero_dates '');
ALTER SERVER s OPTIONS (use_remote_estimate 'maybe');
ALTER SERVER s OPTIONS (host '');
ALTER SERVER s OPTIONS (host 'localhost:x');
ALTER FOREIGN TABLE t OPTIONS (table_name '');

-- Letter case and spaces do not matter.
ALTER SERVER s OPTIONS (host ' localhost:4001 , [::1]:4002 ', "Port" ' 04000 ',
                        sslmode ' Verify-Full ', connect_timeout '1min', use_remote_estimate 'ON');
SELECT unnest(srvoptions) FROM pg_foreign_server WHERE srvname = 's';

-- They do not when the option is used, either.
\! remote "SET sql_mode = ''; CREATE TABLE z (d DATE); INSERT INTO z VALUES ('0000-00-00')"
CREATE FOREIGN TABLE zero (d date) SERVER tidb OPTIONS ("TABLE_NAME" 'z', zero_dates ' Null ');
SELECT d IS NULL AS is_null FROM zero;
