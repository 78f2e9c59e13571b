/*-------------------------------------------------------------------------
 *
 * keys.c
 *	  A join's keys, as conditions for one remote query after another.
 *
 * Keys are sorted and made distinct, on disk if there are many.  So no row meets
 * the conditions of two batches, and at any point the scan can give up on batches
 * and fetch the table for the rows from the next key on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "private.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

/* The SQL may repeat a value, and spell it in hexadecimal. */
#define MAX_BATCH_BYTES (1024 * 1024)

struct JoinKeys
{
	List	   *tests;			/* OpExprs: "foreign side = placeholder" */
	int			batch_size;
	int			max_keys;
	bool		has_index;

	/* How they are sorted */
	TupleDesc	desc;
	AttrNumber *attnums;
	Oid		   *operators;
	Oid		   *collations;
	bool	   *nulls_first;
	FmgrInfo   *less;

	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *slot;
	TupleTableSlot *previous;
	Tuplestorestate *distinct;
	int64		count;

	/* This pass */
	MemoryContext batch_context;
	int64		position;		/* keys in the batches before this one */
	List	   *batch;			/* for each key, a List of Consts */
	bool		reads_rest;		/* has it given up on batches? */
};

/* The operator that orders values as the equality tells them apart */
static Oid
ordering_operator(Oid equality, Oid left_type, Oid right_type, int16 strategy)
{
	Oid			operator = get_opfamily_member(linitial_oid(get_mergejoin_opfamilies(equality)),
											   left_type, right_type, strategy);

	if (!OidIsValid(operator))
		elog(ERROR, "no ordering operator goes with operator %u", equality);
	return operator;
}

/* Only deterministic collations are pushed, so any order will do. */
static Oid
ordering_collation(const OpExpr *test)
{
	return OidIsValid(test->inputcollid) ? C_COLLATION_OID : InvalidOid;
}

JoinKeys *
keys_create(ForeignScan *plan, EState *estate)
{
	List	   *settings = list_nth(plan->fdw_private, SCAN_PRIVATE_KEYS);
	int			ncolumns = list_length(plan->fdw_exprs);
	JoinKeys   *keys = palloc0(sizeof(JoinKeys));

	keys->tests = plan->fdw_exprs;
	keys->batch_size = list_nth_int(settings, KEYS_BATCH_SIZE);
	keys->max_keys = list_nth_int(settings, KEYS_MAX_COUNT);
	keys->has_index = list_nth_int(settings, KEYS_HAVE_INDEX);

	keys->desc = CreateTemplateTupleDesc(ncolumns);
	keys->attnums = palloc(ncolumns * sizeof(AttrNumber));
	keys->operators = palloc(ncolumns * sizeof(Oid));
	keys->collations = palloc(ncolumns * sizeof(Oid));
	keys->nulls_first = palloc0(ncolumns * sizeof(bool));
	keys->less = palloc(ncolumns * sizeof(FmgrInfo));
	for (int i = 0; i < ncolumns; i++)
	{
		OpExpr	   *test = list_nth(keys->tests, i);
		Oid			type = exprType(lsecond(test->args));

		TupleDescInitEntry(keys->desc, i + 1, NULL, type, -1, 0);
		keys->attnums[i] = i + 1;
		keys->operators[i] = ordering_operator(test->opno, type, type, BTLessStrategyNumber);
		keys->collations[i] = ordering_collation(test);
		fmgr_info(get_opcode(keys->operators[i]), &keys->less[i]);
	}

	keys->input = ExecInitExtraTupleSlot(estate, keys->desc, &TTSOpsVirtual);
	keys->slot = ExecInitExtraTupleSlot(estate, keys->desc, &TTSOpsMinimalTuple);
	keys->previous = ExecInitExtraTupleSlot(estate, keys->desc, &TTSOpsMinimalTuple);
	keys->distinct = tuplestore_begin_heap(false, false, work_mem);
	keys->batch_context = AllocSetContextCreate(CurrentMemoryContext, "tidb_fdw keys",
												ALLOCSET_DEFAULT_SIZES);
	return keys;
}

void
keys_end(JoinKeys *keys)
{
	tuplestore_end(keys->distinct);
}

void
keys_begin(JoinKeys *keys)
{
	keys->sort = tuplesort_begin_heap(keys->desc, keys->desc->natts, keys->attnums, keys->operators,
									  keys->collations, keys->nulls_first, work_mem, NULL,
									  TUPLESORT_NONE);
}

/* Add the key that the expressions give, unless a NULL keeps it from matching. */
void
keys_add(JoinKeys *keys, List *exprs, ExprContext *econtext)
{
	TupleTableSlot *slot = ExecClearTuple(keys->input);
	MemoryContext old = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	bool		is_null = false;

	for (int i = 0; i < keys->desc->natts && !is_null; i++)
	{
		Datum		value = ExecEvalExpr(list_nth(exprs, i), econtext, &is_null);

		if (!is_null && TupleDescAttr(keys->desc, i)->attlen == -1)
			value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
		slot->tts_values[i] = value;
		slot->tts_isnull[i] = false;
	}
	MemoryContextSwitchTo(old);
	if (!is_null)
		tuplesort_puttupleslot(keys->sort, ExecStoreVirtualTuple(slot));
}

/* As the keys are sorted, the first column that differs has grown. */
static bool
differs_from_previous(JoinKeys *keys)
{
	MemoryContext old = MemoryContextSwitchTo(keys->batch_context);
	bool		differs = false;

	slot_getallattrs(keys->previous);
	slot_getallattrs(keys->slot);
	for (int i = 0; i < keys->desc->natts && !differs; i++)
		differs = DatumGetBool(FunctionCall2Coll(&keys->less[i], keys->collations[i],
												 keys->previous->tts_values[i],
												 keys->slot->tts_values[i]));
	MemoryContextSwitchTo(old);
	MemoryContextReset(keys->batch_context);
	return differs;
}

void
keys_finish(JoinKeys *keys)
{
	keys->batch = NIL;
	keys->count = 0;
	tuplestore_clear(keys->distinct);
	tuplesort_performsort(keys->sort);
	while (keys->count <= keys->max_keys &&
		   tuplesort_gettupleslot(keys->sort, true, false, keys->slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		if (keys->count > 0 && !differs_from_previous(keys))
			continue;
		tuplestore_puttupleslot(keys->distinct, keys->slot);
		ExecCopySlot(keys->previous, keys->slot);
		keys->count++;
	}
	ExecClearTuple(keys->slot);
	tuplesort_end(keys->sort);
}

void
keys_rewind(JoinKeys *keys)
{
	tuplestore_rescan(keys->distinct);
	keys->position = 0;
	keys->batch = NIL;
	keys->reads_rest = false;
}

/* Will this pass need a further query? */
bool
keys_remain(const JoinKeys *keys)
{
	return !keys->reads_rest && keys->position + list_length(keys->batch) < keys->count;
}

int
keys_in_batch(const JoinKeys *keys)
{
	return list_length(keys->batch);
}

/* Add the slot's key to the batch, and return its size. */
static Size
add_to_batch(JoinKeys *keys)
{
	List	   *key = NIL;
	Size		bytes = 0;

	slot_getallattrs(keys->slot);
	for (int i = 0; i < keys->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(keys->desc, i);
		Datum		value = datumCopy(keys->slot->tts_values[i], column->attbyval, column->attlen);

		bytes += datumGetSize(value, column->attbyval, column->attlen);
		key = lappend(key, makeConst(column->atttypid, -1, keys->collations[i], column->attlen,
									 value, false, column->attbyval));
	}
	keys->batch = lappend(keys->batch, key);
	return bytes;
}

/* Move on to the next query.  Return false if the pass needs no more. */
bool
keys_next_batch(JoinKeys *keys)
{
	MemoryContext old;
	Size		bytes = 0;

	if (!keys_remain(keys))
		return false;
	keys->position += list_length(keys->batch);
	keys->batch = NIL;
	MemoryContextReset(keys->batch_context);

	old = MemoryContextSwitchTo(keys->batch_context);
	while (list_length(keys->batch) < keys->batch_size && bytes < MAX_BATCH_BYTES &&
		   tuplestore_gettupleslot(keys->distinct, true, false, keys->slot))
	{
		bytes += add_to_batch(keys);
		ExecClearTuple(keys->slot);
	}
	MemoryContextSwitchTo(old);

	/* With a list for each column, a row could pass those of two batches. */
	if (keys->count > keys->max_keys ||
		(!keys->has_index && keys->desc->natts > 1 && keys_remain(keys)))
		(void) keys_give_up(keys);
	return true;
}

static Expr *
compare(const OpExpr *test, Oid operator, Oid collation, Expr *value)
{
	OpExpr	   *result = (OpExpr *) make_opclause(operator, BOOLOID, false, linitial(test->args),
												  value, InvalidOid, collation);

	set_opfuncid(result);
	return (Expr *) result;
}

/* That the row's key is not below this one, from the column on */
static Expr *
not_below(const JoinKeys *keys, List *key, int column)
{
	OpExpr	   *test = list_nth(keys->tests, column);
	Expr	   *value = list_nth(key, column);
	bool		is_last = column == list_length(key) - 1;
	Oid			left_type;
	Oid			right_type;
	Expr	   *above;
	Expr	   *equal;

	op_input_types(test->opno, &left_type, &right_type);
	above = compare(test, ordering_operator(test->opno, left_type, right_type, BTGreaterStrategyNumber),
					keys->collations[column], value);
	equal = compare(test, test->opno, keys->collations[column], value);
	if (!is_last)
		equal = make_andclause(list_make2(equal, not_below(keys, key, column + 1)));
	return make_orclause(list_make2(above, equal));
}

/*
 * Make this query the last, and one without keys.  Return the test that drops the
 * rows of earlier batches, or NULL if there were none.
 */
ExprState *
keys_give_up(JoinKeys *keys)
{
	MemoryContext old = MemoryContextSwitchTo(keys->batch_context);
	ExprState  *filter = NULL;

	if (keys->position > 0)
		filter = ExecInitQual(list_make1(not_below(keys, linitial(keys->batch), 0)), NULL);
	MemoryContextSwitchTo(old);
	keys->batch = NIL;
	keys->reads_rest = true;
	return filter;
}

static Expr *
column_array(const JoinKeys *keys, int column)
{
	Form_pg_attribute type = TupleDescAttr(keys->desc, column);
	Datum	   *values = palloc(list_length(keys->batch) * sizeof(Datum));
	ArrayType  *array;
	ListCell   *cell;

	foreach(cell, keys->batch)
		values[foreach_current_index(cell)] = list_nth_node(Const, lfirst(cell), column)->constvalue;
	array = construct_array(values, list_length(keys->batch), type->atttypid, type->attlen,
							type->attbyval, type->attalign);
	return (Expr *) makeConst(get_array_type(type->atttypid), -1, keys->collations[column], -1,
							  PointerGetDatum(array), false, false);
}

static Expr *
unknown_array(const OpExpr *test)
{
	Param	   *array = copyObjectImpl(lsecond(test->args));

	array->paramtype = get_array_type(array->paramtype);
	return (Expr *) array;
}

static Expr *
lists_condition(const JoinKeys *keys, bool with_values)
{
	List	   *lists = NIL;
	ListCell   *cell;

	foreach(cell, keys->tests)
	{
		OpExpr	   *test = lfirst(cell);
		ScalarArrayOpExpr *list = makeNode(ScalarArrayOpExpr);

		list->opno = test->opno;
		list->opfuncid = test->opfuncid;
		list->useOr = true;
		list->inputcollid = test->inputcollid;
		list->args = list_make2(linitial(test->args),
								with_values ? column_array(keys, foreach_current_index(cell)) :
								unknown_array(test));
		lists = lappend(lists, list);
	}
	return make_ands_explicit(lists);
}

static Expr *
key_condition(const JoinKeys *keys, List *key)
{
	List	   *tests = NIL;
	ListCell   *cell;
	ListCell   *value;

	forboth(cell, keys->tests, value, key)
	{
		OpExpr	   *test = lfirst(cell);

		tests = lappend(tests, compare(test, test->opno, test->inputcollid, lfirst(value)));
	}
	return make_andclause(tests);
}

/*
 * What the batch's rows must meet, or NULL if the query has no keys.  Without
 * values it shows the form of every batch.
 *
 * In an index, a list for each column would have every combination looked up.
 */
Expr *
keys_condition(const JoinKeys *keys, bool with_values)
{
	List	   *arms = NIL;
	ListCell   *cell;

	if (keys->reads_rest)
		return NULL;
	if (keys->desc->natts == 1 || !keys->has_index)
		return lists_condition(keys, with_values);
	if (!with_values)
		return make_orclause(list_make2(make_andclause(keys->tests), make_andclause(keys->tests)));

	foreach(cell, keys->batch)
		arms = lappend(arms, key_condition(keys, lfirst(cell)));
	return list_length(arms) == 1 ? linitial(arms) : make_orclause(arms);
}
