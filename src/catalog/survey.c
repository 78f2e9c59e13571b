/*-------------------------------------------------------------------------
 *
 * survey.c
 *	  Learning the descriptions, sizes and layouts of tables in one round trip.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* As describe_table_at(), and find the table's layout too. */
TableDescription *
survey_table(const TidbTable *table, RemoteSnapshot *snapshot)
{
	TableDescription *description;
	RemoteResult **answers;
	RemoteResult *plan;

	if (table->is_query)
		return describe_table_at(table, snapshot);
	if (!snapshot)
		snapshot = table->past;

	answers = remote_pipeline(table->session, snapshot, lappend(describing_queries(table), sizing_query(table)));
	description = describe_from_answers(table, snapshot, answers);
	plan = answers[DESCRIBING_QUERIES];
	remember_size(table, plan ? plan : remote_try_query(table->session, snapshot, sizing_query(table)));
	return description;
}

static bool
wants_size(const TidbTable *table, bool with_sizes)
{
	return with_sizes && table->estimates != ESTIMATES_NEVER;
}

/*
 * Fill the caches for some tables of one session, none of them a query.  A table that
 * cannot be described is left to whoever needs it.
 */
void
survey_ahead(List *tables, bool with_sizes)
{
	const TidbTable *first = linitial(tables);
	List	   *sqls = NIL;
	RemoteResult **answers;
	ListCell   *cell;

	foreach(cell, tables)
	{
		sqls = list_concat(sqls, describing_queries(lfirst(cell)));
		if (wants_size(lfirst(cell), with_sizes))
			sqls = lappend(sqls, sizing_query(lfirst(cell)));
	}

	answers = remote_pipeline(first->session, first->past, sqls);
	foreach(cell, tables)
	{
		const TidbTable *table = lfirst(cell);
		RemoteResult **described = answers;
		RemoteResult *size;

		answers += DESCRIBING_QUERIES;
		size = wants_size(table, with_sizes) ? *answers++ : NULL;
		if (!described[0])
			continue;
		describe_from_answers(table, table->past, described);
		if (size)
			remember_size(table, size);
	}
}
