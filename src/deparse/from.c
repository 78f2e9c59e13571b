/*-------------------------------------------------------------------------
 *
 * from.c
 *	  FROM clauses: tables, subqueries and joins.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"
#include "private.h"

Source *
find_source(Deparser *deparser, const Var *var)
{
	Select	   *select = deparser->statement->select;
	ListCell   *cell;

	for (Index level = 0; select && level < var->varlevelsup; level++)
	{
		select->outer_references++;
		select = select->outer;
	}
	foreach(cell, select ? select->sources : NIL)
		if (((Source *) lfirst(cell))->varno == (Index) var->varno)
			return lfirst(cell);
	return NULL;
}

/* Add a source to the open SELECT. */
Source *
add_source(Deparser *deparser, Index varno)
{
	Statement  *statement = deparser->statement;
	Source	   *source = palloc0(sizeof(Source));

	source->varno = varno;
	source->alias = psprintf("r%d", ++statement->naliases);
	statement->select->sources = lappend(statement->select->sources, source);
	return source;
}

/* Such a subquery costs no reading, and its type is just that of the column. */
void
add_witness(Deparser *deparser, const Source *source, const RemoteColumn *column)
{
	Statement  *statement = deparser->statement;

	if (list_member_ptr(statement->witnessed, column))
		return;
	statement->witnessed = lappend(statement->witnessed, unconstify(RemoteColumn *, column));
	statement->witnesses = lappend(statement->witnesses,
								   psprintf("(SELECT w.%s FROM %s w LIMIT 0)", remote_quote_name(column->name),
											source->table->name));
}

static bool
counts_rows(const Query *query)
{
	return query->hasWindowFuncs || query->limitCount || query->limitOffset;
}

/*
 * A value that the open SELECT returns to another.  If a test of it is false for NULL,
 * TiDB makes an inner join of the outer join that it comes from, even though a window
 * or a limit in between has to count the rows.
 */
Term *
write_output(Deparser *deparser, Expr *expr)
{
	Term	   *term = write_expr(deparser, expr, false);

	if (term && (term->origins & ORIGIN_NULLABLE) && counts_rows(deparser->statement->select->query))
	{
		term->origins |= ORIGIN_COUNTED;
		deparser->statement->origins |= ORIGIN_COUNTED;
	}
	return term;
}

bool
can_be_tested(Deparser *deparser, const Term *term)
{
	return !(term->origins & ORIGIN_COUNTED) || !writes_for_tidb(deparser) ||
		refuse(deparser, "a test of an outer join's column above a window or a limit") != NULL;
}

/* Make the term an output of the SELECT, and return it as seen under that alias. */
Term *
export_term(Select *select, const Term *term, const char *alias)
{
	bool		is_bare = term->column && term->sql == term->column_sql;
	const char *sql = is_bare || term->type == BPCHAROID ? inline_sql(term) : typed_sql(term);
	Term	   *outer = term_with_sql(term, psprintf("%s.c%d", alias, add_output(select, sql)));

	if (is_bare)
	{
		outer->column = term->column;
		outer->column_sql = outer->sql;
		outer->index = term->index;
	}
	if (term->shown_scale_sql)
		outer->shown_scale_sql = psprintf("%s.c%d", alias, add_output(select, term->shown_scale_sql));
	return outer;
}

static void
open_table(Deparser *deparser, Source *source, Oid relid)
{
	Statement  *statement = deparser->statement;
	ListCell   *cell;

	foreach(cell, statement->tables)
	{
		Source	   *known = lfirst(cell);

		if (known->table->relid != relid)
			continue;
		source->table = known->table;
		source->description = known->description;
		return;
	}
	source->table = tidb_table(relid, statement->request->userid);
	source->description = statement->transaction ? describe_table_in(source->table, statement->transaction) :
		describe_table(source->table, false);
	statement->tables = lappend(statement->tables, source);
}

static const char *
write_subquery(Deparser *deparser, Source *source, Query *query)
{
	int			nsubqueries = deparser->statement->nsubqueries;
	Select	   *select = open_select(deparser, query);
	ListCell   *cell;

	if (!select)
		return NULL;
	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);
		Term	   *term;

		if (target->resjunk)
			continue;

		/* The planner has put a NULL, of any type, for each output that is not used. */
		term = write_output(deparser, target->expr);
		if (!term && !IsA(target->expr, Const))
			return NULL;
		while (list_length(source->columns) < target->resno)
			source->columns = lappend(source->columns, NULL);
		if (term)
			lfirst(list_nth_cell(source->columns, target->resno - 1)) = export_term(select, term, source->alias);
	}
	if (!close_select(deparser))
		return NULL;
	if (select->outputs == NIL)
		add_output(select, "1");

	/* Its own are not in any join's condition. */
	deparser->statement->nsubqueries = nsubqueries;
	return psprintf("(%s) %s", select_sql(select), source->alias);
}

static const char *
write_relation(Deparser *deparser, Index varno)
{
	Select	   *select = deparser->statement->select;
	RangeTblEntry *entry = rt_fetch(varno, select->query->rtable);
	Source	   *source = add_source(deparser, varno);

	deparser->statement->has_barrier |= entry->security_barrier;
	if (entry->rtekind == RTE_SUBQUERY)
		return write_subquery(deparser, source, entry->subquery);

	open_table(deparser, source, entry->relid);
	return write_table(deparser, source);
}

/* Add SQL for each of a list of clauses. */
bool
write_conditions(Deparser *deparser, Node *quals, List **conditions)
{
	Select	   *select = deparser->statement->select;
	ListCell   *cell;

	foreach(cell, (List *) quals)
	{
		int			outer_references = select->outer_references;
		Term	   *term = write_expr(deparser, lfirst(cell), true);

		if (!term || !can_be_tested(deparser, term))
			return false;

		/* TiDB may test it before the aggregation, which then still yields its row. */
		if (select->outer_references > outer_references && deparser->statement->ntotals > select->earlier_totals)
			return refuse(deparser, "a test of an outer query's column above a total") != NULL;
		if (term->kind != KIND_BOOLEAN)
			return refuse(deparser, describe_expr(lfirst(cell))) != NULL;
		*conditions = lappend(*conditions, unconstify(char *, as_conjunct(term)));
	}
	return true;
}

/*
 * Below a DISTINCT, MIN or MAX, TiDB drops an outer join whose columns are not used,
 * even if a window or a limit in between counts the rows.
 */
static bool
may_lose_outer_join(const Select *select)
{
	for (; select; select = select->outer)
	{
		const Query *query = select->query;

		if (select->outer ? counts_rows(query) : query->hasWindowFuncs && query->distinctClause != NIL)
			return true;
	}
	return false;
}

/* A condition that is true, and uses the source */
static char *
use_of(const Source *source)
{
	const char *name = "c1";

	if (source->table)
		name = remote_quote_name(((RemoteColumn *) linitial(source->description->columns))->name);
	return psprintf("(%s.%s IS NULL) >= 0", source->alias, name);
}

/*
 * A side's own conditions can wait until after the join, unless that side may be
 * left out or made NULL.  Then they are the join's.
 */
static const char *
write_join(Deparser *deparser, JoinExpr *join, List **conditions)
{
	Statement  *statement = deparser->statement;
	Select	   *select = statement->select;
	const char *left = write_from(deparser, join->larg, conditions);
	int			nleft = list_length(select->sources);
	int			nsubqueries = statement->nsubqueries;
	List	   *own = NIL;
	const char *right = left ? write_from(deparser, join->rarg, &own) : NULL;
	ListCell   *cell;

	if (!right || !write_conditions(deparser, join->quals, &own))
		return NULL;
	if (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI)
	{
		Select		exists = {.from = right,.conditions = own,.sources = list_copy_tail(select->sources, nleft)};

		select->sources = list_truncate(select->sources, nleft);
		statement->nsubqueries++;
		*conditions = lappend(*conditions, psprintf("%sEXISTS (%s)", join->jointype == JOIN_ANTI ? "NOT " : "",
													select_sql(&exists)));
		return left;
	}

	if (list_length(select->sources) > nleft + 1)
		right = psprintf("(%s)", right);
	if (join->jointype == JOIN_INNER)
	{
		*conditions = list_concat(*conditions, own);
		return psprintf("%s JOIN %s ON TRUE", left, right);
	}

	if (statement->nsubqueries > nsubqueries && writes_for_tidb(deparser))
		return refuse(deparser, "a subquery in the condition of an outer join");
	for_each_from(cell, select->sources, nleft)
		((Source *) lfirst(cell))->is_nullable = true;
	if (may_lose_outer_join(select) && writes_for_tidb(deparser))
		*conditions = lappend(*conditions, use_of(llast(select->sources)));
	return psprintf("%s LEFT JOIN %s ON %s", left, right, own != NIL ? join_sql(own, " AND ") : "TRUE");
}

/* Write a join tree of the open SELECT, and add what its rows must then meet. */
const char *
write_from(Deparser *deparser, Node *node, List **conditions)
{
	const char *sql;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		return write_relation(deparser, ((RangeTblRef *) node)->rtindex);
	if (IsA(node, JoinExpr))
		return write_join(deparser, (JoinExpr *) node, conditions);

	sql = write_from(deparser, linitial(castNode(FromExpr, node)->fromlist), conditions);
	return sql && write_conditions(deparser, ((FromExpr *) node)->quals, conditions) ? sql : NULL;
}
