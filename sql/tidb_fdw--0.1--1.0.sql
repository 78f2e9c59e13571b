\echo Use "ALTER EXTENSION tidb_fdw UPDATE" to load this file. \quit

COMMENT ON FOREIGN DATA WRAPPER tidb_fdw IS 'reads and writes TiDB through its SQL port';
COMMENT ON FUNCTION tidb_fdw_get_progress() IS 'internal: use the view tidb_fdw_progress';
COMMENT ON TABLE tidb_fdw_job_store IS 'internal: use the view tidb_fdw_jobs';
COMMENT ON TABLE tidb_fdw_reject_store IS 'internal: use the view tidb_fdw_rejects';
