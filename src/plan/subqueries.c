/*-------------------------------------------------------------------------
 *
 * subqueries.c
 *	  Other levels of the query, as parts of a remote one.
 *
 * Each level has been planned by the time its parent is, and its last relation then
 * has a remote form or none.  What the planner has made of the links between levels,
 * SubPlans and Params, is turned back into SubLinks and outer Vars.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "private.h"
#include "rewrite/rewriteManip.h"

/* For more, a query each lets PostgreSQL prune at run time, and keeps the SQL short. */
#define MAX_UNITED_CHILDREN 64

typedef struct Substitution
{
	List	   *paramids;
	List	   *exprs;
	int			depth;
	bool		has_failed;
} Substitution;

typedef struct Conversion
{
	PlannerInfo *root;
	RemoteRel  *remote;
} Conversion;

/* A NULL for an expression means that its Param must not occur. */
static Node *
substitute(Node *node, void *arg)
{
	Substitution *substitution = arg;
	ListCell   *id;
	ListCell   *expr;

	if (node && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		forboth(id, substitution->paramids, expr, substitution->exprs)
		{
			if (lfirst_int(id) != ((Param *) node)->paramid)
				continue;
			node = copyObjectImpl(lfirst(expr));
			substitution->has_failed |= !node;
			IncrementVarSublevelsUp(node, substitution->depth, 0);
			return node;
		}
	if (!node || !IsA(node, Query))
		return expression_tree_mutator(node, substitute, arg);

	substitution->depth++;
	node = (Node *) query_tree_mutator((Query *) node, substitute, arg, 0);
	substitution->depth--;
	return node;
}

static PlannerInfo *
subplan_root(PlannerInfo *root, int plan_id)
{
	return list_nth(root->glob->subroots, plan_id - 1);
}

/* The SubLink that the planner made the SubPlan from, or NULL */
static Node *
remote_subplan(PlannerInfo *root, RemoteRel *remote, SubPlan *subplan)
{
	RemoteRel  *inner = nested_query(subplan_root(root, subplan->plan_id));
	Substitution outer_values = {subplan->parParam, subplan->args};
	Substitution output = {subplan->paramIds};
	SubLink    *sublink = makeNode(SubLink);
	ListCell   *cell;

	foreach(cell, subplan->args)
		if (!IsA(lfirst(cell), Var))
			return NULL;
	if (!inner || inner->lacks_run_conditions || list_length(subplan->paramIds) > 1 ||
		!absorb_remote_rel(remote, inner))
		return NULL;

	if (subplan->paramIds != NIL)
	{
		Param	   *param = makeNode(Param);

		*param = (Param) {{T_Param}, PARAM_SUBLINK, 1, subplan->firstColType, subplan->firstColTypmod,
		subplan->firstColCollation, -1};
		output.exprs = list_make1(param);
	}
	sublink->subLinkType = subplan->subLinkType;
	sublink->testexpr = remote_expr(root, remote, substitute(subplan->testexpr, &output));
	sublink->subselect = substitute((Node *) inner->query, &outer_values);
	return (Node *) sublink;
}

static Node *
convert(Node *node, void *arg)
{
	Conversion *conversion = arg;
	Node	   *subplan = node && IsA(node, AlternativeSubPlan) ? linitial(((AlternativeSubPlan *) node)->subplans) : node;
	Node	   *sublink;

	if (node && IsA(node, PlaceHolderVar))
	{
		Expr	   *value = placeholder_value(conversion->root, conversion->remote, (PlaceHolderVar *) node);

		return value ? convert((Node *) value, conversion) : node;
	}
	if (!subplan || !IsA(subplan, SubPlan))
		return expression_tree_mutator(node, convert, arg);
	sublink = remote_subplan(conversion->root, conversion->remote, (SubPlan *) subplan);
	return sublink ? sublink : node;
}

/* The expression without those of its SubPlans and placeholders that the relation can compute */
Node *
remote_expr(PlannerInfo *root, RemoteRel *remote, Node *expr)
{
	Conversion	conversion = {root, remote};

	return convert(expr, &conversion);
}

/*
 * All of a query level, to be put inside another, or NULL.  Its InitPlans will not
 * run then, so they must go along.
 */
RemoteRel *
nested_query(PlannerInfo *subroot)
{
	RemoteRel  *remote = subroot ? remote_rel(subroot, fetch_upper_rel(subroot, UPPERREL_FINAL, NULL)) : NULL;
	Substitution results = {NIL};
	ListCell   *cell;
	ListCell   *paramid;

	check_stack_depth();
	if (!remote || remote->filter != NIL)
		return NULL;
	remote = copy_remote_rel(remote);
	foreach(cell, subroot->init_plans)
	{
		SubPlan    *initplan = lfirst(cell);
		Node	   *sublink = initplan->subLinkType == EXPR_SUBLINK || initplan->subLinkType == EXISTS_SUBLINK ?
			remote_subplan(subroot, remote, initplan) : NULL;

		foreach(paramid, initplan->setParam)
		{
			results.paramids = lappend_int(results.paramids, lfirst_int(paramid));
			results.exprs = lappend(results.exprs, sublink);
		}
	}
	if (results.paramids != NIL)
		remote->query = (Query *) substitute((Node *) remote->query, &results);
	return results.has_failed ? NULL : remote;
}

/*
 * The parent's conditions on window functions, such as "rank <= 3", that the planner
 * has moved into the subquery's WindowAgg; in terms of the parent's varno.
 */
List *
run_conditions(PlannerInfo *subroot, Index varno)
{
	List	   *conditions = NIL;
	ListCell   *cell;

	foreach(cell, subroot->parse->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (IsA(target->expr, WindowFunc))
			conditions = list_concat(conditions,
									 window_run_conditions(subroot->parse, (WindowFunc *) target->expr,
														   (Expr *) makeVarFromTargetEntry(varno, target)));
	}
	return conditions;
}

static PlannerInfo *
cte_root(PlannerInfo *root, const RangeTblEntry *entry, int *uses)
{
	ListCell   *cell;

	for (Index level = 0; level < entry->ctelevelsup; level++)
		root = root->parent_root;
	foreach(cell, entry->self_reference ? NIL : root->parse->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);

		*uses = cte->cterefcount;
		if (strcmp(cte->ctename, entry->ctename) != 0)
			continue;

		/* A subquery may run many times, and the user has asked for one reading. */
		if (entry->ctelevelsup > 0 && cte->ctematerialized == CTEMaterializeAlways)
			return NULL;
		return subplan_root(root, list_nth_int(root->cte_plan_ids, foreach_current_index(cell)));
	}
	return NULL;
}

static RangeTblEntry *
subquery_entry(Query *query)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = RTE_SUBQUERY;
	entry->subquery = query;
	return entry;
}

/* A whole query's own subplan is there only to fall back on. */
static bool
scans_cte(PlannerInfo *root, const Plan *plan, const PlannerInfo *cte)
{
	if (!plan || IsA(plan, CustomScan))
		return false;
	if (IsA(plan, CteScan))
		return subplan_root(root, ((const CteScan *) plan)->ctePlanId) == cte;
	return scans_cte(root, outerPlan(plan), cte) || scans_cte(root, innerPlan(plan), cte);
}

/* The outermost query's InitPlans stay here, and so does any CTE that they scan. */
static bool
is_fetched_anyway(PlannerInfo *root, const PlannerInfo *cte)
{
	ListCell   *cell;

	foreach(cell, root->parent_root ? NIL : root->init_plans)
	{
		SubPlan    *initplan = lfirst(cell);

		if (initplan->subLinkType != CTE_SUBLINK && scans_cte(root, planner_subplan_get_plan(root, initplan), cte))
			return true;
	}
	return false;
}

/*
 * The planner charges for a CTE once, at the top of its query level.  A plan that
 * takes it to the server saves that, so those that scan it here must look dearer.
 */
static void
charge_for_cte(RelOptInfo *rel, PlannerInfo *subroot, int uses)
{
	Cost		share = fetch_upper_rel(subroot, UPPERREL_FINAL, NULL)->cheapest_total_path->total_cost / uses;
	ListCell   *cell;

	foreach(cell, rel->pathlist)
		((Path *) lfirst(cell))->total_cost += share;
}

/* A subquery in FROM, or a CTE, without the relation's own clauses; or NULL */
RemoteRel *
remote_subquery(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	int			uses = 1;
	PlannerInfo *subroot = entry->rtekind == RTE_CTE ? cte_root(root, entry, &uses) : rel->subroot;
	RemoteRel  *remote = nested_query(subroot);
	RangeTblEntry *own;

	/* Each use of a CTE computes it anew, and must get the same rows. */
	if (!subroot || !remote || (uses > 1 && !remote->is_repeatable) || subroot->parse->commandType != CMD_SELECT)
		return NULL;
	if (entry->rtekind == RTE_CTE && is_fetched_anyway(root, subroot))
		remote->repeated_cost = remote->cost;
	else if (entry->rtekind == RTE_CTE)
		charge_for_cte(rel, subroot, uses);
	own = subquery_entry(remote->query);
	own->security_barrier = entry->security_barrier;
	remote->has_inner_order |= remote->query->sortClause != NIL;
	remote->query = query_of_entry(rel->relid, own);
	remote->nullable_sides = NIL;
	if (remote->lacks_run_conditions)
		remote->query->jointree->quals = (Node *) run_conditions(subroot, rel->relid);
	remote->lacks_run_conditions = false;
	return remote;
}

/* The relation as a subquery that takes the place of its table; or NULL if columns of several are needed */
RemoteRel *
as_derived_table(RelOptInfo *rel, const RemoteRel *remote)
{
	RemoteRel  *derived = copy_remote_rel(remote);
	int			varno = 0;
	ListCell   *cell;

	foreach(cell, rel->reltarget->exprs)
	{
		Var		   *var = lfirst(cell);

		if (!IsA(var, Var) || var->varattno <= 0 || (varno != 0 && var->varno != varno))
			return NULL;
		varno = var->varno;
		derived->query->targetList = lappend(derived->query->targetList,
											 makeTargetEntry((Expr *) var, var->varattno, NULL, false));
	}
	if (varno == 0)
		return NULL;
	derived->query = query_of_entry(varno, subquery_entry(derived->query));
	return derived;
}

/* Add a child's rows to the UNION ALL of its siblings'. */
static bool
unite_child(PlannerInfo *root, RelOptInfo *child, RemoteRel *remote, List *types)
{
	RemoteRel  *part = remote_rel(root, child);
	Query	   *united = remote->query;
	RangeTblRef *reference = makeNode(RangeTblRef);
	SetOperationStmt *operation = makeNode(SetOperationStmt);
	ListCell   *cell;

	if (!part || part->filter != NIL)
		return false;
	part = copy_remote_rel(part);
	foreach(cell, child->reltarget->exprs)
		part->query->targetList = lappend(part->query->targetList,
										  makeTargetEntry((Expr *) remote_expr(root, part, lfirst(cell)),
														  foreach_current_index(cell) + 1, NULL, false));
	united->rtable = lappend(united->rtable, subquery_entry(part->query));
	reference->rtindex = list_length(united->rtable);

	operation->op = SETOP_UNION;
	operation->all = true;
	operation->larg = united->setOperations;
	operation->rarg = (Node *) reference;
	operation->colTypes = types;
	united->setOperations = operation->larg ? (Node *) operation : operation->rarg;
	remote->has_inner_order |= part->has_inner_order;
	return absorb_remote_rel(remote, part);
}

/* A UNION ALL that the planner has flattened, or a table with children; or NULL */
RemoteRel *
remote_append(PlannerInfo *root, RelOptInfo *rel)
{
	RemoteRel	remote = {makeNode(Query)};
	List	   *children = NIL;
	List	   *types = NIL;
	ListCell   *cell;

	foreach(cell, root->append_rel_list)
	{
		AppendRelInfo *link = lfirst(cell);
		RelOptInfo *child = root->simple_rel_array[link->child_relid];

		if (link->parent_relid != rel->relid || !child || IS_DUMMY_REL(child))
			continue;
		if (!tidb_rel(child) || list_length(children) == MAX_UNITED_CHILDREN)
			return NULL;
		children = lappend(children, child);
	}

	remote.query->commandType = CMD_SELECT;
	foreach(cell, rel->reltarget->exprs)
	{
		Var		   *var = lfirst(cell);

		if (!IsA(var, Var) || var->varattno <= 0)
			return NULL;
		types = lappend_oid(types, var->vartype);
		remote.query->targetList =
			lappend(remote.query->targetList,
					makeTargetEntry((Expr *) makeVar(1, list_length(types), var->vartype, var->vartypmod, var->varcollid, 0),
									var->varattno, NULL, false));
	}
	foreach(cell, children)
		if (!unite_child(root, lfirst(cell), &remote, types))
			return NULL;
	if (children == NIL)
		return NULL;

	/* A lone child needs no set operation. */
	if (list_length(children) == 1)
	{
		remote.query->setOperations = NULL;
		remote.query->jointree = query_of_entry(1, NULL)->jointree;
	}
	remote.query = query_of_entry(rel->relid, subquery_entry(remote.query));
	return copy_remote_rel(&remote);
}

/* The query level's set operation, or NULL.  A local branch is no obstacle worth naming. */
RemoteRel *
remote_set_operation(PlannerInfo *root, const char **obstacle)
{
	RemoteRel	remote = {makeNode(Query)};

	for (int varno = 1; varno <= list_length(root->parse->rtable); varno++)
	{
		RelOptInfo *leaf = root->simple_rel_array[varno];
		RemoteRel  *part = leaf ? nested_query(leaf->subroot) : NULL;
		RangeTblEntry *entry = subquery_entry(part ? part->query : NULL);

		if (leaf && (!part || !absorb_remote_rel(&remote, part)))
		{
			*obstacle = part ? OTHER_CONNECTION : NULL;
			return NULL;
		}
		if (!leaf)
			entry->rtekind = RTE_RESULT;
		else
			remote.has_inner_order |= part->has_inner_order || part->query->sortClause != NIL;
		remote.query->rtable = lappend(remote.query->rtable, entry);
	}
	remote.query->commandType = CMD_SELECT;
	remote.query->setOperations = root->parse->setOperations;
	remote.query->targetList = root->parse->targetList;
	remote.has_inner_order &= castNode(SetOperationStmt, root->parse->setOperations)->all;
	return remote.table ? copy_remote_rel(&remote) : NULL;
}
