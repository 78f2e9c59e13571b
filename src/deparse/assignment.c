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

/* NULL if the value does not fit.  That is an error only if there is a row to write. */
static char *
literal_if_it_fits(ColumnEncoder *encoder, Datum value)
{
	MemoryContext context = CurrentMemoryContext;
	char	   *volatile literal = NULL;

	PG_TRY();
	{
		literal = value_as_literal(encoder, value);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();
	return literal;
}

static char *
operand_literal(Deparser *deparser, Expr *operand, const TidbTable *table,
				Form_pg_attribute attribute, const RemoteColumn *column)
{
	Const	   *value = operand_value(deparser, operand);
	ColumnEncoder encoder;
	char	   *literal;

	if (!value)
		return "?";

	/* MariaDB would store the current time. */
	if (value->constisnull)
		return column->field.not_null && column->field.type == REMOTE_TIMESTAMP ? NULL : "NULL";

	column_encoder_init(&encoder, table, attribute, column);
	literal = (deparser->statement ? literal_if_it_fits : value_as_literal) (&encoder, value->constvalue);
	return literal && strlen(literal) <= MAX_LITERAL_BYTES ? literal : NULL;
}

/* Strip the cast that fits a value to its column's range, length or precision. */
static Expr *
without_fitting_cast(Expr *value, Oid type)
{
	FuncExpr   *call = (FuncExpr *) value;

	if (!IsA(value, FuncExpr) || call->funcid >= FirstGenbkiObjectId ||
		call->funcformat != COERCE_IMPLICIT_CAST || call->funcresulttype != type)
		return value;
	if (list_length(call->args) > 1 ||
		(kind_of_type(type) == KIND_EXACT && kind_of_type(exprType(linitial(call->args))) == KIND_EXACT))
		return linitial(call->args);
	return value;
}

/* A column of the very same type needs no conversion on either side. */
static const char *
copied_column(Deparser *deparser, Expr *value, Form_pg_attribute attribute, const RemoteColumn *column)
{
	Var		   *var = (Var *) value;
	Term	   *source;

	if (!IsA(value, Var) || var->vartype != attribute->atttypid || var->vartypmod != attribute->atttypmod ||
		remote_type_has_date(column->field.type) || !(source = column_term(deparser, var)) || !source->column)
		return NULL;
	if (source->kind == KIND_OPAQUE && !type_is_as_imported(&column->field, var->vartype, var->vartypmod))
		return NULL;
	return strcmp(source->column->declaration, column->declaration) == 0 ? source->sql : NULL;
}

/* PostgreSQL would cut spaces that overflow a varchar, where the server complains. */
static Term *
fitted_text(Deparser *deparser, Term *text, const RemoteField *field, bool has_limit)
{
	if (field->type != REMOTE_TEXT)
		return NULL;
	has_limit &= !text->column || text->typmod < 0 || text->column->field.size > field->size;
	text = computable(deparser, text);
	if (!text || !has_limit)
		return text;
	return guarded(deparser, text, psprintf("CHAR_LENGTH(%s) > %d", typed_sql(text), field->size));
}

static const char *
computed_value(Deparser *deparser, Expr *value, Form_pg_attribute attribute, const RemoteField *field)
{
	Oid			type = attribute->atttypid;
	Term	   *term;

	/* Otherwise the server's check of the value would not be PostgreSQL's. */
	if (type == BOOLOID ? field->type != REMOTE_INTEGER : !type_is_as_imported(field, type, attribute->atttypmod))
		return NULL;
	term = write_expr(deparser, without_fitting_cast(value, type), false);
	if (!term || term->kind != kind_of_type(type))
		return NULL;

	if (term->kind == KIND_TEXT)
		term = fitted_text(deparser, term, field, attribute->atttypmod >= 0);
	else if (term->kind == KIND_DATETIME)
		term = term->scale <= Max(field->scale, 0) ? computable(deparser, term) : NULL;
	else if (field->type != REMOTE_INTEGER && field->type != REMOTE_DECIMAL &&
			 (field->type != REMOTE_DOUBLE || field->scale >= 0))
		return NULL;
	else if (term->kind == KIND_EXACT && term->scale > field->scale)
		return psprintf("ROUND(%s, %d)", term->sql, field->scale);
	return term ? typed_sql(term) : NULL;
}

/* SQL for the value that goes into the table's column, or NULL if it must be computed locally */
const char *
stored_value(Deparser *deparser, Expr *value, const TidbTable *table, Form_pg_attribute attribute,
			 const RemoteColumn *column)
{
	const char *sql;

	if (is_operand(value, deparser->varno))
		return operand_literal(deparser, value, table, attribute, column);
	sql = copied_column(deparser, value, attribute, column);
	return sql ? sql : computed_value(deparser, value, attribute, &column->field);
}

/* "column = value", or NULL */
char *
deparse_assignment(Deparser *deparser, Expr *value, Form_pg_attribute attribute,
				   const RemoteColumn *column)
{
	const char *sql = stored_value(deparser, value, deparser->table, attribute, column);

	return sql ? psprintf("%s = %s", remote_quote_name(column->name), sql) : NULL;
}
