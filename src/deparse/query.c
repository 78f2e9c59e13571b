/*-------------------------------------------------------------------------
 *
 * query.c
 *	  One SELECT of a statement, and subqueries in expressions.
 *
 * Outputs and sources get names of our own, and columns are always qualified, so no
 * name of the user's can capture another.
 *
 * The session's sql_mode lets a grouped SELECT return a column that it does not group
 * by.  So text can be grouped by its bytes, and be returned as it is.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "utils/lsyscache.h"

Deparser
statement_deparser(const QueryRequest *request)
{
	Statement  *statement = palloc0(sizeof(Statement));

	statement->request = request;
	return (Deparser) {request->table, NULL, 0, request->read_operand, request->reader_arg, TRIP_FREELY, statement,
	request->is_trial};
}

/* Why the statement cannot be sent, given its SQL or NULL; or NULL if it can */
const char *
statement_obstacle(const Deparser *deparser, const char *sql)
{
	if (!sql)
		return deparser->obstacle;

	/* The server may compute on hidden rows, and a failure would tell of them. */
	if (deparser->may_fail && deparser->statement->has_barrier)
		return "a security barrier";
	return strlen(sql) > MAX_SQL_BYTES ? "SQL of more than 8 MB" : NULL;
}

/* Write the query's FROM and WHERE.  Expressions then refer to it until it is closed. */
Select *
open_select(Deparser *deparser, Query *query)
{
	Select	   *select = palloc0(sizeof(Select));

	select->outer = deparser->statement->select;
	select->query = query;
	select->earlier_totals = deparser->statement->ntotals;
	deparser->statement->select = select;
	if (query->setOperations)
		return write_set_operation(deparser, select) ? select : NULL;
	select->from = write_from(deparser, (Node *) query->jointree, &select->conditions);
	return select->from ? select : NULL;
}

/* Return the output's position, from 1. */
int
add_output(Select *select, const char *sql)
{
	ListCell   *cell;

	foreach(cell, select->outputs)
		if (strcmp(lfirst(cell), sql) == 0)
			return foreach_current_index(cell) + 1;
	select->outputs = lappend(select->outputs, unconstify(char *, sql));
	return list_length(select->outputs);
}

/* Is the expression one of those that the GROUP BY or DISTINCT clauses name? */
bool
is_key_of(List *clauses, const Query *query, const Expr *expr)
{
	ListCell   *cell;

	foreach(cell, clauses)
		if (equal(get_sortgroupclause_expr(lfirst(cell), query->targetList), expr))
			return true;
	return false;
}

/* With no key that varies there is still one group, or none if there is no row. */
static bool
write_grouping(Deparser *deparser, Select *select, List *clauses)
{
	if (!write_keys(deparser, clauses, &select->group_keys))
		return false;
	if (clauses != NIL && select->group_keys == NIL)
		select->group_keys = list_make1("1 = 1");
	return true;
}

/* Rows that are equal in every output, and in the exact keys too, are the same. */
static bool
write_distinct(Deparser *deparser, Select *select)
{
	Query	   *query = select->query;
	List	   *keys = NIL;
	ListCell   *cell;

	if (!query->hasAggs && !query->hasWindowFuncs && query->groupClause == NIL)
		return write_grouping(deparser, select, query->distinctClause);
	if (!write_keys(deparser, query->distinctClause, &keys))
		return false;

	foreach(cell, query->distinctClause)
	{
		Term	   *term = write_expr(deparser, (Expr *) get_sortgroupclause_expr(lfirst(cell), query->targetList), false);

		if (term->shown_scale_sql || term->type == BPCHAROID)
			return refuse(deparser, "DISTINCT on equal values that look different") != NULL;
	}
	foreach(cell, keys)
		add_output(select, lfirst(cell));
	select->is_distinct = true;
	return true;
}

/* Set *count to -1 for none.  An operand that is unknown is taken for 1. */
static bool
read_count(Deparser *deparser, Node *expr, int64 *count)
{
	Const	   *value;

	*count = -1;
	if (!expr)
		return true;
	if (!is_operand((Expr *) expr, 0))
		return false;
	value = operand_value(deparser, (Expr *) expr);
	if (value && value->constisnull)
		return true;
	*count = value ? DatumGetInt64(value->constvalue) : 1;
	return *count >= 0 && *count < PG_INT64_MAX / 2;
}

static bool
write_limit(Deparser *deparser, Select *select)
{
	Query	   *query = select->query;
	int64		count;
	int64		offset;

	if (query->limitOption == LIMIT_OPTION_WITH_TIES ||
		!read_count(deparser, query->limitCount, &count) || !read_count(deparser, query->limitOffset, &offset))
		return refuse(deparser, "a limit that is not a plain count") != NULL;
	if (offset > 0)
		select->limit = psprintf(INT64_FORMAT " OFFSET " INT64_FORMAT, count < 0 ? PG_INT64_MAX / 2 : count, offset);
	else if (count >= 0)
		select->limit = psprintf(INT64_FORMAT, count);
	return true;
}

/* Write the clauses that follow WHERE, once the outputs have been written. */
bool
close_select(Deparser *deparser)
{
	Select	   *select = deparser->statement->select;
	Query	   *query = select->query;

	deparser->statement->ntotals += (query->hasAggs || query->havingQual) && query->groupClause == NIL;
	select->in_having = true;
	if (!write_conditions(deparser, query->havingQual, &select->having))
		return false;
	select->in_having = false;

	if (!write_grouping(deparser, select, query->groupClause) ||
		(query->distinctClause != NIL && !write_distinct(deparser, select)) ||
		!(select->order = write_order(deparser, query->sortClause, false)) ||
		!write_limit(deparser, select))
		return false;

	/* It yields one row even if none of its aggregates is wanted. */
	if (query->hasAggs && query->groupClause == NIL && !select->has_aggregate)
		add_output(select, "COUNT(*)");
	deparser->statement->needs_all_rows |= query->hasAggs || query->hasWindowFuncs || select->group_keys != NIL ||
		select->order[0] || select->limit;
	deparser->statement->select = select->outer;
	return true;
}

static void
append_clause(StringInfo sql, const char *keywords, const char *body)
{
	if (body && body[0])
		appendStringInfo(sql, " %s %s", keywords, body);
}

char *
select_sql(const Select *select)
{
	List	   *hints = list_copy(select->hints);
	List	   *outputs = NIL;
	StringInfoData sql;
	ListCell   *cell;

	foreach(cell, select->sources)
	{
		Source	   *source = lfirst(cell);
		const char *hint = source->table && !source->is_cut ? engine_hint(source->table, source->alias) : NULL;

		if (hint)
			hints = lappend(hints, unconstify(char *, hint));
	}
	foreach(cell, select->outputs)
		outputs = lappend(outputs, psprintf("%s AS c%d", (char *) lfirst(cell), foreach_current_index(cell) + 1));

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT");
	if (hints != NIL)
		appendStringInfo(&sql, " /*+ %s */", join_sql(hints, ", "));
	appendStringInfo(&sql, "%s %s FROM %s", select->is_distinct ? " DISTINCT" : "",
					 outputs != NIL ? join_sql(outputs, ", ") : "1", select->from);
	append_clause(&sql, "WHERE", join_sql(select->conditions, " AND "));
	append_clause(&sql, "GROUP BY", join_sql(select->group_keys, ", "));
	append_clause(&sql, "HAVING", join_sql(select->having, " AND "));
	append_clause(&sql, "ORDER BY", select->order);
	append_clause(&sql, "LIMIT", select->limit);
	return sql.data;
}

static Node *
fill_sublink_param(Node *node, void *output)
{
	if (node && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return output;
	return expression_tree_mutator(node, fill_sublink_param, output);
}

static Term *
write_scalar_subquery(Deparser *deparser, Query *query)
{
	Select	   *select = open_select(deparser, query);
	Term	   *value = select ? write_output(deparser, linitial_node(TargetEntry, query->targetList)->expr) : NULL;
	Term	   *result;

	if (!value || value->type == BPCHAROID || (value->kind == KIND_TEXT && !(value = computable(deparser, value))))
		return NULL;
	add_output(select, typed_sql(value));
	if (!close_select(deparser) || list_length(select->outputs) > 1)
		return NULL;

	/* It may have several rows. */
	deparser->may_fail |= !query->hasAggs || query->groupClause != NIL;
	deparser->statement->has_constant_subquery |= select->outer_references == 0;
	result = term_with_sql(value, psprintf("(%s)", select_sql(select)));
	if (value->shown_scale_sql)
	{
		select->outputs = list_make1(unconstify(char *, value->shown_scale_sql));
		result->shown_scale_sql = psprintf("(%s)", select_sql(select));
	}
	return result;
}

/* IN and NOT IN */
static Term *
write_membership(Deparser *deparser, Query *query, OpExpr *test, bool is_any)
{
	Term	   *left;
	Term	   *right;
	Select	   *select;
	const char *keys[2];

	if (!IsA(test, OpExpr) || test->opno >= FirstGenbkiObjectId ||
		strcmp(get_opname(test->opno), is_any ? "=" : "<>") != 0 ||
		!(left = write_expr(deparser, linitial(test->args), false)) || !(select = open_select(deparser, query)))
		return NULL;
	right = write_output(deparser, (Expr *) fill_sublink_param(lsecond(test->args),
															   linitial_node(TargetEntry, query->targetList)->expr));
	if (!right || left->kind != right->kind || (left->type == TIMESTAMPTZOID) != (right->type == TIMESTAMPTZOID) ||
		!(keys[0] = key_sql(deparser, left, test->inputcollid)) ||
		!(keys[1] = key_sql(deparser, right, test->inputcollid)))
		return NULL;

	add_output(select, keys[1]);
	if (!close_select(deparser) || list_length(select->outputs) > 1)
		return NULL;
	return make_condition("%s %s (%s)", keys[0], is_any ? "IN" : "NOT IN", select_sql(select));
}

Term *
write_sublink(Deparser *deparser, SubLink *sublink)
{
	Statement  *statement = deparser->statement;
	Query	   *query = (Query *) sublink->subselect;
	Select	   *outer = statement ? statement->select : NULL;
	int			ntotals = statement ? statement->ntotals : 0;
	Select	   *select;
	Term	   *result = NULL;

	if (!statement)
		return NULL;
	if (sublink->subLinkType == EXPR_SUBLINK)
		result = write_scalar_subquery(deparser, query);
	else if (sublink->subLinkType == ANY_SUBLINK || sublink->subLinkType == ALL_SUBLINK)
		result = write_membership(deparser, query, (OpExpr *) sublink->testexpr, sublink->subLinkType == ANY_SUBLINK);
	else if (sublink->subLinkType == EXISTS_SUBLINK && (select = open_select(deparser, query)) != NULL &&
			 close_select(deparser))
	{
		statement->has_constant_subquery |= select->outer_references == 0;
		result = make_condition("EXISTS (%s)", select_sql(select));
	}

	/* A failure leaves its SELECT open, and the caller may go on. */
	statement->select = outer;
	statement->nsubqueries++;
	statement->ntotals = ntotals;
	return result;
}
