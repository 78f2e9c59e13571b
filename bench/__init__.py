"""`make bench`: tidb_fdw beside mysql_fdw. docs/benchmarks.md describes the method."""
