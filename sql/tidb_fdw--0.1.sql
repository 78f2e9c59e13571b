\echo Use "CREATE EXTENSION tidb_fdw" to load this file. \quit

CREATE FUNCTION tidb_fdw_handler()
RETURNS fdw_handler
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION tidb_fdw_validator(text[], oid)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FOREIGN DATA WRAPPER tidb_fdw
    HANDLER tidb_fdw_handler
    VALIDATOR tidb_fdw_validator;

CREATE FUNCTION tidb_fdw_splits(foreign_table regclass,
                                OUT split integer,
                                OUT source text,
                                OUT clause text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

COMMENT ON FUNCTION tidb_fdw_splits(regclass) IS
    'the ranges into which a parallel scan would cut a foreign table';

CREATE FUNCTION tidb_fdw_query(server text, sql text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

COMMENT ON FUNCTION tidb_fdw_query(text, text) IS
    'the rows of a query in the server''s own SQL';

CREATE FUNCTION tidb_fdw_execute(server text, sql text)
RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

COMMENT ON FUNCTION tidb_fdw_execute(text, text) IS
    'runs and commits a statement in the server''s own SQL';

REVOKE ALL ON FUNCTION tidb_fdw_query(text, text), tidb_fdw_execute(text, text) FROM PUBLIC;

CREATE FUNCTION tidb_fdw_connections(OUT server text, OUT mapped_role text, OUT host text, OUT port integer,
                                     OUT connection_id numeric, OUT tls boolean, OUT state text,
                                     OUT outdated boolean)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

COMMENT ON FUNCTION tidb_fdw_connections() IS
    'this backend''s remote connections';

CREATE FUNCTION tidb_fdw_disconnect(server text)
RETURNS integer
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

COMMENT ON FUNCTION tidb_fdw_disconnect(text) IS
    'closes this backend''s idle connections to a server, and counts them';

CREATE FUNCTION tidb_fdw_throttle(pid integer, rows_per_second integer)
RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

COMMENT ON FUNCTION tidb_fdw_throttle(integer, integer) IS
    'changes the rate of the statement that a backend is running';

CREATE FUNCTION tidb_fdw_get_progress(OUT pid integer, OUT datid oid, OUT relid oid, OUT operation text,
                                      OUT started_at timestamptz, OUT ranges_total bigint,
                                      OUT ranges_done bigint, OUT rows bigint, OUT bytes bigint,
                                      OUT percent double precision, OUT retries bigint,
                                      OUT rows_committed bigint, OUT max_rows_per_second integer)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE VIEW tidb_fdw_progress AS
SELECT p.pid, p.datid, d.datname, p.relid,
       CASE WHEN d.datname = pg_catalog.current_database() THEN p.relid::regclass END AS relation,
       p.operation, p.started_at, p.ranges_total, p.ranges_done, p.rows, p.bytes, p.percent,
       p.retries, p.rows_committed, p.max_rows_per_second
FROM tidb_fdw_get_progress() p LEFT JOIN pg_catalog.pg_database d ON d.oid = p.datid;

COMMENT ON VIEW tidb_fdw_progress IS
    'the scans and writes of foreign tables that are under way';

GRANT SELECT ON tidb_fdw_progress TO PUBLIC;
