/*-------------------------------------------------------------------------
 *
 * operands.c
 *	  The values that go into remote SQL.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

static ExprState *
compiled_operand(Operands *operands, Expr *operand)
{
	EState	   *estate = operands->node->state;
	MemoryContext old;
	ListCell   *cell;

	/* The deparser makes expressions of its own, so an address can come again. */
	foreach(cell, operands->compiled)
		if (equal(((ExprState *) lfirst(cell))->expr, operand))
			return lfirst(cell);

	/* With no parent it is not handed to JIT, which one value cannot repay. */
	old = MemoryContextSwitchTo(estate->es_query_cxt);
	operands->compiled = lappend(operands->compiled,
								 ExecInitExprWithParams(copyObjectImpl(operand), estate->es_param_list_info));
	MemoryContextSwitchTo(old);
	return llast(operands->compiled);
}

/* An OperandReader */
Const *
evaluate_operand(Expr *operand, void *arg)
{
	Operands   *operands = arg;
	Oid			type = exprType((Node *) operand);
	int16		length;
	bool		by_value;
	bool		isnull;
	Datum		value = ExecEvalExprSwitchContext(compiled_operand(operands, operand),
												  operands->node->ps_ExprContext, &isnull);

	/* The query outlives the memory of the current row. */
	get_typlenbyval(type, &length, &by_value);
	return makeConst(type, -1, InvalidOid, length,
					 isnull ? 0 : datumCopy(value, by_value, length), isnull, by_value);
}

/* Must another node run before the expression has a value?  With an arg, any Param counts. */
bool
needs_other_nodes(Node *node, void *arg)
{
	if (node && IsA(node, Param))
		return arg || ((Param *) node)->paramkind == PARAM_EXEC;
	if (node && IsA(node, Query))
		return query_tree_walker((Query *) node, needs_other_nodes, arg, 0);
	return node && expression_tree_walker(node, needs_other_nodes, arg);
}
