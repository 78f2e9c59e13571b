/*-------------------------------------------------------------------------
 *
 * private.h
 *	  Written expressions, and the writers of each kind.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_DEPARSE_PRIVATE_H
#define TIDB_FDW_DEPARSE_PRIVATE_H

#include "deparse.h"
#include "pgtime.h"
#include "types.h"

/* See test_of_list(). */
#define LONG_LIST 100

/* From here on, writing a list and looking its values up take milliseconds. */
#define HUGE_LIST 2000

/* Types whose values TiDB compares with each other as PostgreSQL does */
typedef enum TermKind
{
	KIND_OPAQUE = 1 << 0,		/* only its being NULL can be tested */
	KIND_BOOLEAN = 1 << 1,
	KIND_EXACT = 1 << 2,		/* integers and numeric */
	KIND_FLOAT = 1 << 3,
	KIND_TEXT = 1 << 4,
	KIND_BYTES = 1 << 5,
	KIND_DATETIME = 1 << 6,
	KIND_DURATION = 1 << 7,
} TermKind;

/* What a value is computed from.  See write_output(). */
typedef enum Origin
{
	ORIGIN_NULLABLE = 1 << 0,	/* the side of an outer join that may be NULL */
	ORIGIN_COUNTED = 1 << 1,	/* the same, by way of a window or a limit */
} Origin;

/* An expression that has been written.  Writers return NULL for a failure. */
typedef struct Term
{
	const char *sql;			/* in parentheses unless it is atomic */
	TermKind	kind;
	Oid			type;			/* the local one, below any domain */
	int32		typmod;
	int			origins;

	/* If its values are those of a table's column */
	Oid			relid;
	AttrNumber	attnum;

	/* If it is a column that an index could serve */
	const RemoteColumn *column;
	const char *column_sql;		/* its bare name */
	const RemoteIndex *index;	/* that starts with it, if any */

	/* If it is an operand */
	bool		is_operand;
	Const	   *value;			/* NULL while it is unknown */
	RemoteParam *param;			/* NULL for that, and for SQL's NULL */

	/* If it is text.  Unless it is a column, its collation is utf8mb4_bin. */
	bool		is_trimmed;		/* are its trailing spaces still to go? */

	/* If it is an exact number */
	int			whole_digits;
	int			scale;			/* also a timestamp's digits after the point */
	bool		is_integer;		/* would TiDB compute with it in 64 bits? */
	bool		is_unsigned;
	int			shown_scale;	/* the decimals that PostgreSQL would print */
	const char *shown_scale_sql;	/* in its place, if rows differ in that */

	/* If it is a float */
	const struct Term *integer; /* that it has exactly the value of */

	/* If it is a date or timestamp */
	const char *date_misfit;	/* a test of $1 for any value that is no date */
} Term;

/* An operator applied to two terms */
typedef struct Operation
{
	const char *op;				/* in remote SQL */
	Term	   *left;
	Term	   *right;			/* the operand, if a comparison has one */
	Oid			result_type;
	Oid			collation;
	bool		in_filter;		/* is NULL as good as false here? */
} Operation;

/* A call of one of PostgreSQL's functions */
typedef struct Call
{
	const char *sql;			/* from its rule, with $1 and so on for arguments */
	List	   *exprs;
	Term	   *args[3];		/* NULL for those that could not be written */
	Oid			result_type;
	Oid			collation;
} Call;

/* An item of a FROM clause */
typedef struct Source
{
	Index		varno;
	const char *alias;			/* NULL in a scan */
	TidbTable  *table;			/* NULL for a subquery */
	const TableDescription *description;
	List	   *columns;		/* a subquery's Terms, by attnum - 1 */
	bool		is_nullable;	/* by an outer join */
	bool		is_cut;			/* see cuts.c */
} Source;

/* One SELECT, while it is being written */
typedef struct Select
{
	struct Select *outer;
	Query	   *query;
	List	   *sources;
	bool		in_having;		/* and outside any aggregate */
	bool		has_aggregate;
	int			outer_references;
	int			earlier_totals;	/* the statement's ntotals when it was opened */

	const char *from;
	List	   *conditions;		/* all these lists are of SQL */
	List	   *outputs;
	List	   *hints;
	List	   *group_keys;
	List	   *having;
	char	   *order;
	char	   *limit;
	bool		is_distinct;
} Select;

/* What the SELECTs of a statement share */
struct Statement
{
	const QueryRequest *request;
	RemoteTransaction *transaction; /* that holds its tables still, if any */
	Select	   *select;			/* the innermost that is open */
	int			naliases;
	int			nsubqueries;
	int			ntotals;		/* SELECTs with aggregates and no GROUP BY */
	int			origins;		/* of the expression that is being written */
	List	   *tables;			/* a Source for each distinct one */
	List	   *witnesses;		/* SQL for a NULL of each column it relies on */
	List	   *witnessed;		/* their RemoteColumns */
	bool		has_barrier;
	bool		has_cuts;
	bool		has_constant_subquery;	/* which TiDB runs even for EXPLAIN */
	bool		needs_all_rows;	/* to group, sort or limit them */
};

/* With its values, SQL must fit in the smallest usual max_allowed_packet. */
#define MAX_SQL_BYTES (8 * 1024 * 1024)

#define INT64_SAFE_DIGITS 18
#define MAX_TIME_SCALE 6

/* Of a date and time as the number YYYYMMDDhhmmss */
#define DATETIME_DIGITS 14

static inline bool
term_is_null(const Term *term)
{
	return term->value && term->value->constisnull;
}

static inline bool
writes_for_tidb(const Deparser *deparser)
{
	return remote_dialect(deparser->table->session)->is_tidb;
}

/* expression.c */
extern Term *write_expr(Deparser *deparser, Expr *expr, bool in_filter);
extern Const *operand_value(Deparser *deparser, Expr *operand);
extern const char *as_conjunct(const Term *term);

/* obstacle.c */
extern void *refuse(Deparser *deparser, const char *obstacle);
extern char *describe_expr(Expr *expr);

/* term.c */
extern Term *make_term(TermKind kind, Oid type, const char *sql);
extern Term *make_condition(const char *format,...) pg_attribute_printf(1, 2);
extern Term *term_with_sql(const Term *term, const char *sql);
extern Term *guarded(Deparser *deparser, const Term *term, const char *misfit);
extern Term *computable(Deparser *deparser, Term *term);
extern TermKind kind_of_type(Oid type);
extern Term *column_term(Deparser *deparser, Var *var);
extern Term *operand_term(Deparser *deparser, Oid type, Const *value);
extern Term *value_term(Deparser *deparser, Oid type, Datum value);
extern const char *typed_sql(const Term *term);

/* cast.c */
extern Term *cast_term(Deparser *deparser, Term *term, Oid type);
extern Term *write_io_cast(Deparser *deparser, CoerceViaIO *cast);
extern Term *write_numeric_typmod(Deparser *deparser, const Call *call);
extern Term *write_varchar_typmod(Deparser *deparser, const Call *call);

/* choice.c */
extern Term *unify_terms(Deparser *deparser, List *terms, Oid type, List **sqls);
extern Term *write_case(Deparser *deparser, CaseExpr *expr);
extern Term *write_coalesce(Deparser *deparser, CoalesceExpr *expr);
extern Term *write_nullif(Deparser *deparser, NullIfExpr *expr);
extern Term *write_min_max(Deparser *deparser, MinMaxExpr *expr);

/* operator.c */
extern Term *write_operator(Deparser *deparser, const char *name, Operation operation);
extern Term *write_array_operator(Deparser *deparser, const char *name, bool any,
								  Operation operation, Oid element_type, Const *array);
extern Term *write_plain_comparison(const Operation *operation);
extern bool is_worth_looking_up(const Term *column, int length);
extern Term *test_of_list(const Deparser *deparser, Term *test, int length);
extern char *term_list(List *terms);

/* function.c */
extern Term *write_call(Deparser *deparser, Oid function, Call *call);
extern char *fill_template(const char *sql, Term *const *args);
extern char *known_text(const Term *term);

/* number.c */
extern Term *exact_term(Oid type, const char *sql, int whole_digits, int scale);
extern Term *bounded(Deparser *deparser, Term *term, int whole_digits);
extern const char *shown_scale_sql(const Term *term);
extern const char *decimal_sql(const char *sql, int whole_digits, int scale);
extern const char *signed_sql(const Term *term, int whole_digits);
extern Term *rounded(const Term *term, const char *function, int scale);
extern Term *write_exact_comparison(const Operation *operation);
extern Term *write_arithmetic(Deparser *deparser, const Operation *operation);
extern Term *write_division(Deparser *deparser, const Operation *operation);
extern Term *write_float_arithmetic(Deparser *deparser, const Operation *operation);
extern Term *write_absolute(Deparser *deparser, const Call *call);
extern Term *write_rounding(Deparser *deparser, const Call *call);
extern Term *write_square_root(Deparser *deparser, const Call *call);

/* quotient.c */
extern Term *write_quotient(Deparser *deparser, Term *dividend, Term *divisor);
extern Term *write_floor(Deparser *deparser, const Call *call);

/* text.c */
extern const char *characters_sql(const Term *term);
extern const char *unlimited_text_sql(const Deparser *deparser, const Term *term);
extern const char *invalid_text_sql(const Deparser *deparser, const Term *term);
extern bool is_deterministic(Oid collation);
extern Term *write_text_comparison(Deparser *deparser, const Operation *operation);
extern Term *write_text_list(Deparser *deparser, const Operation *operation, List *values);
extern const char *text_key_sql(const Deparser *deparser, const Term *term, Oid collation);
extern const char *text_sort_sql(const Deparser *deparser, const Term *term, Oid collation);
extern char *text_limit_bound(const Deparser *deparser, const Term *term, bool descending, const char *filter,
							  int64 limit);
extern Term *write_like(Deparser *deparser, const Operation *operation);

/* strings.c */
extern Term *write_substring(Deparser *deparser, const Call *call);
extern Term *write_split_part(Deparser *deparser, const Call *call);
extern Term *write_trim(Deparser *deparser, const Call *call);
extern Term *write_padding(Deparser *deparser, const Call *call);
extern Term *write_replace(Deparser *deparser, const Call *call);
extern Term *write_text_sum(Deparser *deparser, const Call *call);
extern Term *write_concat(Deparser *deparser, const Call *call);
extern Term *write_case_change(Deparser *deparser, const Call *call);
extern Term *write_ilike(Deparser *deparser, const Call *call);

/* hash.c */
extern Term *write_hash(Deparser *deparser, FuncExpr *call);

/* json.c */
extern Term *write_json_value(Deparser *deparser, const Call *call);
extern Term *write_json_text(Deparser *deparser, const Call *call);

/* datetime.c */
extern Term *datetime_term(Oid type, const char *sql, int scale);
extern Term *write_datetime_comparison(Deparser *deparser, const Operation *operation);

/* zone.c */
extern const char *zone_offset_sql(Deparser *deparser, const Term *time, pg_tz *zone);
extern Term *local_time(Deparser *deparser, Term *time, pg_tz *zone);
extern Term *instant_of(Deparser *deparser, Term *local, pg_tz *zone);
extern pg_tz *named_zone(const Term *name);
extern Term *write_at_time_zone(Deparser *deparser, const Call *call);

/* calendar.c */
extern Term *write_date_trunc(Deparser *deparser, const Call *call);
extern Term *write_extract(Deparser *deparser, const Call *call);
extern Term *write_to_char(Deparser *deparser, const Call *call);

/* interval.c */
extern Term *write_interval_sum(Deparser *deparser, const Call *call);
extern Term *write_day_sum(Deparser *deparser, const Call *call);
extern Term *write_elapsed_seconds(Deparser *deparser, Expr *interval);
extern Term *write_to_timestamp(Deparser *deparser, const Call *call);
extern Term *write_date_bin(Deparser *deparser, const Call *call);

/* order.c */
extern const char *key_sql(Deparser *deparser, const Term *term, Oid collation);
extern bool write_keys(Deparser *deparser, List *clauses, List **keys);
extern char *write_order(Deparser *deparser, List *clauses, bool bounds_range);

/* aggregate.c */
extern Expr *expand_average(Expr *expr);
extern Term *write_aggregate(Deparser *deparser, Aggref *aggregate);
extern Term *write_window_function(Deparser *deparser, WindowFunc *function);

/* from.c */
extern Source *find_source(Deparser *deparser, const Var *var);
extern Source *add_source(Deparser *deparser, Index varno);
extern void add_witness(Deparser *deparser, const Source *source, const RemoteColumn *column);
extern Term *write_output(Deparser *deparser, Expr *expr);
extern bool can_be_tested(Deparser *deparser, const Term *term);
extern Term *export_term(Select *select, const Term *term, const char *alias);
extern bool write_conditions(Deparser *deparser, Node *quals, List **conditions);
extern const char *write_from(Deparser *deparser, Node *node, List **conditions);

/* cuts.c */
extern const char *cut_hint(const Deparser *deparser);
extern QueryRequest *request_with_cuts(const Deparser *deparser, const char *sql, const char *database);
extern const char *write_table(Deparser *deparser, Source *source);

/* query.c */
extern Deparser statement_deparser(const QueryRequest *request);
extern const char *statement_obstacle(const Deparser *deparser, const char *sql);
extern Select *open_select(Deparser *deparser, Query *query);
extern bool close_select(Deparser *deparser);
extern int	add_output(Select *select, const char *sql);
extern bool is_key_of(List *clauses, const Query *query, const Expr *expr);
extern char *select_sql(const Select *select);
extern Term *write_sublink(Deparser *deparser, SubLink *sublink);

/* setop.c */
extern bool write_set_operation(Deparser *deparser, Select *select);

/* select.c */
extern bool field_is_as_described(const RemoteField *actual, const RemoteField *described);
extern const char *engine_hint(const TidbTable *table, const char *alias);

/* assignment.c */
extern const char *stored_value(Deparser *deparser, Expr *value, const TidbTable *table,
								Form_pg_attribute attribute, const RemoteColumn *column);

/* write.c */
extern void append_conflict_clause(StringInfo sql, const WriteShape *shape, const char *prefix, char **first_row);

/* params.c */
extern const char *add_param(Deparser *deparser, RemoteParam *param);
extern const char *inline_sql(const Term *term);
extern RemoteQuery sql_with_placeholders(const char *sql, List *params);

#endif							/* TIDB_FDW_DEPARSE_PRIVATE_H */
