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

CREATE FUNCTION tidb_fdw_hash(VARIADIC "any")
RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STABLE PARALLEL SAFE COST 20;

COMMENT ON FUNCTION tidb_fdw_hash("any") IS
    'a hash of values, which is computed remotely for a foreign table''s';

CREATE FUNCTION tidb_fdw_key_hash(VARIADIC "any")
RETURNS bigint
AS 'MODULE_PATHNAME', 'tidb_fdw_hash' LANGUAGE C STABLE PARALLEL SAFE COST 20;

COMMENT ON FUNCTION tidb_fdw_key_hash("any") IS
    'tidb_fdw_hash, but computed remotely only where the result is sure to be the same';

CREATE TABLE tidb_fdw_job_store (
    id          bigserial PRIMARY KEY,
    owner       regrole NOT NULL,
    source      regclass NOT NULL,
    target      regclass NOT NULL,

    -- The last call's arguments
    key         text,
    overwrite   boolean NOT NULL,
    atomic      boolean NOT NULL,
    recheck     boolean NOT NULL,
    watermark   text,
    lag         interval NOT NULL,
    max_errors  integer NOT NULL,
    range_rows  integer NOT NULL,
    settings    jsonb NOT NULL,

    -- What a run leaves to the next
    owns_target boolean NOT NULL DEFAULT false,
    read_from   text,
    held_mark   text,
    held_since  timestamptz,

    -- The last run. Until it has an outcome, the process holds a lock on the target.
    pid         integer NOT NULL,
    outcome     text,
    started_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    ranges      bigint NOT NULL DEFAULT 0,
    inserted    bigint NOT NULL DEFAULT 0,
    updated     bigint NOT NULL DEFAULT 0,
    deleted     bigint NOT NULL DEFAULT 0,
    rejected    bigint NOT NULL DEFAULT 0,
    sqlstate    text,
    error       text,
    UNIQUE (owner, source, target)
);

-- It has no foreign key, which would force an order on a parallel restore.
CREATE TABLE tidb_fdw_reject_store (
    job         bigint NOT NULL,
    key         jsonb NOT NULL,
    sqlstate    text NOT NULL,
    reason      text NOT NULL,
    PRIMARY KEY (job, key)
);

-- The number of a table that is gone could be another's after a restore.
SELECT pg_catalog.pg_extension_config_dump('tidb_fdw_job_store',
    'WHERE source IN (SELECT oid FROM pg_class) AND target IN (SELECT oid FROM pg_class)'
    ' AND owner IN (SELECT oid FROM pg_roles)'
    ' AND NOT EXISTS (SELECT FROM pg_class WHERE oid IN (source, target) AND relpersistence = ''t'')');
SELECT pg_catalog.pg_extension_config_dump('tidb_fdw_job_store_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('tidb_fdw_reject_store', '');
GRANT SELECT ON tidb_fdw_job_store, tidb_fdw_job_store_id_seq, tidb_fdw_reject_store TO pg_database_owner;

CREATE VIEW tidb_fdw_jobs WITH (security_barrier) AS
SELECT id, owner, source, target,
       coalesce(outcome, CASE WHEN live.pid IS NULL THEN 'interrupted' ELSE 'running' END) AS state,
       live.pid, started_at, finished_at, ranges, inserted, updated, deleted, rejected, sqlstate, error,
       key, atomic, recheck, watermark, lag, read_from, max_errors, range_rows
FROM tidb_fdw_job_store AS job
LEFT JOIN (SELECT DISTINCT pid, objid FROM pg_catalog.pg_locks
           WHERE locktype = 'object' AND classid = 'tidb_fdw_job_store'::regclass AND mode = 'ExclusiveLock'
             AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())) AS live
       ON live.pid = job.pid AND live.objid = job.target
WHERE pg_catalog.pg_has_role(owner, 'USAGE')
  AND source IN (SELECT oid FROM pg_catalog.pg_class) AND target IN (SELECT oid FROM pg_catalog.pg_class);

COMMENT ON VIEW tidb_fdw_jobs IS 'your jobs of tidb_fdw_sync, each with its last run';

CREATE VIEW tidb_fdw_rejects WITH (security_barrier) AS
SELECT reject.job, jobs.target, reject.key, reject.sqlstate, reject.reason
FROM tidb_fdw_reject_store AS reject JOIN tidb_fdw_jobs AS jobs ON jobs.id = reject.job;

COMMENT ON VIEW tidb_fdw_rejects IS 'the rows that your jobs have set aside';

GRANT SELECT ON tidb_fdw_jobs, tidb_fdw_rejects TO PUBLIC;

CREATE PROCEDURE tidb_fdw_sync(source regclass,
                               target regclass,
                               key text DEFAULT NULL,
                               overwrite boolean DEFAULT false,
                               background boolean DEFAULT false,
                               atomic boolean DEFAULT false,
                               recheck boolean DEFAULT false,
                               watermark text DEFAULT NULL,
                               lag interval DEFAULT '0',
                               max_errors integer DEFAULT 0,
                               range_rows integer DEFAULT 50000)
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON PROCEDURE tidb_fdw_sync IS 'makes the target equal the source';

CREATE FUNCTION tidb_fdw_verify(source regclass, target regclass, key text DEFAULT NULL,
                                OUT key jsonb, OUT problem text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STABLE;

COMMENT ON FUNCTION tidb_fdw_verify IS 'the keys that are missing, extra or different in the target';

CREATE FUNCTION tidb_fdw_job_wait(id bigint, timeout interval DEFAULT NULL)
RETURNS tidb_fdw_jobs
AS 'MODULE_PATHNAME' LANGUAGE C;

COMMENT ON FUNCTION tidb_fdw_job_wait IS 'a job''s row, once it is not running';

CREATE FUNCTION tidb_fdw_job_cancel(id bigint)
RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

COMMENT ON FUNCTION tidb_fdw_job_cancel IS 'stops a running job';
