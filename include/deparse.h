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

/*
 * Some expressions mean the same remotely for all but a few values, such as a
 * divisor of zero.  A tripwire makes the statement fail on meeting one, so it suits
 * only a caller who can then do without.  It divides this number by -1: TiFlash
 * lets a sum overflow in silence, but is never given a DIV.
 */
#define VALUE_TRIPWIRE "-9223372036854775808"

typedef enum Tripwires
{
	TRIP_NEVER,
	TRIP_ON_ZERO_DATES,			/* which are an error in any case */
	TRIP_FREELY,
} Tripwires;

typedef struct Statement Statement;

typedef struct Deparser
{
	TidbTable  *table;			/* in a whole statement, any of its tables */
	const TableDescription *description;	/* needed only for filters */
	Index		varno;			/* 0 in a whole statement */
	OperandReader read_operand; /* if NULL, only constants are known */
	void	   *reader_arg;
	Tripwires	tripwires;
	Statement  *statement;		/* NULL in a scan */
	bool		is_trial;		/* is it only to learn whether it can be written? */

	/* What has been written so far */
	List	   *params;			/* of RemoteParam; NULL for an unknown one */
	Bitmapset  *assumed;		/* attnums whose remote types it relies on */
	Bitmapset  *assumed_not_null;
	bool		may_fail;		/* on a row that PostgreSQL might not fail on? */
	bool		has_long_text;	/* that may have many megabytes? */
	const char *obstacle;		/* why the last thing could not be written */
} Deparser;

/*
 * A whole query is described by a Query with only the fields that SELECT needs.
 * Its tables are reached as one user; SubLinks take the place of SubPlans.
 */
typedef struct QueryRequest
{
	Query	   *query;
	TidbTable  *table;			/* any of its tables */
	Oid			userid;
	OperandReader read_operand;
	void	   *reader_arg;
	bool		is_trial;
	bool		may_cut;		/* see cuts.c */
	PlanSummary uncut;			/* the tables to cut are in it */
} QueryRequest;

typedef struct WrittenQuery
{
	const char *obstacle;		/* if it is set, nothing else is */
	RemoteQuery remote;
	char	   *text;			/* the same, as a user could run it */
	bool		may_fail;
	List	   *tables;			/* of TidbTable */

	/* The result's first columns, and for messages the tables they come from */
	TupleDesc	desc;
	List	   *table_names;

	List	   *expected;		/* the RemoteColumn that each other must match */
	List	   *finished;		/* the wanted expressions, in terms of desc */
} WrittenQuery;

/* A column that INSERT ... SELECT fills */
typedef struct InsertedColumn
{
	Expr	   *value;
	Form_pg_attribute attribute;
	const RemoteColumn *remote;
} InsertedColumn;

typedef struct WrittenInsert
{
	const char *obstacle;		/* if it is set, nothing else is */
	char	   *head;			/* up to where a range's condition would go */
	char	   *tail;
	KeyWalk    *ranges;			/* if it is to run range by range */
	List	   *tables;			/* that it reads */
} WrittenInsert;

/* The members of a sort key, which is a List so that a plan can hold it */
enum
{
	SORT_KEY_VAR,
	SORT_KEY_DESCENDING,		/* Boolean */
	SORT_KEY_NULLS_FIRST,		/* Boolean */
};

/* A scan's query, but for its range */
typedef struct ScanQuery
{
	char	   *outputs;
	List	   *expected;		/* for each output, the RemoteColumn that it
								 * must match, or NULL */
	Bitmapset  *not_null;		/* outputs that must be declared so */
	char	   *filter;			/* or NULL */
	List	   *params;
	char	   *order;			/* or NULL */
	int64		limit;			/* or -1 */
	const char *lock;			/* a FOR UPDATE clause, or NULL */
	bool		plan_anew;		/* is a plan for other values a bad risk? */
	bool		is_big;			/* should other clients' queries go first? */
	int			row_bytes;		/* as expected of a range; else 0 */
} ScanQuery;

/*
 * What the rows of a batch stand for.  Each holds, in this order, the key and
 * the guard's value (both for UPDATE and DELETE), and the columns.
 */
typedef struct WriteShape
{
	const TidbTable *table;
	CmdType		operation;
	OnConflict	on_conflict;
	List	   *columns;		/* of RemoteColumn */
	List	   *key;
	bool		has_loose_key;	/* that no unique index stands behind */
	List	   *replaced;		/* the columns that CONFLICT_UPDATE sets */
	const RemoteColumn *idle_column;	/* set to itself, to change nothing */
	char	   *guard;			/* what must not have changed, or NULL */

	/* If the server can compute the new values and choose the rows itself */
	char	   *assignments;	/* empty for DELETE */
	char	   *filter;
} WriteShape;

/* An upsert that clashes on another key overflows this number. */
#define UPSERT_TRIPWIRE "18446744073709551615"

/* expression.c */
extern char *deparse_filter(Deparser *deparser, Expr *clause);
extern char *deparse_filters(Deparser *deparser, List *clauses, bool *all_written);
extern bool is_operand(Expr *expr, Index varno);

/* cuts.c */
extern bool is_worth_cutting(Cost remote_cost);

/* obstacle.c */
extern const char *describe_failure(const char *message);

/* order.c */
extern bool read_sort_direction(const SortGroupClause *clause, Oid type, bool *descending);
extern char *deparse_order(Deparser *deparser, List *sort_keys);
extern char *deparse_limited_filter(Deparser *deparser, List *sort_keys, char *filter, int64 limit);

/* result.c */
extern WrittenQuery deparse_query(const QueryRequest *request, List *wanted);
extern RemoteColumn *misdescribed_witness(const WrittenQuery *query, const RemoteField *fields);

/* insert.c */
extern WrittenInsert deparse_insert_select(const QueryRequest *request, const WriteShape *shape,
										   const TableDescription *description, List *columns,
										   RemoteTransaction *transaction, bool in_ranges);

/* select.c */
extern char *both_conditions(char *first, char *second);
extern ScanQuery *deparse_scan(Deparser *deparser, List *attnums, List *further_outputs,
							   char *filter);
extern RemoteColumn *misdescribed_column(const ScanQuery *query,
										 const RemoteField *fields);
extern RemoteQuery scan_query_for_range(const ScanQuery *query, const TidbTable *table,
										SplitSource source, const char *range);
extern char *scan_query_text(const ScanQuery *query, const TidbTable *table);

/* write.c */
extern char *deparse_write(const WriteShape *shape, const char *rows, int nrows);
extern char *deparse_lock(const WriteShape *shape, const char *rows, int nrows);
extern char *deparse_load(const WriteShape *shape);
extern bool upsert_needs_literals(const WriteShape *shape);
extern char *deparse_row_guard(List *columns);

/* assignment.c */
extern char *deparse_assignment(Deparser *deparser, Expr *value, Form_pg_attribute attribute,
								const RemoteColumn *column);

/* params.c */
extern char *sql_with_literals(const char *sql, List *params);

#endif							/* TIDB_FDW_DEPARSE_H */
