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
#include "types.h"

/* See test_of_list(). */
#define LONG_LIST 100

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

/* An expression that has been written.  Writers return NULL for a failure. */
typedef struct Term
{
	const char *sql;			/* in parentheses unless it is atomic */
	TermKind	kind;
	Oid			type;			/* the local one, below any domain */

	/* If it is a column that an index could serve */
	const RemoteColumn *column;
	const char *column_sql;		/* its bare name */

	/* If it is an operand */
	bool		is_operand;
	Const	   *value;			/* NULL while it is unknown */
	RemoteParam *param;			/* NULL for that, and for SQL's NULL */

	/* If it is text */
	bool		is_trimmed;		/* are its trailing spaces still to go? */

	/* If it is an exact number */
	int			whole_digits;
	int			scale;
	bool		is_integer;		/* would TiDB compute with it in 64 bits? */
	bool		is_unsigned;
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

static inline bool
writes_for_tidb(const Deparser *deparser)
{
	return remote_dialect(deparser->table->session)->is_tidb;
}

/* expression.c */
extern Term *write_expr(Deparser *deparser, Expr *expr, bool in_filter);
extern Const *operand_value(Deparser *deparser, Expr *operand);
extern const char *as_conjunct(const Term *term);
extern Term *make_term(TermKind kind, Oid type, const char *sql);
extern Term *make_condition(const char *format,...) pg_attribute_printf(1, 2);

/* term.c */
extern TermKind kind_of_type(Oid type);
extern Term *column_term(Deparser *deparser, Var *var);
extern Term *operand_term(Deparser *deparser, Oid type, Const *value);
extern Term *value_term(Deparser *deparser, Oid type, Datum value);
extern Term *cast_term(Term *term, Oid type);

/* operator.c */
extern Term *write_operator(Deparser *deparser, const char *name, Operation operation);
extern Term *write_array_operator(Deparser *deparser, const char *name, bool any,
								  Operation operation, Oid element_type, Const *array);
extern Term *write_plain_comparison(const Operation *operation);
extern Term *test_of_list(const Deparser *deparser, Term *test, int length);
extern char *term_list(List *terms);

/* number.c */
extern Term *write_exact_comparison(const Operation *operation);
extern Term *write_arithmetic(Deparser *deparser, const Operation *operation);
extern Term *write_division(Deparser *deparser, const Operation *operation);
extern Term *write_float_arithmetic(Deparser *deparser, const Operation *operation);

/* text.c */
extern Term *write_text_comparison(Deparser *deparser, const Operation *operation);
extern Term *write_text_list(Deparser *deparser, const Operation *operation, List *values);
extern const char *text_sort_sql(const Deparser *deparser, const Term *term, Oid collation);
extern Term *write_like(Deparser *deparser, const Operation *operation);

/* datetime.c */
extern Term *write_datetime_comparison(Deparser *deparser, const Operation *operation);

/* params.c */
extern const char *add_param(Deparser *deparser, RemoteParam *param);
extern const char *inline_sql(const Term *term);
extern RemoteQuery sql_with_placeholders(const char *sql, List *params);

#endif							/* TIDB_FDW_DEPARSE_PRIVATE_H */
