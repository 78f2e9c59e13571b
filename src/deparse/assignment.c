/*-------------------------------------------------------------------------
 *
 * assignment.c
 *	  The new value of a column, as SQL that stores what PostgreSQL would.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "private.h"

/* Above this, a value may make its row too large, which a batch blames on a column. */
#define MAX_LITERAL_BYTES (1024 * 1024)

static char *
operand_literal(Deparser *deparser, Expr *operand, Form_pg_attribute attribute,
				const RemoteColumn *column)
{
	Const	   *value = operand_value(deparser, operand);
	ColumnEncoder encoder;
	char	   *literal;

	if (!value)
		return "?";

	/* MariaDB would store the current time. */
	if (value->constisnull)
		return column->field.not_null && column->field.type == REMOTE_TIMESTAMP ? NULL : "NULL";

	column_encoder_init(&encoder, deparser->table, attribute, column);
	literal = value_as_literal(&encoder, value->constvalue);
	return strlen(literal) <= MAX_LITERAL_BYTES ? literal : NULL;
}

/* Strip the casts that fit a number to its column, as the server will. */
static Expr *
without_fitting_casts(Expr *value, Oid type)
{
	FuncExpr   *call = (FuncExpr *) value;
	Expr	   *arg;

	if (!IsA(value, FuncExpr) || call->funcid >= FirstGenbkiObjectId ||
		call->funcformat != COERCE_IMPLICIT_CAST || call->funcresulttype != type)
		return value;
	arg = linitial(call->args);
	return kind_of_type(exprType((Node *) arg)) == KIND_EXACT ? arg : value;
}

/* Another column of the very same type needs no conversion on either side. */
static const char *
copied_column(Deparser *deparser, Expr *value, Form_pg_attribute attribute,
			  const RemoteColumn *column)
{
	Var		   *var = (Var *) value;
	const RemoteColumn *source;

	if (!IsA(value, Var) || var->varattno <= 0 || var->vartype != attribute->atttypid ||
		var->vartypmod != attribute->atttypmod || remote_type_has_date(column->field.type))
		return NULL;
	source = find_remote_column(deparser->description,
								remote_column_name(deparser->table, var->varattno));
	return source && strcmp(source->declaration, column->declaration) == 0 ?
		remote_quote_name(source->name) : NULL;
}

static const char *
computed_value(Deparser *deparser, Expr *value, Form_pg_attribute attribute,
			   const RemoteField *field)
{
	Oid			type = attribute->atttypid;
	Term	   *term;

	/* Otherwise the server's check of the range would not be PostgreSQL's. */
	if (type == BOOLOID ? field->type != REMOTE_INTEGER :
		(field->type != REMOTE_INTEGER && field->type != REMOTE_DECIMAL &&
		 field->type != REMOTE_DOUBLE) || !type_is_as_imported(field, type, attribute->atttypmod))
		return NULL;

	term = write_expr(deparser, kind_of_type(type) == KIND_EXACT ?
					  without_fitting_casts(value, type) : value, false);
	if (!term || term->kind != kind_of_type(type))
		return NULL;
	return term->kind == KIND_EXACT && term->scale > field->scale ?
		psprintf("ROUND(%s, %d)", term->sql, field->scale) : term->sql;
}

/* "column = value", or NULL if the value must be computed locally */
char *
deparse_assignment(Deparser *deparser, Expr *value, Form_pg_attribute attribute,
				   const RemoteColumn *column)
{
	const char *sql;

	if (is_operand(value, deparser->varno))
		sql = operand_literal(deparser, value, attribute, column);
	else
	{
		sql = copied_column(deparser, value, attribute, column);
		if (!sql)
			sql = computed_value(deparser, value, attribute, &column->field);
	}
	return sql ? psprintf("%s = %s", remote_quote_name(column->name), sql) : NULL;
}
