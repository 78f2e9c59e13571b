/*-------------------------------------------------------------------------
 *
 * convert.c
 *	  Any remote value to any local type, by way of its text.
 *
 * Input functions drop some things in silence, such as the time of day in a date
 * or the spaces that overflow a varchar.  Those cases are errors here.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

/* The most of a value that a message shows */
#define MAX_SHOWN_BYTES 60

#define TYPE_HINT "Declare the column as a type that holds all its values, such as %s."
#define ZERO_DATE_HINT \
	"Set the option \"zero_dates\" to 'null' on the table or its server, or declare the column as text."

static bool
is_string_type(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID ||
		type == NAMEOID;
}

/* A value that may be long or hold any bytes, made fit for a message */
char *
shown_value(const char *data, Size length)
{
	StringInfoData shown;
	Size		i = 0;

	initStringInfo(&shown);
	while (i < length && i < MAX_SHOWN_BYTES)
	{
		int			size = pg_encoding_verifymbchar(PG_UTF8, data + i, length - i);

		if (size > 0 && (size == 1 || GetDatabaseEncoding() == PG_UTF8))
			appendBinaryStringInfo(&shown, data + i, size);
		else
			appendStringInfo(&shown, "\\x%02x", (uint8) data[i]);
		i += size > 0 && GetDatabaseEncoding() == PG_UTF8 ? size : 1;
	}
	if (i < length)
		appendStringInfoString(&shown, "...");
	return shown.data;
}

[[noreturn]] static void
raise_misfit(const RowDecoder *decoder, const ColumnDecoder *column,
			 const StringInfoData *text, int sqlerrcode, const char *cause,
			 const char *hint)
{
	Form_pg_attribute attribute = column->attribute;

	if (!hint)
		hint = psprintf(TYPE_HINT,
						sqlerrcode == ERRCODE_CHARACTER_NOT_IN_REPERTOIRE ||
						sqlerrcode == ERRCODE_UNTRANSLATABLE_CHARACTER ?
						"bytea" : "text");
	ereport(ERROR,
			errcode(sqlerrcode),
			errmsg("value %s in column \"%s\" of foreign table \"%s\" does not fit type %s",
				   text ? psprintf("\"%s\"", shown_value(text->data, text->len)) : "NULL",
				   NameStr(attribute->attname),
				   decoder->target.table_name ? decoder->target.table_name :
				   (char *) list_nth(decoder->target.table_names, column->index),
				   format_type_with_typemod(attribute->atttypid, attribute->atttypmod)),
			errdetail_internal("%s", cause),
			errhint("%s", hint));
}

/* In PG_CATCH: take over the error if it is about the value, else rethrow it. */
static ErrorData *
catch_value_error(MemoryContext context)
{
	int			category = ERRCODE_TO_CATEGORY(geterrcode());
	ErrorData  *error;

	if (category != ERRCODE_DATA_EXCEPTION &&
		category != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		PG_RE_THROW();
	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();

	error->message = psprintf("%s.", error->message);
	error->message[0] = pg_ascii_toupper(error->message[0]);
	return error;
}

static void
append_clock(StringInfo text, int64 usecs, int scale)
{
	int64		seconds = usecs / USECS_PER_SEC;

	appendStringInfo(text, "%02d:%02d:%02d", (int) (seconds / SECS_PER_HOUR),
					 (int) (seconds / SECS_PER_MINUTE % MINS_PER_HOUR),
					 (int) (seconds % SECS_PER_MINUTE));
	if (scale < 0 || scale > MAX_TIMESTAMP_PRECISION)
		scale = MAX_TIMESTAMP_PRECISION;
	if (scale > 0)
	{
		appendStringInfo(text, ".%06d", (int) (usecs % USECS_PER_SEC));
		text->len -= MAX_TIMESTAMP_PRECISION - scale;
		text->data[text->len] = '\0';
	}
}

/* BIT comes as bytes, the most significant first. */
static void
append_bits(StringInfo text, const RemoteField *field, WireValue value, bool as_number)
{
	int			nbits = Min(field->size, 64);
	uint64		bits = 0;

	if (value.length > sizeof(bits))
		raise_malformed_row();
	for (Size i = 0; i < value.length; i++)
		bits = bits << 8 | value.data[i];

	if (as_number)
	{
		appendStringInfo(text, UINT64_FORMAT, bits);
		return;
	}
	while (nbits < 64 && bits >> nbits != 0)
		nbits++;
	while (nbits-- > 0)
		appendStringInfoChar(text, bits >> nbits & 1 ? '1' : '0');
}

/* The value as the server would print it, except that floats keep all digits */
void
append_remote_text(StringInfo text, const RemoteField *field, WireValue value,
				   bool bits_as_number)
{
	char		real[DOUBLE_SHORTEST_DECIMAL_LEN];
	WireTime	time;

	switch (field->type)
	{
		case REMOTE_INTEGER:
		case REMOTE_YEAR:
			appendStringInfo(text, field->is_unsigned ? UINT64_FORMAT : INT64_FORMAT,
							 wire_integer(value, field->is_unsigned));
			break;
		case REMOTE_FLOAT:
			float_to_shortest_decimal_buf(wire_real(value), real);
			appendStringInfoString(text, real);
			break;
		case REMOTE_DOUBLE:
			double_to_shortest_decimal_buf(wire_real(value), real);
			appendStringInfoString(text, real);
			break;
		case REMOTE_DATE:
		case REMOTE_DATETIME:
		case REMOTE_TIMESTAMP:
			time = wire_datetime(value);
			appendStringInfo(text, "%04d-%02d-%02d", time.year, time.month, time.day);
			if (field->type == REMOTE_DATE)
				break;
			appendStringInfoChar(text, ' ');
			append_clock(text, time.usecs, field->scale);
			break;
		case REMOTE_TIME:
			time = wire_duration(value);
			appendStringInfoString(text, time.negative ? "-" : "");
			append_clock(text, time.usecs, field->scale);
			break;
		case REMOTE_BIT:
			append_bits(text, field, value, bits_as_number);
			break;
		default:
			appendBinaryStringInfo(text, (const char *) value.data, value.length);
			break;
	}
}

/* An interval whose fields stop short of seconds drops the rest of a time. */
static bool
interval_holds(int32 typmod, int64 usecs)
{
	int			fields = typmod < 0 ? INTERVAL_FULL_RANGE : INTERVAL_RANGE(typmod);

	if (fields & INTERVAL_MASK(SECOND))
		return true;
	if (fields & INTERVAL_MASK(MINUTE))
		return usecs % USECS_PER_MINUTE == 0;
	return fields & INTERVAL_MASK(HOUR) ? usecs % USECS_PER_HOUR == 0 : usecs == 0;
}

/* Refuse what the input function would accept by dropping a part of it. */
static void
check_nothing_lost(const ColumnDecoder *column, WireValue value, const char *input)
{
	Oid			type = column->type;
	bool		is_clock = type == TIMEOID || type == TIMETZOID;

	if (((type == VARCHAROID || type == BPCHAROID) && column->typmod >= 0 &&
		 pg_mbstrlen_with_len(input, type == BPCHAROID ?
							  bpchartruelen(unconstify(char *, input), strlen(input)) :
							  (int) strlen(input)) > column->typmod - VARHDRSZ) ||
		(type == NAMEOID && strlen(input) >= NAMEDATALEN) ||
		(type == CHAROID && strlen(input) > 1))
		ereport(ERROR,
				errcode(ERRCODE_STRING_DATA_RIGHT_TRUNCATION),
				errmsg("the value is too long"));

	if (remote_type_has_date(column->field.type) &&
		(is_clock || (type == DATEOID && wire_datetime(value).usecs != 0)))
		ereport(ERROR,
				errcode(ERRCODE_DATETIME_FIELD_OVERFLOW),
				is_clock ? errmsg("the date would be lost") :
				errmsg("the time of day would be lost"));

	if (column->field.type == REMOTE_TIME && type == INTERVALOID &&
		!interval_holds(column->typmod, wire_duration(value).usecs))
		ereport(ERROR,
				errcode(ERRCODE_INTERVAL_FIELD_OVERFLOW),
				errmsg("a part of the time would be lost"));
}

/* The value as the local type's input function must see it */
static char *
input_text(const ColumnDecoder *column, WireValue value, StringInfo text)
{
	RemoteType	remote = column->field.type;
	Oid			type = column->type;
	char	   *input;
	char	   *point;

	if (type == UUIDOID && remote == REMOTE_BINARY && value.length == UUID_LEN)
	{
		input = palloc0(2 * UUID_LEN + 1);
		hex_encode(text->data, UUID_LEN, input);
		return input;
	}

	input = pg_any_to_server(text->data, text->len, PG_UTF8);
	check_nothing_lost(column, value, input);

	if (remote == REMOTE_DECIMAL && (is_integer_type(type) || type == BOOLOID) &&
		(point = strchr(input, '.')) != NULL &&
		point[1 + strspn(point + 1, "0")] == '\0')
		return pnstrdup(input, point - input);

	/* Connections use UTC. */
	if (type == TIMESTAMPTZOID && remote_type_has_date(column->field.type))
		return psprintf("%s +00", input);
	if (type == TIMETZOID && remote == REMOTE_TIME)
		return psprintf("%s +00", input);

	/* A vector is written [1,2], and an array {1,2}. */
	if ((type == FLOAT4ARRAYOID || type == FLOAT8ARRAYOID) &&
		input[0] == '[' && input[strlen(input) - 1] == ']')
		return psprintf("{%.*s}", (int) strlen(input) - 2, input + 1);
	return input;
}

static Datum
call_input_function(RowDecoder *decoder, ColumnDecoder *column, char *input)
{
	if (!OidIsValid(column->input.fn_oid))
	{
		Oid			function;

		getTypeInputInfo(column->type, &function, &column->input_param);
		fmgr_info_cxt(function, &column->input, decoder->context);
	}
	return InputFunctionCall(&column->input, input, column->input_param,
							 column->typmod);
}

Datum
convert_value(RowDecoder *decoder, ColumnDecoder *column, WireValue value,
			  bool *isnull)
{
	MemoryContext context = CurrentMemoryContext;
	StringInfoData text;
	Datum		result = 0;

	initStringInfo(&text);
	append_remote_text(&text, &column->field, value,
					   is_integer_type(column->type) || column->type == NUMERICOID ||
					   column->type == FLOAT4OID || column->type == FLOAT8OID ||
					   column->type == BOOLOID);

	if (remote_type_has_date(column->field.type))
	{
		WireTime	time = wire_datetime(value);
		bool		is_zero = time.year == 0 || time.month == 0 || time.day == 0;

		*isnull = is_zero && decoder->target.null_zero_dates;
		if (*isnull)
			return 0;
		if (is_zero && !is_string_type(column->type) && column->type != BYTEAOID)
			raise_misfit(decoder, column, &text, ERRCODE_DATETIME_FIELD_OVERFLOW,
						 "PostgreSQL has no zero dates.", ZERO_DATE_HINT);
	}
	if (column->type == BYTEAOID)
		return PointerGetDatum(cstring_to_text_with_len(text.data, text.len));

	PG_TRY();
	{
		result = call_input_function(decoder, column,
									 input_text(column, value, &text));
	}
	PG_CATCH();
	{
		ErrorData  *error = catch_value_error(context);

		raise_misfit(decoder, column, &text, error->sqlerrcode, error->message, NULL);
	}
	PG_END_TRY();
	return result;
}

void
check_domain(RowDecoder *decoder, ColumnDecoder *column, Datum value, bool isnull)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		domain_check(value, isnull, column->attribute->atttypid,
					 &column->domain_cache, decoder->context);
	}
	PG_CATCH();
	{
		ErrorData  *error = catch_value_error(context);
		StringInfo	text = NULL;
		Oid			output;
		bool		is_varlena;

		if (!isnull)
		{
			getTypeOutputInfo(column->type, &output, &is_varlena);
			text = makeStringInfo();
			appendStringInfoString(text,
								   remote_from_local(OidOutputFunctionCall(output, value)));
		}
		raise_misfit(decoder, column, text, error->sqlerrcode, error->message, NULL);
	}
	PG_END_TRY();
}
