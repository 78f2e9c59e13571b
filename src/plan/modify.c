/*-------------------------------------------------------------------------
 *
 * modify.c
 *	  What the planner must add to a write.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "nodes/makefuncs.h"
#include "optimizer/appendinfo.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "private.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

int
tidbIsForeignRelUpdatable(Relation relation)
{
	return table_write_options(RelationGetRelid(relation)).updatable ?
		1 << CMD_INSERT | 1 << CMD_UPDATE | 1 << CMD_DELETE : 0;
}

/* The scan makes up a ctid for each row, under which it files the row's key. */
void
tidbAddForeignUpdateTargets(PlannerInfo *root, Index varno, RangeTblEntry *rte,
							Relation relation)
{
	add_row_identity_var(root,
						 makeVar(varno, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0),
						 varno, "ctid");
}

/* No query may see those: deleting duplicates by ctid would delete every row. */
void
refuse_ctid(PlannerInfo *root, const RelOptInfo *rel)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	AppendRelInfo *link = root->append_rel_array ? root->append_rel_array[rel->relid] : NULL;
	Oid			relid = rte->relid;

	for (; link && OidIsValid(link->parent_reloid); link = root->append_rel_array[link->parent_relid])
		rte = planner_rt_fetch(link->parent_relid, root);
	if (bms_is_member(SelfItemPointerAttributeNumber - FirstLowInvalidHeapAttributeNumber,
					  selected_columns(root->parse, rte)))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("rows of foreign table \"%s\" have no ctid", get_rel_name(relid)),
				errhint("Find rows by their key."));
}

/*
 * The attnums that an INSERT gives a value.  The executor cannot tell them,
 * since it gets a NULL for each other column.
 */
List *
tidbPlanForeignModify(PlannerInfo *root, ModifyTable *plan, Index varno, int subplan_index)
{
	List	   *attnums = NIL;
	ListCell   *cell;

	if (plan->operation != CMD_INSERT)
		return NIL;
	foreach(cell, root->parse->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			attnums = lappend_int(attnums, lfirst_node(TargetEntry, cell)->resno);
	return attnums;
}
