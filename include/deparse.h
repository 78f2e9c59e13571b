/*-------------------------------------------------------------------------
 *
 * deparse.h
 *	  PostgreSQL's expressions as remote SQL with the same meaning.
 *
 * There is no separate check of what can be pushed: an expression can be if it
 * can be written.  The planner tries without knowing the values of parameters;
 * the executor writes the SQL again with them, and keeps local what then fails.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_DEPARSE_H
#define TIDB_FDW_DEPARSE_H

#include "catalog.h"

/*
 * An operand is an expression with one value for all of a scan's rows.  Return
 * that value, or NULL if it is not known yet.
 */
typedef Const *(*OperandReader) (Expr *operand, void *arg);

typedef struct Deparser
{
	TidbTable  *table;
	const TableDescription *description;	/* needed only for filters */
	Index		varno;
	OperandReader read_operand; /* if NULL, only constants are known */
	void	   *reader_arg;

	/* What has been written so far */
	List	   *params;			/* of RemoteParam; NULL for an unknown one */
	Bitmapset  *assumed;		/* attnums whose remote types it relies on */
} Deparser;

/* A scan's query, but for its range */
typedef struct ScanQuery
{
	char	   *outputs;
	List	   *expected;		/* for each output, the RemoteColumn that it
								 * must match, or NULL */
	char	   *filter;			/* or NULL */
	List	   *params;
	int64		limit;			/* or -1 */
	bool		plan_anew;		/* is a plan for other values a bad risk? */
} ScanQuery;

/* expression.c */
extern char *deparse_filter(Deparser *deparser, Expr *clause);
extern char *deparse_filters(Deparser *deparser, List *clauses, bool *all_written);
extern bool is_operand(Expr *expr, Index varno);

/* select.c */
extern ScanQuery *deparse_scan(Deparser *deparser, List *attnums, char *filter);
extern RemoteColumn *misdescribed_column(const ScanQuery *query,
										 const RemoteField *fields);
extern RemoteQuery scan_query_for_range(const ScanQuery *query, const TidbTable *table,
										SplitSource source, const char *range);
extern char *scan_query_text(const ScanQuery *query, const TidbTable *table);

/* params.c */
extern char *sql_with_literals(const char *sql, List *params);

#endif							/* TIDB_FDW_DEPARSE_H */
