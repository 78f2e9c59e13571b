/*-------------------------------------------------------------------------
 *
 * obstacle.c
 *	  Words for what could not be written, for EXPLAIN.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/regproc.h"

/* For a writer to return */
void *
refuse(Deparser *deparser, const char *obstacle)
{
	deparser->obstacle = obstacle;
	return NULL;
}

/* A tripwire's own message would mean nothing to the user. */
const char *
describe_failure(const char *message)
{
	return strstr(message, VALUE_TRIPWIRE) || strstr(message, "interval(to_seconds(") ?
		"a value that the server would treat otherwise" : message;
}

char *
describe_expr(Expr *expr)
{
	switch (nodeTag(expr))
	{
		case T_FuncExpr:
			return psprintf("function %s", format_procedure(((FuncExpr *) expr)->funcid));
		case T_Aggref:
			return psprintf("aggregate %s", format_procedure(((Aggref *) expr)->aggfnoid));
		case T_WindowFunc:
			return psprintf("window function %s", format_procedure(((WindowFunc *) expr)->winfnoid));
		case T_OpExpr:
		case T_DistinctExpr:
			return psprintf("operator %s", format_operator(((OpExpr *) expr)->opno));
		case T_ScalarArrayOpExpr:
			return psprintf("operator %s on an array", format_operator(((ScalarArrayOpExpr *) expr)->opno));
		case T_SubLink:
		case T_SubPlan:
		case T_AlternativeSubPlan:
			return "a subquery";
		case T_PlaceHolderVar:
			return "an expression below an outer join";
		case T_Var:
			return psprintf("a column of type %s", format_type_be(exprType((Node *) expr)));
		case T_Const:
		case T_Param:
			return psprintf("a value of type %s", format_type_be(exprType((Node *) expr)));
		default:
			return psprintf("an expression of type %s", format_type_be(exprType((Node *) expr)));
	}
}
