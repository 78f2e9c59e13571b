/*-------------------------------------------------------------------------
 *
 * setop.c
 *	  UNION, INTERSECT and EXCEPT.
 *
 * The server's own would compare text under its collation.  So each is a UNION ALL,
 * grouped by exact keys.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

/* A SELECT that has no outputs yet, and the terms that it is to return */
typedef struct Branch
{
	Select	   *select;
	List	   *terms;
} Branch;

static bool combine(Deparser *deparser, SetOperationStmt *operation, Branch *result);

static bool
write_leaf(Deparser *deparser, Query *query, Branch *branch)
{
	ListCell   *cell;

	branch->select = open_select(deparser, query);
	foreach(cell, branch->select ? query->targetList : NIL)
	{
		if (lfirst_node(TargetEntry, cell)->resjunk)
			continue;
		branch->terms = lappend(branch->terms, write_output(deparser, lfirst_node(TargetEntry, cell)->expr));
		if (!llast(branch->terms))
			return false;
	}
	if (!branch->select || !close_select(deparser))
		return false;

	/* Outputs that it needs for itself would not line up with the other branches'. */
	if (branch->select->outputs != NIL)
	{
		const char *alias = psprintf("r%d", ++deparser->statement->naliases);
		Select	   *inner = branch->select;

		foreach(cell, branch->terms)
			lfirst(cell) = export_term(inner, lfirst(cell), alias);
		branch->select = palloc0(sizeof(Select));
		branch->select->from = psprintf("(%s) %s", select_sql(inner), alias);
	}
	return true;
}

/* Under a UNION, a UNION ALL of the same types needs no level of its own. */
static bool
add_branches(Deparser *deparser, const SetOperationStmt *parent, Node *node, List **branches)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;
	Branch	   *branch = palloc0(sizeof(Branch));

	check_stack_depth();
	if (IsA(node, SetOperationStmt) && parent->op == SETOP_UNION && operation->op == SETOP_UNION &&
		operation->all && equal(operation->colTypes, parent->colTypes))
		return add_branches(deparser, parent, operation->larg, branches) &&
			add_branches(deparser, parent, operation->rarg, branches);

	*branches = lappend(*branches, branch);
	if (IsA(node, RangeTblRef))
	{
		RangeTblEntry *entry = rt_fetch(((RangeTblRef *) node)->rtindex, deparser->statement->select->query->rtable);

		return write_leaf(deparser, entry->subquery, branch);
	}
	branch->select = palloc0(sizeof(Select));
	return combine(deparser, operation, branch);
}

/* Give each branch one more output, even if it has the same SQL as another. */
static char *
add_column(List *branches, List *sqls, const char *alias)
{
	Select	   *select = NULL;
	ListCell   *cell;

	foreach(cell, branches)
	{
		select = ((Branch *) lfirst(cell))->select;
		select->outputs = lappend(select->outputs, list_nth(sqls, foreach_current_index(cell)));
	}
	return psprintf("%s.c%d", alias, select ? list_length(select->outputs) : 0);
}

static Term *
unite_column(Deparser *deparser, List *branches, int position, Oid type, const char *alias)
{
	List	   *terms = NIL;
	List	   *sqls = NIL;
	List	   *scales = NIL;
	int			origins = 0;
	Term	   *common;
	ListCell   *cell;

	foreach(cell, branches)
	{
		Term	   *term = list_nth(((Branch *) lfirst(cell))->terms, position);

		origins |= term->origins;
		if (!(term = cast_term(deparser, term, type)))
			return NULL;
		terms = lappend(terms, term);
		scales = lappend(scales, unconstify(char *, shown_scale_sql(term)));
	}
	common = unify_terms(deparser, terms, type, &sqls);
	if (!common)
		return NULL;
	common->origins = origins;
	common->sql = add_column(branches, sqls, alias);
	if (common->shown_scale_sql)
		common->shown_scale_sql = add_column(branches, scales, alias);
	return common;
}

static bool
combine(Deparser *deparser, SetOperationStmt *operation, Branch *result)
{
	const char *alias = psprintf("r%d", ++deparser->statement->naliases);
	Select	   *select = result->select;
	List	   *branches = NIL;
	List	   *sqls = NIL;
	ListCell   *cell;

	if (operation->all ? operation->op != SETOP_UNION : operation->colTypes == NIL)
		return refuse(deparser, "INTERSECT ALL or EXCEPT ALL") != NULL;
	if (!add_branches(deparser, operation, operation->larg, &branches) ||
		!add_branches(deparser, operation, operation->rarg, &branches))
		return false;

	foreach(cell, operation->colTypes)
	{
		int			position = foreach_current_index(cell);
		Term	   *term = unite_column(deparser, branches, position, getBaseType(lfirst_oid(cell)), alias);
		const char *key = term && !operation->all ?
			key_sql(deparser, term, list_nth_oid(operation->colCollations, position)) : NULL;

		if (!term || (!key && !operation->all))
			return refuse(deparser, psprintf("a column of type %s", format_type_be(lfirst_oid(cell)))) != NULL;
		result->terms = lappend(result->terms, term);
		deparser->statement->needs_all_rows |= key != NULL;
		if (key)
			select->group_keys = lappend(select->group_keys, unconstify(char *, key));
	}
	if (operation->op != SETOP_UNION)
	{
		const char *side = add_column(branches, list_make2("0", "1"), alias);

		select->having = list_make1(operation->op == SETOP_EXCEPT ? psprintf("MAX(%s) = 0", side) :
									psprintf("MIN(%s) < MAX(%s)", side, side));
	}

	foreach(cell, branches)
		sqls = lappend(sqls, psprintf("(%s)", select_sql(((Branch *) lfirst(cell))->select)));
	select->from = psprintf("(%s) %s", join_sql(sqls, " UNION ALL "), alias);
	return true;
}

/* Fill in the open SELECT.  Its targets name the columns of the first branch. */
bool
write_set_operation(Deparser *deparser, Select *select)
{
	Branch		result = {select};
	Node	   *first = select->query->setOperations;

	if (!combine(deparser, (SetOperationStmt *) first, &result))
		return false;
	while (IsA(first, SetOperationStmt))
		first = ((SetOperationStmt *) first)->larg;
	add_source(deparser, ((RangeTblRef *) first)->rtindex)->columns = result.terms;
	return true;
}
