/*-------------------------------------------------------------------------
 *
 * hash.c
 *	  A hash of values that the server can compute as well; see deparse/hash.c.
 *
 * Different values always give different text to hash.  Equal values nearly always give
 * the same text on both sides; where they do not, as with a JSON number that TiDB
 * prints with an exponent, a row merely seems to differ until it is compared locally.
 * A key that did so would fall in two ranges, so tidb_fdw_key_hash() is the same function
 * under a name that is pushed only where the text is certain.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/md5.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#define MD5_BYTES 16

PGDLLEXPORT PG_FUNCTION_INFO_V1(tidb_fdw_hash);

typedef struct Hasher
{
	StringInfoData text;
	struct
	{
		Oid			type;		/* below any domain */
		bool		is_vector;
		FmgrInfo	output;
	}			args[FLEXIBLE_ARRAY_MEMBER];
} Hasher;

static void
append_integer(StringInfo out, int64 value)
{
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(value, out->data + out->len);
}

static void
append_digits(StringInfo out, int value, int width)
{
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len = pg_ultostr_zeropad(out->data + out->len, value, width) - out->data;
}

/* Text could hold the comma that ends a value. */
static void
append_text(StringInfo out, const char *local, int length)
{
	const char *utf8 = pg_server_to_any(local, length, PG_UTF8);

	if (utf8 != local)
		length = (int) strlen(utf8);
	append_integer(out, length);
	appendStringInfoCharMacro(out, ':');
	appendBinaryStringInfo(out, utf8, length);
}

/* The shortest digits, with no exponent */
static void
append_float(StringInfo out, const char *shortest, bool is_float4)
{
	if (strchr(shortest, 'e'))
		shortest = numeric_normalize(DatumGetNumeric(parse_numeric(remote_float_digits(shortest, is_float4))));
	appendStringInfoString(out, strcmp(shortest, "-0") == 0 ? "0" : shortest);
}

/* With all of any float's digits */
static char *
output_text(FmgrInfo *output, Datum value)
{
	int			level;
	char	   *text;

	if (extra_float_digits > 0)
		return OutputFunctionCall(output, value);
	level = NewGUCNestLevel();
	set_config_option("extra_float_digits", "1", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	text = OutputFunctionCall(output, value);
	AtEOXact_GUC(true, level);
	return text;
}

/* An array of reals, or one of pgvector's, as TiDB prints a VECTOR */
static char *
vector_text(const char *local)
{
	StringInfoData out;

	initStringInfo(&out);
	while (*local)
	{
		size_t		length = strcspn(local, "{}[],");

		if (length > 0)
			append_float(&out, pnstrdup(local, length), true);
		else
			appendStringInfoChar(&out, *local == '{' ? '[' : *local == '}' ? ']' : *local);
		local += Max(length, 1);
	}
	return out.data;
}

/* As the number YYYYMMDD */
static void
append_day(StringInfo out, int days)
{
	int			year;
	int			month;
	int			day;

	j2date(days + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	append_integer(out, (int64) year * 10000 + month * 100 + day);
}

/* As the number YYYYMMDDhhmmss.ffffff */
static void
append_timestamp(StringInfo out, Timestamp value)
{
	int64		usecs = (value % USECS_PER_DAY + USECS_PER_DAY) % USECS_PER_DAY;
	int			seconds = (int) (usecs / USECS_PER_SEC);

	append_day(out, (int) ((value - usecs) / USECS_PER_DAY));
	append_digits(out, seconds / SECS_PER_HOUR * 10000 + seconds / SECS_PER_MINUTE % MINS_PER_HOUR * 100 +
				  seconds % SECS_PER_MINUTE, 6);
	appendStringInfoCharMacro(out, '.');
	append_digits(out, (int) (usecs % USECS_PER_SEC), 6);
}

static int
compare_members(const ListCell *a, const ListCell *b)
{
	return strcmp(linitial((List *) lfirst(a)), linitial((List *) lfirst(b)));
}

/* As TiDB prints it, which differs from jsonb in the order of keys */
static char *
json_text(const JsonbValue *value)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue	item;
	List	   *members = NIL;	/* each a list of its key and its text */
	char	   *key = "";
	StringInfoData out;
	ListCell   *cell;

	check_stack_depth();
	initStringInfo(&out);
	if (value->type != jbvBinary)
		return JsonbToCString(&out, &JsonbValueToJsonb(unconstify(JsonbValue *, value))->root, 0);
	if (JsonContainerIsScalar(value->val.binary.data))
		return JsonbToCString(&out, value->val.binary.data, 0);

	iterator = JsonbIteratorInit(value->val.binary.data);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			key = pnstrdup(item.val.string.val, item.val.string.len);
		else if (token == WJB_VALUE || token == WJB_ELEM)
			members = lappend(members, list_make2(key, json_text(&item)));
	}
	if (JsonContainerIsObject(value->val.binary.data))
		list_sort(members, compare_members);

	foreach(cell, members)
	{
		appendStringInfoString(&out, out.len > 0 ? ", " : "");
		if (JsonContainerIsObject(value->val.binary.data))
		{
			escape_json(&out, linitial((List *) lfirst(cell)));
			appendStringInfoString(&out, ": ");
		}
		appendStringInfoString(&out, lsecond((List *) lfirst(cell)));
	}
	return psprintf(JsonContainerIsObject(value->val.binary.data) ? "{%s}" : "[%s]", out.data);
}

static void
append_value(StringInfo out, Datum value, Oid type, bool is_vector, FmgrInfo *output)
{
	RemoteParam *duration = NULL;
	struct varlena *bytes;
	const char *string;

	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
			append_integer(out, type == BOOLOID ? DatumGetBool(value) : type == INT2OID ? DatumGetInt16(value) :
						   type == INT4OID ? DatumGetInt32(value) : DatumGetInt64(value));
			return;
		case NUMERICOID:
			appendStringInfoString(out, OutputFunctionCall(output, value));
			return;
		case FLOAT4OID:
		case FLOAT8OID:
			append_float(out, double_to_shortest_decimal(type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value)),
						 false);
			return;
		case TEXTOID:
		case VARCHAROID:
			bytes = PG_DETOAST_DATUM_PACKED(value);
			append_text(out, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
			return;
		case BYTEAOID:
			appendStringInfoString(out, TextDatumGetCString(DirectFunctionCall1(md5_bytea, value)));
			return;
		case DATEOID:
			if (DATE_NOT_FINITE(DatumGetDateADT(value)))
				break;
			append_day(out, DatumGetDateADT(value));
			return;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			if (TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)))
				break;
			append_timestamp(out, DatumGetTimestamp(value));
			return;
		case TIMEOID:
		case INTERVALOID:
			duration = encode_value(value, type);
			break;
		default:
			break;
	}

	if (duration)
		string = duration->data;
	else if (type == JSONBOID)
		string = json_text(&(JsonbValue) {jbvBinary, {.binary = {0, &DatumGetJsonbP(value)->root}}});
	else
		string = is_vector ? vector_text(output_text(output, value)) : output_text(output, value);
	append_text(out, string, strlen(string));
}

static Hasher *
make_hasher(FunctionCallInfo fcinfo)
{
	MemoryContext old = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Hasher	   *hasher = palloc(offsetof(Hasher, args) + PG_NARGS() * sizeof(hasher->args[0]));

	initStringInfo(&hasher->text);
	for (int i = 0; i < PG_NARGS(); i++)
	{
		Oid			function;
		bool		is_varlena;

		hasher->args[i].type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, i));
		getTypeOutputInfo(hasher->args[i].type, &function, &is_varlena);
		hasher->args[i].is_vector = hasher->args[i].type == FLOAT4ARRAYOID || strcmp(get_func_name(function), "vector_out") == 0;
		fmgr_info(function, &hasher->args[i].output);
	}
	MemoryContextSwitchTo(old);
	return hasher;
}

/* The first 60 bits of the MD5 of the values, each written so that no two lists look alike */
Datum
tidb_fdw_hash(PG_FUNCTION_ARGS)
{
	Hasher	   *hasher = fcinfo->flinfo->fn_extra ? fcinfo->flinfo->fn_extra : make_hasher(fcinfo);
	const char *problem;
	uint8		digest[MD5_BYTES];
	uint64		hash = 0;

	fcinfo->flinfo->fn_extra = hasher;
	resetStringInfo(&hasher->text);
	for (int i = 0; i < PG_NARGS(); i++)
	{
		if (i > 0)
			appendStringInfoCharMacro(&hasher->text, ',');
		if (PG_ARGISNULL(i))
			appendStringInfoCharMacro(&hasher->text, '~');
		else
			append_value(&hasher->text, PG_GETARG_DATUM(i), hasher->args[i].type, hasher->args[i].is_vector,
						 &hasher->args[i].output);
	}
	if (!pg_md5_binary(hasher->text.data, hasher->text.len, digest, &problem))
		elog(ERROR, "could not compute MD5 hash: %s", problem);

	for (size_t i = 0; i < sizeof(hash); i++)
		hash = hash << BITS_PER_BYTE | digest[i];
	PG_RETURN_INT64(hash >> 4);
}
