/*-------------------------------------------------------------------------
 *
 * compat.h
 *	  Every difference between the supported PostgreSQL versions.
 *
 * The rest of the code is written as for the newest one.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_COMPAT_H
#define TIDB_FDW_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "tidb_fdw needs PostgreSQL 15 or later"
#endif

#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"
#include "utils/pg_locale.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#else
extern PGDLLEXPORT void _PG_init(void);
#endif
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* These declare their callback with empty parentheses, which in C23 mean no arguments. */
#if PG_VERSION_NUM < 160000
#define as_walker(function) ((bool (*) (void)) (pg_funcptr_t) (function))
#define as_mutator(function) ((Node *(*) (void)) (pg_funcptr_t) (function))
#define expression_tree_walker(node, walker, arg) expression_tree_walker(node, as_walker(walker), arg)
#define expression_tree_mutator(node, mutator, arg) expression_tree_mutator(node, as_mutator(mutator), arg)
#define query_tree_walker(query, walker, arg, flags) query_tree_walker(query, as_walker(walker), arg, flags)
#define query_tree_mutator(query, mutator, arg, flags) query_tree_mutator(query, as_mutator(mutator), arg, flags)
#define planstate_tree_walker(plan, walker, arg) planstate_tree_walker(plan, as_walker(walker), arg)
#endif

/* The role whose user mapping a scan uses, or InvalidOid for the current one */
#if PG_VERSION_NUM >= 160000
#define scan_check_as_user(plan, rte) ((plan)->checkAsUser)
#else
#define scan_check_as_user(plan, rte) ((rte)->checkAsUser)
#endif

/* The same for a write.  A partition that rows are routed to has its root's. */
#if PG_VERSION_NUM < 160000
#define ExecGetResultRelCheckAsUser(info, estate) \
	exec_rt_fetch(((info)->ri_RootResultRelInfo ? (info)->ri_RootResultRelInfo : (info)) \
				  ->ri_RangeTableIndex, estate)->checkAsUser
#endif

/* The columns that a query itself names, of a table that is no inheritance child */
#if PG_VERSION_NUM >= 160000
#define selected_columns(query, rte) \
	((rte)->perminfoindex ? getRTEPermissionInfo((query)->rteperminfos, rte)->selectedCols : NULL)
#else
#define selected_columns(query, rte) ((rte)->selectedCols)
#endif

#if PG_VERSION_NUM >= 180000
#define attribute_is_stored(attribute) \
	(!(attribute)->attisdropped && (attribute)->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL)
#else
#define attribute_is_stored(attribute) (!(attribute)->attisdropped)
#endif

#if PG_VERSION_NUM >= 160000
#define server_aclcheck(server, role, mode) \
	object_aclcheck(ForeignServerRelationId, server, role, mode)
#else
#define server_aclcheck pg_foreign_server_aclcheck
#endif

#if PG_VERSION_NUM >= 170000
#define lock_is_mine(tag) LockHeldByMe(tag, ExclusiveLock, false)
#else
#define lock_is_mine(tag) LockHeldByMe(tag, ExclusiveLock)
#endif

/* The SET list of each table that an UPDATE has not pruned */
#if PG_VERSION_NUM >= 180000
#define update_colnos_lists(state) ((state)->mt_updateColnosLists)
#else
#define update_colnos_lists(state) (((ModifyTable *) (state)->ps.plan)->updateColnosLists)
#endif

/* An unordered scan path of a base relation, still to be costed */
#if PG_VERSION_NUM >= 180000
#define make_base_path(root, rel, outer) \
	create_foreignscan_path(root, rel, NULL, 0, 0, 0, 0, NIL, outer, NULL, NIL, NIL)
#elif PG_VERSION_NUM >= 170000
#define make_base_path(root, rel, outer) \
	create_foreignscan_path(root, rel, NULL, 0, 0, 0, NIL, outer, NULL, NIL, NIL)
#else
#define make_base_path(root, rel, outer) \
	create_foreignscan_path(root, rel, NULL, 0, 0, 0, NIL, outer, NULL, NIL)
#endif

#if PG_VERSION_NUM >= 180000
#define inherit_disabled_nodes(path, a, b) \
	((path)->disabled_nodes = (a)->disabled_nodes + (b)->disabled_nodes)
#define join_is_right_semi(type) ((type) == JOIN_RIGHT_SEMI)
#else
#define inherit_disabled_nodes(path, a, b) ((void) 0)
#define join_is_right_semi(type) false
#endif

#if PG_VERSION_NUM >= 160000
#define join_is_right_anti(type) ((type) == JOIN_RIGHT_ANTI)
#else
#define join_is_right_anti(type) false
#endif

#if PG_VERSION_NUM >= 180000
#define ReplaceVarsFromTargets(node, varno, entry, targets) \
	ReplaceVarsFromTargetList(node, varno, 0, entry, targets, 0, REPLACEVARS_REPORT_ERROR, 0, &(bool) {false})
#else
#define ReplaceVarsFromTargets(node, varno, entry, targets) \
	ReplaceVarsFromTargetList(node, varno, 0, entry, targets, REPLACEVARS_REPORT_ERROR, 0, &(bool) {false})
#endif

/* The run conditions of a window function, with another expression in its place */
static inline List *
window_run_conditions(Query *query, WindowFunc *function, Expr *value)
{
	List	   *conditions = NIL;
	ListCell   *cell;

#if PG_VERSION_NUM >= 170000
	foreach(cell, function->runCondition)
	{
		WindowFuncRunCondition *run = lfirst(cell);

		conditions = lappend(conditions,
							 make_opclause(run->opno, BOOLOID, false, run->wfunc_left ? value : run->arg,
										   run->wfunc_left ? run->arg : value, InvalidOid, run->inputcollid));
	}
#else
	ListCell   *window;

	foreach(window, query->windowClause)
		foreach(cell, lfirst_node(WindowClause, window)->runCondition)
		{
			OpExpr	   *run = copyObjectImpl(lfirst(cell));

			if (!list_member(run->args, function))
				continue;
			lfirst(list_nth_cell(run->args, !equal(linitial(run->args), function))) = value;
			conditions = lappend(conditions, run);
		}
#endif
	return conditions;
}

/* One that its maker frees before anything can fail */
#if PG_VERSION_NUM >= 170000
#define make_wait_event_set(size) CreateWaitEventSet(NULL, size)
#else
#define make_wait_event_set(size) CreateWaitEventSet(CurrentMemoryContext, size)
#endif

#if PG_VERSION_NUM >= 180000
#define collation_is_c(collation) \
	(pg_newlocale_from_collation(collation)->collate_is_c)
#else
#define collation_is_c(collation) lc_collate_is_c(collation)
#endif

#if PG_VERSION_NUM < 170000
#define WaitEventExtensionNew(name) ((void) (name), PG_WAIT_EXTENSION)
#endif

#endif							/* TIDB_FDW_COMPAT_H */
