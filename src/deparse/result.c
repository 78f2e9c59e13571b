/*-------------------------------------------------------------------------
 *
 * result.c
 *	  A whole query, and how its result becomes the rows that are wanted.
 *
 * Only what PostgreSQL cannot compute from the result is fetched: columns, keys,
 * aggregates and subqueries.  The rest of each expression is finished locally, which
 * makes an average or a quotient PostgreSQL's own.
 *
 * Like a scan's, the SQL relies on descriptions that may be out of date.  The result
 * ends in a witness for each column whose type matters: a NULL of that type.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "private.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

typedef struct Finisher
{
	Deparser   *deparser;
	Select	   *select;
	List	   *columns;		/* a Term for each output */
	bool		has_failed;
} Finisher;

/* A Var for a column of the result */
static Expr *
fetch(Finisher *finisher, const Term *term, const char *sql, Oid type, int32 typmod, Oid collation)
{
	Term	   *column = term_with_sql(term, sql);
	ListCell   *cell;

	column->type = type;
	column->typmod = typmod;
	foreach(cell, finisher->columns)
	{
		Term	   *known = lfirst(cell);

		if (known->type == type && known->typmod == typmod && strcmp(known->sql, sql) == 0)
			return (Expr *) makeVar(1, foreach_current_index(cell) + 1, type, typmod, collation, 0);
	}
	finisher->columns = lappend(finisher->columns, column);
	finisher->select->outputs = lappend(finisher->select->outputs, unconstify(char *, sql));
	return (Expr *) makeVar(1, list_length(finisher->columns), type, typmod, collation, 0);
}

/* As in a scan, the decoder can make sense of a column of any remote type. */
static Expr *
fetch_column(Finisher *finisher, const Source *source, const Var *var)
{
	Term		origin = {.kind = KIND_OPAQUE,.relid = source->table->relid,.attnum = var->varattno};
	int32		typmod = var->vartypmod;
	Oid			type = source->is_nullable ? getBaseTypeAndTypmod(var->vartype, &typmod) : var->vartype;

	return fetch(finisher, &origin,
				 psprintf("%s.%s", source->alias, remote_quote_name(remote_column_name(source->table, var->varattno))),
				 type, typmod, var->varcollid);
}

static Expr *
fetch_term(Finisher *finisher, const Term *term, Oid collation)
{
	bool		is_numeric = term->kind == KIND_EXACT && term->type == NUMERICOID;
	const char *sql = term->column && !term->is_trimmed ? term->sql : typed_sql(term);

	if (!is_numeric)
		return fetch(finisher, term, sql, term->type, term->typmod, collation);
	if (!term->shown_scale_sql)
		return fetch(finisher, term, sql, NUMERICOID,
					 (NUMERIC_MAX_PRECISION << 16 | term->shown_scale) + VARHDRSZ, InvalidOid);
	return (Expr *) makeFuncExpr(F_ROUND_NUMERIC_INT4, NUMERICOID,
								 list_make2(fetch(finisher, term, sql, NUMERICOID, -1, InvalidOid),
											fetch(finisher, term, term->shown_scale_sql, INT4OID, -1, InvalidOid)),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static bool
must_be_fetched(const Query *query, Node *node)
{
	if (IsA(node, Var) || IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, GroupingFunc) ||
		IsA(node, PlaceHolderVar) || IsA(node, SubLink) || IsA(node, SubPlan) || IsA(node, AlternativeSubPlan))
		return true;
	return (is_key_of(query->groupClause, query, (Expr *) node) ||
			is_key_of(query->distinctClause, query, (Expr *) node)) && !is_operand((Expr *) node, 0);
}

static Node *
finish(Node *node, void *arg)
{
	Finisher   *finisher = arg;
	Deparser   *deparser = finisher->deparser;
	Query	   *query = finisher->select->query;
	Source	   *source;
	Expr	   *average;
	Term	   *term;

	if (!node || finisher->has_failed)
		return node;

	/* What only a group or a window needed would keep rows apart under DISTINCT. */
	if (query->distinctClause != NIL && tlist_member((Expr *) node, query->targetList) &&
		!is_key_of(query->distinctClause, query, (Expr *) node))
		return (Node *) makeNullConst(exprType(node), exprTypmod(node), exprCollation(node));
	if (!must_be_fetched(query, node))
		return expression_tree_mutator(node, finish, finisher);

	average = is_key_of(query->distinctClause, query, (Expr *) node) ? NULL : expand_average((Expr *) node);
	if (average)
		return finish((Node *) average, finisher);
	source = IsA(node, Var) && ((Var *) node)->varattno > 0 ? find_source(deparser, (Var *) node) : NULL;
	if (source && source->table && !source->table->null_zero_dates)
		return (Node *) fetch_column(finisher, source, (Var *) node);

	term = write_expr(deparser, (Expr *) node, false);
	if (term && term->shown_scale > NUMERIC_MAX_PRECISION - MAX_DECIMAL_DIGITS)
		term = refuse(deparser, describe_expr((Expr *) node));
	finisher->has_failed = !term;
	return term ? (Node *) fetch_term(finisher, term, exprCollation(node)) : node;
}

static void
describe_result(WrittenQuery *written, List *columns, const TidbTable *any_table)
{
	ListCell   *cell;

	written->desc = CreateTemplateTupleDesc(list_length(columns));
	foreach(cell, columns)
	{
		Term	   *column = lfirst(cell);

		TupleDescInitEntry(written->desc, foreach_current_index(cell) + 1,
						   column->attnum > 0 ? get_attname(column->relid, column->attnum, false) : "?column?",
						   column->type, column->typmod, 0);
		written->table_names = lappend(written->table_names,
									   get_rel_name(column->attnum > 0 ? column->relid : any_table->relid));
	}
}

WrittenQuery
deparse_query(const QueryRequest *request, List *wanted)
{
	Deparser	deparser = statement_deparser(request);
	Statement  *statement = deparser.statement;
	Finisher	finisher = {&deparser, open_select(&deparser, request->query)};
	Select	   *select = finisher.select;
	WrittenQuery written = {};
	QueryRequest *with_cuts;
	char	   *sql;
	ListCell   *cell;

	if (select)
		written.finished = (List *) finish((Node *) wanted, &finisher);
	if (select && !finisher.has_failed && close_select(&deparser))
	{
		select->outputs = list_concat(select->outputs, statement->witnesses);
		written.text = sql_with_literals(select_sql(select), deparser.params);
	}
	written.obstacle = statement_obstacle(&deparser, written.text);
	if (select && list_length(select->outputs) > MaxTupleAttributeNumber)
		written.obstacle = "too many columns";
	if (written.obstacle || !select)
		return written;

	/* The plan for other values, or for another snapshot, may be slow or even wrong. */
	if (writes_for_tidb(&deparser))
		select->hints = list_make1("IGNORE_PLAN_CACHE()");
	if (cut_hint(&deparser))
		select->hints = lappend(select->hints, unconstify(char *, cut_hint(&deparser)));
	sql = select_sql(select);
	written.remote = sql_with_placeholders(sql, deparser.params);
	written.remote.ncolumns = Max(list_length(select->outputs), 1);
	written.may_fail = deparser.may_fail;
	written.expected = statement->witnessed;
	foreach(cell, statement->tables)
	{
		TidbTable  *table = ((Source *) lfirst(cell))->table;

		if (table->database && written.remote.database && strcmp(table->database, written.remote.database) != 0)
			written.obstacle = "queries in different databases";
		if (table->database)
			written.remote.database = table->database;
		written.tables = lappend(written.tables, table);
	}
	describe_result(&written, finisher.columns, request->table);

	with_cuts = written.obstacle ? NULL : request_with_cuts(&deparser, sql, written.remote.database);
	return with_cuts ? deparse_query(with_cuts, wanted) : written;
}

/* A column whose type is not what the query took it for, or NULL */
RemoteColumn *
misdescribed_witness(const WrittenQuery *query, const RemoteField *fields)
{
	ListCell   *cell;

	fields += query->remote.ncolumns - list_length(query->expected);
	foreach(cell, query->expected)
		if (!field_is_as_described(&fields[foreach_current_index(cell)], &((RemoteColumn *) lfirst(cell))->field))
			return lfirst(cell);
	return NULL;
}
