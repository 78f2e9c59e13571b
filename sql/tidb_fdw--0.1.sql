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
