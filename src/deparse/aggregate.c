/*-------------------------------------------------------------------------
 *
 * aggregate.c
 *	  Aggregates and window functions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* No table has more rows than this many digits count. */
#define ROW_DIGITS 12

/* An aggregate's call, plain or over a window */
typedef struct Aggregation
{
	const char *function;		/* in remote SQL */
	Term	   *arg;			/* NULL for count(*) */
	const Term *filter;
	bool		is_distinct;
	Oid			collation;
	Oid			result_type;
	const char *window;			/* the OVER clause, or empty */
} Aggregation;

typedef struct AggregateRule
{
	const char *name;
	int			kinds;
	Term	   *(*write) (Deparser *deparser, Aggregation *aggregation);
	const char *function;
} AggregateRule;

static char *
call_sql(const Aggregation *aggregation, const char *function, const char *arg)
{
	if (aggregation->filter)
		arg = psprintf("IF(%s, %s, NULL)", aggregation->filter->sql, arg);
	return psprintf("%s(%s%s)%s", function, aggregation->is_distinct ? "DISTINCT " : "", arg, aggregation->window);
}

static Term *
write_count(Deparser *deparser, Aggregation *aggregation)
{
	Term	   *arg = aggregation->arg;
	const char *sql = aggregation->filter ? "1" : "*";

	if (arg && !(arg = computable(deparser, arg)))
		return NULL;
	if (arg)
		sql = aggregation->is_distinct ? key_sql(deparser, arg, aggregation->collation) : typed_sql(arg);
	return sql ? exact_term(aggregation->result_type, call_sql(aggregation, "COUNT", sql), ROW_DIGITS, 0) : NULL;
}

static Term *
write_sum(Deparser *deparser, Aggregation *aggregation)
{
	Term	   *arg = aggregation->arg;
	Term	   *sum;

	if (arg->kind == KIND_FLOAT)
	{
		deparser->may_fail = true;
		return make_term(KIND_FLOAT, aggregation->result_type, call_sql(aggregation, "SUM", typed_sql(arg)));
	}

	/* Which of two equal values DISTINCT keeps would decide the scale. */
	if ((arg->shown_scale_sql && aggregation->is_distinct) ||
		!(arg = bounded(deparser, arg, MAX_DECIMAL_DIGITS - ROW_DIGITS - arg->scale)))
		return NULL;
	sum = exact_term(aggregation->result_type, call_sql(aggregation, "SUM", typed_sql(arg)),
					 arg->whole_digits + ROW_DIGITS, arg->scale);
	sum->is_integer = false;
	sum->shown_scale = arg->shown_scale;
	if (arg->shown_scale_sql)
		sum->shown_scale_sql = call_sql(aggregation, "MAX",
										psprintf("IF(%s IS NULL, NULL, %s)", arg->sql, arg->shown_scale_sql));
	return sum;
}

static Term *
write_extreme(Deparser *deparser, Aggregation *aggregation)
{
	Term	   *arg = aggregation->arg;
	const char *sql;

	/* TiDB may turn it into a search for the first value that is not NULL. */
	aggregation->is_distinct = false;
	if (arg->shown_scale_sql || (aggregation->window[0] == '\0' && !can_be_tested(deparser, arg)))
		return NULL;
	if (arg->kind != KIND_TEXT)
		return term_with_sql(arg, call_sql(aggregation, aggregation->function, typed_sql(arg)));

	/* Without its typmod, a character(n) could not be padded again. */
	if ((arg->type == BPCHAROID && arg->typmod < 0) || !(arg = computable(deparser, arg)) ||
		!(sql = text_sort_sql(deparser, arg, aggregation->collation)))
		return NULL;
	return term_with_sql(arg, psprintf("CAST(UNHEX(%s) AS CHAR(%d))",
									   call_sql(aggregation, aggregation->function, sql), PG_INT32_MAX));
}

static const AggregateRule aggregate_rules[] = {
	{"count", ~0, write_count},
	{"sum", KIND_EXACT | KIND_FLOAT, write_sum},
	{"min", ~(KIND_OPAQUE | KIND_BYTES), write_extreme, "MIN"},
	{"max", ~(KIND_OPAQUE | KIND_BYTES), write_extreme, "MAX"},
	{"bool_and", KIND_BOOLEAN, write_extreme, "MIN"},
	{"every", KIND_BOOLEAN, write_extreme, "MIN"},
	{"bool_or", KIND_BOOLEAN, write_extreme, "MAX"},
};

static const char *
builtin_name(Oid function)
{
	return function < FirstGenbkiObjectId ? get_func_name(function) : "";
}

static Term *
write_aggregation(Deparser *deparser, Oid function, Aggregation aggregation, Expr *arg, Expr *filter)
{
	const char *name = builtin_name(function);

	for (size_t i = 0; i < lengthof(aggregate_rules); i++)
	{
		const AggregateRule *rule = &aggregate_rules[i];

		if (strcmp(rule->name, name) != 0)
			continue;
		if ((arg && !(aggregation.arg = write_expr(deparser, arg, false))) ||
			(filter && !(aggregation.filter = write_expr(deparser, filter, true))) ||
			(arg && !(aggregation.arg->kind & rule->kinds)) ||
			(filter && aggregation.filter->kind != KIND_BOOLEAN))
			return NULL;
		aggregation.function = rule->function;
		return rule->write(deparser, &aggregation);
	}
	return NULL;
}

/* The same aggregate or window function call, of another function */
static Expr *
with_function(Expr *call, Oid function, Oid type)
{
	Expr	   *copy = copyObjectImpl(call);

	if (IsA(call, Aggref))
	{
		((Aggref *) copy)->aggfnoid = function;
		((Aggref *) copy)->aggtype = type;
	}
	else
	{
		((WindowFunc *) copy)->winfnoid = function;
		((WindowFunc *) copy)->wintype = type;
	}
	return copy;
}

/* avg() as PostgreSQL computes it, since TiDB's has fewer digits; else NULL */
Expr *
expand_average(Expr *expr)
{
	const Oid	numeric_division = 1761;
	const Oid	float8_division = 593;
	Oid			type = exprType((Node *) expr);
	bool		is_float = type == FLOAT8OID;
	Expr	   *count;
	Expr	   *quotient;

	if ((!IsA(expr, Aggref) && !IsA(expr, WindowFunc)) || (!is_float && type != NUMERICOID) ||
		strcmp(builtin_name(IsA(expr, Aggref) ? ((Aggref *) expr)->aggfnoid : ((WindowFunc *) expr)->winfnoid),
			   "avg") != 0)
		return NULL;

	count = (Expr *) makeFuncExpr(is_float ? F_FLOAT8_INT8 : F_NUMERIC_INT8, type,
								  list_make1(with_function(expr, F_COUNT_ANY, INT8OID)),
								  InvalidOid, InvalidOid, COERCE_IMPLICIT_CAST);
	quotient = make_opclause(is_float ? float8_division : numeric_division, type, false,
							 with_function(expr, is_float ? F_SUM_FLOAT8 : F_SUM_NUMERIC, type), count,
							 InvalidOid, InvalidOid);
	set_opfuncid((OpExpr *) quotient);
	return quotient;
}

/* Where the count is zero the sum is NULL, so the divisor needs no tripwire. */
static Term *
write_average(Deparser *deparser, OpExpr *quotient)
{
	Term	   *sum;
	Term	   *count;

	if (quotient->opresulttype != NUMERICOID)
		return write_expr(deparser, (Expr *) quotient, false);
	sum = write_expr(deparser, linitial(quotient->args), false);
	count = sum ? write_expr(deparser, lsecond(quotient->args), false) : NULL;
	return count ? write_quotient(deparser, sum, count) : NULL;
}

Term *
write_aggregate(Deparser *deparser, Aggref *aggregate)
{
	Select	   *select = deparser->statement ? deparser->statement->select : NULL;
	Expr	   *average = expand_average((Expr *) aggregate);
	Aggregation aggregation = {.is_distinct = aggregate->aggdistinct != NIL,.collation = aggregate->inputcollid,
	.result_type = aggregate->aggtype,.window = ""};
	Select		before;
	Term	   *result;

	if (!select || aggregate->agglevelsup != 0)
		return NULL;
	if (average)
		return write_average(deparser, (OpExpr *) average);

	before = *select;
	select->in_having = false;
	result = write_aggregation(deparser, aggregate->aggfnoid, aggregation,
							   aggregate->args != NIL ? linitial_node(TargetEntry, aggregate->args)->expr : NULL,
							   aggregate->aggfilter);
	select->in_having = before.in_having;
	select->has_aggregate = true;

	/* The server might take it for an aggregate of the outer query. */
	return select->outer_references == before.outer_references ? result : NULL;
}

/* An operand that counts rows, or NULL */
static const char *
count_sql(Deparser *deparser, Node *expr, int64 least)
{
	Term	   *count = write_expr(deparser, (Expr *) expr, false);

	if (!count || !count->is_operand || term_is_null(count) ||
		(count->param && (count->param->integer < least || count->param->integer > PG_INT32_MAX)))
		return NULL;
	return inline_sql(count);
}

/* One end of a frame.  The options for its end are those for its start, shifted. */
static const char *
frame_bound_sql(Deparser *deparser, int options, Node *offset)
{
	const char *count;

	if (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING)
		return "UNBOUNDED PRECEDING";
	if (options & FRAMEOPTION_START_UNBOUNDED_FOLLOWING)
		return "UNBOUNDED FOLLOWING";
	if (options & FRAMEOPTION_START_CURRENT_ROW)
		return "CURRENT ROW";
	count = count_sql(deparser, offset, 0);
	return count ? psprintf(options & FRAMEOPTION_START_OFFSET_PRECEDING ? "%s PRECEDING" : "%s FOLLOWING", count) : NULL;
}

static const char *
frame_sql(Deparser *deparser, const WindowClause *window)
{
	int			options = window->frameOptions;
	const char *start;
	const char *end;

	if (!(options & FRAMEOPTION_NONDEFAULT))
		return "";
	if ((options & (FRAMEOPTION_GROUPS | FRAMEOPTION_EXCLUSION)) ||
		((options & FRAMEOPTION_RANGE) && (options & (FRAMEOPTION_START_OFFSET | FRAMEOPTION_END_OFFSET))))
		return refuse(deparser, "a window frame with GROUPS, EXCLUDE or a range of values");
	start = frame_bound_sql(deparser, options, window->startOffset);
	end = frame_bound_sql(deparser, options >> 1, window->endOffset);
	return start && end ? psprintf(" %s BETWEEN %s AND %s", options & FRAMEOPTION_ROWS ? "ROWS" : "RANGE", start, end) : NULL;
}

static const char *
window_sql(Deparser *deparser, Index winref, bool with_frame)
{
	WindowClause *window = NULL;
	List	   *keys = NIL;
	const char *order;
	const char *frame;
	ListCell   *cell;

	foreach(cell, deparser->statement->select->query->windowClause)
		if (lfirst_node(WindowClause, cell)->winref == winref)
			window = lfirst(cell);
	if (!window || !write_keys(deparser, window->partitionClause, &keys) ||
		!(order = write_order(deparser, window->orderClause, with_frame && (window->frameOptions & FRAMEOPTION_RANGE))) ||
		!(frame = with_frame ? frame_sql(deparser, window) : ""))
		return NULL;
	return psprintf(" OVER (%s%s%s%s%s)", keys != NIL ? "PARTITION BY " : "", join_sql(keys, ", "),
					order[0] ? " ORDER BY " : "", order, frame);
}

/* lag(), first_value() and so on.  Any third argument stands in for the first. */
static Term *
write_row_value(Deparser *deparser, WindowFunc *function, const char *name, const char *window)
{
	List	   *values = list_make1(write_expr(deparser, linitial(function->args), false));
	List	   *sqls = NIL;
	const char *position = NULL;
	Term	   *result;

	if (list_length(function->args) > 2)
		values = lappend(values, write_expr(deparser, lthird(function->args), false));
	if (list_length(function->args) > 1 &&
		!(position = count_sql(deparser, lsecond(function->args), name[0] == 'n')))
		return NULL;
	result = list_member_ptr(values, NULL) ? NULL : unify_terms(deparser, values, function->wintype, &sqls);
	if (!result || result->shown_scale_sql)
		return NULL;

	if (position)
		sqls = list_insert_nth(sqls, 1, unconstify(char *, position));
	result->sql = psprintf("%s(%s)%s", name, join_sql(sqls, ", "), window);
	return result;
}

Term *
write_window_function(Deparser *deparser, WindowFunc *function)
{
	const char *name = builtin_name(function->winfnoid);
	Expr	   *average = expand_average((Expr *) function);
	Aggregation aggregation = {.collation = function->inputcollid,.result_type = function->wintype};
	const char *arg = "";

	if (!deparser->statement || !writes_for_tidb(deparser) || name[0] == '\0')
		return NULL;
	if (average)
		return write_average(deparser, (OpExpr *) average);
	aggregation.window = window_sql(deparser, function->winref, function->winagg || strstr(name, "_value"));
	if (!aggregation.window)
		return NULL;

	if (function->winagg)
		return write_aggregation(deparser, function->winfnoid, aggregation,
								 function->args != NIL ? linitial(function->args) : NULL, function->aggfilter);
	if (strstr(name, "_value") || strcmp(name, "lag") == 0 || strcmp(name, "lead") == 0)
		return write_row_value(deparser, function, name, aggregation.window);

	/* The rest rank rows, under the same names on both sides. */
	if (function->args != NIL && !(arg = count_sql(deparser, linitial(function->args), 1)))
		return NULL;
	arg = psprintf("%s(%s)%s", name, arg, aggregation.window);
	return function->wintype == FLOAT8OID ? make_term(KIND_FLOAT, FLOAT8OID, arg) :
		exact_term(function->wintype, psprintf("CAST(%s AS SIGNED)", arg), ROW_DIGITS, 0);
}
