/*-------------------------------------------------------------------------
 *
 * write.c
 *	  Datums to fields for a remote column.
 *
 * Values that a column cannot hold are refused here.  Strict mode is not enough:
 * TiDB changes some without a word, and in an UPDATE it seldom names the column.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#define MIN_YEAR 1901
#define MAX_YEAR 2155

static void
set_max_length(ColumnEncoder *encoder, const char *collation)
{
	const char *name = encoder->declaration;
	bool		is_text = encoder->field.type == REMOTE_TEXT;

	if (!is_text && encoder->field.type != REMOTE_BINARY)
		return;

	if (!strstr(name, "text") && !strstr(name, "blob"))
	{
		encoder->max_length = encoder->field.size;
		encoder->counts_characters = is_text;
	}
	else if (!is_text || strncmp(collation, "utf8", strlen("utf8")) == 0)
		encoder->max_length = strstr(name, "tiny") ? 0xFF : strstr(name, "medium") ? 0xFFFFFF :
			strstr(name, "long") ? 0 : 0xFFFF;
}

void
encoder_init(ColumnEncoder *encoder, const char *table_name, Form_pg_attribute attribute,
			 const RemoteField *field, const char *declaration, const char *collation)
{
	Oid			output;
	bool		is_varlena;

	*encoder = (ColumnEncoder) {table_name, NameStr(attribute->attname), *field, declaration,
	getBaseType(attribute->atttypid)};
	if (field->type == REMOTE_BIT)
		encoder->field.scale = 0;
	set_max_length(encoder, collation);
	getTypeOutputInfo(encoder->type, &output, &is_varlena);
	fmgr_info(output, &encoder->output);
}

[[noreturn]] static void
refuse(ColumnEncoder *encoder, Datum value, int sqlerrcode, const char *cause)
{
	char	   *text = OutputFunctionCall(&encoder->output, value);

	ereport(ERROR,
			errcode(sqlerrcode),
			errmsg("value \"%s\" for column \"%s\" of foreign table \"%s\" does not fit remote type %s",
				   shown_value(remote_from_local(text), strlen(remote_from_local(text))),
				   encoder->column_name, encoder->table_name,
				   shown_value(encoder->declaration, strlen(encoder->declaration))),
			errdetail_internal("%s", cause),
			errhint("Change the value, or the type of the remote column."));
}

static void
refuse_misfit(ColumnEncoder *encoder, Datum value, Misfit misfit)
{
	if (misfit.cause)
		refuse(encoder, value, misfit.sqlerrcode, misfit.cause);
}

static char *
output_text(ColumnEncoder *encoder, Datum value)
{
	return remote_from_local(OutputFunctionCall(&encoder->output, value));
}

/* Text that any session reads back as the same value */
static char *
portable_text(ColumnEncoder *encoder, Datum value)
{
	static const char *const settings[][2] = {
		{"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "1"},
	};
	int			level;
	char	   *text;

	if (DateStyle == USE_ISO_DATES && IntervalStyle == INTSTYLE_POSTGRES && extra_float_digits > 0)
		return output_text(encoder, value);

	level = NewGUCNestLevel();
	for (size_t i = 0; i < lengthof(settings); i++)
		(void) set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, 0, false);
	text = output_text(encoder, value);
	AtEOXact_GUC(true, level);
	return text;
}

static void
name_column(void *arg)
{
	ColumnEncoder *encoder = arg;

	errcontext("column \"%s\" of foreign table \"%s\"", encoder->column_name, encoder->table_name);
}

/* Raise the error, if any, that a type's input function has for the text. */
static void
check_input(ColumnEncoder *encoder, PGFunction input, const char *text)
{
	ErrorContextCallback context = {error_context_stack, name_column, encoder};

	error_context_stack = &context;
	DirectFunctionCall3(input, CStringGetDatum(remote_to_local(text)), InvalidOid, Int32GetDatum(-1));
	error_context_stack = context.previous;
}

/* The value as decimal text, with all of a float's digits */
static char *
number_text(ColumnEncoder *encoder, Datum value)
{
	char	   *text;

	switch (encoder->type)
	{
		case BOOLOID:
			return DatumGetBool(value) ? "1" : "0";
		case FLOAT4OID:
			text = encoder->field.type == REMOTE_FLOAT || encoder->field.type == REMOTE_DOUBLE ?
				double_to_shortest_decimal(DatumGetFloat4(value)) :
				float_to_shortest_decimal(DatumGetFloat4(value));
			break;
		case FLOAT8OID:
			text = double_to_shortest_decimal(DatumGetFloat8(value));
			break;
		default:
			text = output_text(encoder, value);
			text += strspn(text, " ");
			text[bpchartruelen(text, strlen(text))] = '\0';
			break;
	}
	if (!is_decimal_text(text))
		refuse(encoder, value,
			   encoder->type == FLOAT4OID || encoder->type == FLOAT8OID || encoder->type == NUMERICOID ?
			   ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE : ERRCODE_INVALID_TEXT_REPRESENTATION,
			   "The remote type holds only finite numbers.");
	return text;
}

/* Rounding is done here, since the server would warn of it as of real loss.  Text is put in plain form. */
static char *
exact_text(ColumnEncoder *encoder, Datum value)
{
	char	   *text = number_text(encoder, value);
	char	   *point = strchr(text, '.');
	bool		is_number = encoder->type == NUMERICOID || is_integer_type(encoder->type);

	if (!is_number || strpbrk(text, "eE") || (point && strlen(point + 1) > (size_t) encoder->field.scale))
		text = DatumGetCString(DirectFunctionCall1(numeric_out,
												   DirectFunctionCall2(numeric_round, parse_numeric(text),
																	   Int32GetDatum(encoder->field.scale))));
	return text;
}

static bool
integer_fits(const RemoteField *field, int64 number)
{
	int			bits = field->size * BITS_PER_BYTE;

	if (field->is_unsigned)
		return number >= 0 && (bits == 64 || number >> bits == 0);
	return bits == 64 || (number >= -(INT64CONST(1) << (bits - 1)) && number < INT64CONST(1) << (bits - 1));
}

/* The text must have been rounded. */
static bool
exact_fits(const RemoteField *field, const char *text)
{
	int64		number;

	if (field->is_unsigned && text[0] == '-' && strpbrk(text, "123456789"))
		return false;
	if (field->type == REMOTE_DECIMAL)
		return (int) strspn(text + strspn(text, "-0"), DIGITS) <= field->size - field->scale;

	errno = 0;
	if (field->is_unsigned && field->size == sizeof(uint64))
	{
		(void) strtou64(text, NULL, 10);
		return errno == 0;
	}
	number = strtoi64(text, NULL, 10);
	return errno == 0 && integer_fits(field, number);
}

static void
append_exact(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	Oid			type = encoder->type;
	bool		fits;

	if (encoder->field.type == REMOTE_INTEGER && is_integer_type(type))
	{
		int64		number = type == INT8OID ? DatumGetInt64(value) :
			type == INT4OID ? DatumGetInt32(value) : DatumGetInt16(value);

		fits = integer_fits(&encoder->field, number);
		enlargeStringInfo(out, MAXINT8LEN + 1);
		out->len += pg_lltoa(number, out->data + out->len);
	}
	else
	{
		char	   *text = exact_text(encoder, value);

		fits = exact_fits(&encoder->field, text);
		appendStringInfoString(out, text);
	}
	if (!fits)
		refuse(encoder, value, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "It is out of range.");
}

/* Of a type such as FLOAT(5,2), once the server has rounded the value */
static bool
exceeds_digits(const ColumnEncoder *encoder, double real)
{
	const RemoteField *field = &encoder->field;

	return strchr(encoder->declaration, ',') && rint(fabs(real) * pow(10, field->scale)) >= pow(10, field->size);
}

static void
append_real(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	const RemoteField *field = &encoder->field;
	char	   *text = number_text(encoder, value);
	double		real = strtod(text, NULL);
	double		stored = field->type == REMOTE_FLOAT ? (float) real : real;
	bool		is_zero = strcspn(text, "123456789") >= strcspn(text, "eE");

	if (isinf(stored) || (stored == 0 && !is_zero) || (field->is_unsigned && real < 0) || exceeds_digits(encoder, real))
		refuse(encoder, value, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "It is out of range.");

	/* The largest float's shortest digits lie just beyond it. */
	appendStringInfoString(out, double_to_shortest_decimal(fabs(stored) == FLT_MAX ? stored : real));
}

static void
append_year(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	long		year = strtol(exact_text(encoder, value), NULL, 10);

	if (year != 0 && (year < MIN_YEAR || year > MAX_YEAR))
		refuse(encoder, value, ERRCODE_DATETIME_FIELD_OVERFLOW,
			   "A YEAR is 0, or from 1901 to 2155.");
	appendStringInfo(out, "%04ld", year);
}

static void
append_bits(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	Oid			type = encoder->type;
	uint64		bits = 0;
	bool		fits;

	if (type == BYTEAOID)
	{
		bytea	   *bytes = DatumGetByteaPP(value);

		fits = VARSIZE_ANY_EXHDR(bytes) <= sizeof(bits);
		for (Size i = 0; fits && i < VARSIZE_ANY_EXHDR(bytes); i++)
			bits = bits << 8 | (uint8) VARDATA_ANY(bytes)[i];
	}
	else
	{
		bool		is_number = type == BOOLOID || is_integer_type(type) || type == NUMERICOID;
		char	   *text = is_number ? exact_text(encoder, value) : output_text(encoder, value);

		errno = 0;
		bits = strtou64(text, NULL, is_number ? 10 : 2);
		fits = errno == 0 && text[0] && text[strspn(text, is_number ? DIGITS : "01")] == '\0';
	}
	if (!fits || (encoder->field.size < 64 && bits >> encoder->field.size != 0))
		refuse(encoder, value, ERRCODE_STRING_DATA_RIGHT_TRUNCATION, "It has too many bits, or is no string of bits.");
	appendStringInfo(out, UINT64_FORMAT, bits);
}

static bool
is_temporal_type(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID ||
		type == TIMEOID || type == INTERVALOID;
}

/* ISO, and UTC, whatever the settings are */
static const char *
temporal_text(ColumnEncoder *encoder, Datum value)
{
	RemoteParam *param = encode_value(value, encoder->type);

	if (!param)
		refuse(encoder, value, ERRCODE_DATETIME_FIELD_OVERFLOW,
			   encoder->type == INTERVALOID ?
			   "A TIME has no months, and is less than 839 hours." :
			   "Dates are from the years 1 to 9999.");
	return param->data;
}

/* TiDB would round too, but MariaDB would cut, and a key must be known as stored. */
static Datum
rounded_time(const ColumnEncoder *encoder, Datum value)
{
	int64		unit = 1;
	int64		usecs;
	Interval   *interval;

	if (encoder->type == DATEOID || encoder->field.type == REMOTE_DATE)
		return value;
	for (int digits = encoder->field.scale; digits < MAX_TIMESTAMP_PRECISION; digits++)
		unit *= 10;

	if (encoder->type != INTERVALOID)
	{
		if (TIMESTAMP_NOT_FINITE(DatumGetInt64(value)))
			return value;
		usecs = DatumGetInt64(value) + unit / 2;
		return Int64GetDatum(usecs - (usecs % unit + unit) % unit);
	}

	interval = memcpy(palloc(sizeof(Interval)), DatumGetIntervalP(value), sizeof(Interval));
	if (interval->time > PG_INT64_MIN / 2 && interval->time < PG_INT64_MAX / 2)
		interval->time = (interval->time + (interval->time < 0 ? -unit : unit) / 2) / unit * unit;
	return IntervalPGetDatum(interval);
}

static void
check_moment(ColumnEncoder *encoder, Datum value, const char *text)
{
	bool		is_text = !is_temporal_type(encoder->type);

	/* Only text can stand for a zero date, and PostgreSQL cannot judge one. */
	if (is_text && (strncmp(text, "0000", 4) == 0 || memmem(text, strnlen(text, 10), "-00", 3)))
		return;
	if (is_text)
		check_input(encoder, timestamp_in, text);
	if (encoder->field.type == REMOTE_TIMESTAMP &&
		(strcmp(text, "1970-01-01 00:00:01") < 0 ||
		 strcmp(text, encoder->ends_in_2038 ? "2038-01-19 03:14:08" : "2106-02-07 06:28:16") >= 0))
		refuse(encoder, value, ERRCODE_DATETIME_FIELD_OVERFLOW, "It is out of range.");
}

static void
append_temporal(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	const char *text = is_temporal_type(encoder->type) ?
		temporal_text(encoder, rounded_time(encoder, value)) : portable_text(encoder, value);
	const char *clock = text + strspn(text, DIGITS "-");
	bool		has_date = strspn(text, DIGITS) == 4 && text[4] == '-';

	if (has_date != (encoder->field.type != REMOTE_TIME))
		refuse(encoder, value, ERRCODE_INVALID_DATETIME_FORMAT,
			   has_date ? "The date would be lost." : "It does not start with a date such as 2024-01-31.");
	if (encoder->field.type == REMOTE_DATE && strpbrk(clock, "123456789"))
		refuse(encoder, value, ERRCODE_DATETIME_FIELD_OVERFLOW, "The time of day would be lost.");
	if (has_date)
		check_moment(encoder, value, text);
	append_text_field(out, text, encoder->field.type == REMOTE_DATE ? clock - text : strlen(text));
}

/* Is the text one of the quoted labels in a declaration such as enum('a','it''s')? */
static bool
has_label(const char *declaration, const char *text, int length)
{
	const char *next = strchr(declaration, '(');

	while (next && next[0] != '\0' && next[1] == '\'')
	{
		int			matched = 0;

		for (next += 2; *next; next++)
		{
			/* A quote ends the label, unless it is doubled. */
			if (*next == '\'')
			{
				next++;
				if (*next != '\'')
					break;
			}
			matched = matched >= 0 && matched < length && text[matched] == *next ? matched + 1 : -1;
		}
		if (matched == length)
			return true;
	}
	return false;
}

/* Servers differ in how a declaration shows these characters. */
static bool
is_hard_to_show(const char *text, int length)
{
	for (int i = 0; i < length; i++)
		if (strchr("\\\n\r", text[i]) || (uint8) text[i] >= 0xF0)
			return true;
	return false;
}

/* The server would take a number for a label's position, and match by collation. */
static void
check_labels(ColumnEncoder *encoder, Datum value, const char *text)
{
	if (encoder->field.type == REMOTE_SET && *text == '\0')
		return;
	do
	{
		int			length = encoder->field.type == REMOTE_SET ? strcspn(text, ",") : strlen(text);

		if (!has_label(encoder->declaration, text, length) && !is_hard_to_show(text, length))
		{
			encoder->declaration = encoder->redeclare(encoder->table, encoder->remote_name);
			if (!has_label(encoder->declaration, text, length))
				refuse(encoder, value, ERRCODE_INVALID_TEXT_REPRESENTATION,
					   "It is not spelt as one of the labels.");
		}
		text += length;
	} while (*text++ == ',');
}

static void
check_length(ColumnEncoder *encoder, Datum value, const RemoteParam *string)
{
	Size		length = string->length;

	if (encoder->max_length == 0 || length <= encoder->max_length)
		return;
	for (int i = 0; encoder->counts_characters && i < string->length; i++)
		length -= (string->data[i] & 0xC0) == 0x80;
	if (length > encoder->max_length)
		refuse(encoder, value, ERRCODE_STRING_DATA_RIGHT_TRUNCATION, "It is too long.");
}

/* The value's bytes, for a column of text or of bytes */
static RemoteParam
string_of(ColumnEncoder *encoder, Datum value)
{
	Oid			type = encoder->type;
	const char *text;

	if (type == BYTEAOID || (type == UUIDOID && encoder->field.type == REMOTE_BINARY))
		return *encode_value(value, type);
	if ((type == TEXTOID || type == VARCHAROID) && GetDatabaseEncoding() == PG_UTF8)
	{
		struct varlena *stored = PG_DETOAST_DATUM_PACKED(value);

		return (RemoteParam) {.data = VARDATA_ANY(stored),.length = VARSIZE_ANY_EXHDR(stored)};
	}

	if (type == TIMESTAMPTZOID)
		text = psprintf("%s+00", temporal_text(encoder, value));
	else if (type == DATEOID || type == TIMESTAMPOID)
		text = temporal_text(encoder, value);
	else
		text = portable_text(encoder, value);
	return (RemoteParam) {.data = text,.length = strlen(text)};
}

static void
append_string(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	RemoteParam string = string_of(encoder, value);
	RemoteType	remote = encoder->field.type;

	if (remote == REMOTE_BINARY)
	{
		check_length(encoder, value, &string);
		append_bytes_field(out, string.data, string.length);
		return;
	}

	if (encoder->type == BYTEAOID &&
		pg_encoding_verifymbstr(PG_UTF8, string.data, string.length) != string.length)
		refuse(encoder, value, ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "It is not UTF-8 text.");
	if (encoder->type == BPCHAROID)
		string.length = bpchartruelen(unconstify(char *, string.data), string.length);
	check_length(encoder, value, &string);

	if (remote == REMOTE_JSON && encoder->type != JSONOID && encoder->type != JSONBOID)
		check_input(encoder, json_in, pnstrdup(string.data, string.length));
	if (remote == REMOTE_JSON)
		refuse_misfit(encoder, value, json_misfit(pnstrdup(string.data, string.length)));
	else if (remote == REMOTE_ENUM || remote == REMOTE_SET)
		check_labels(encoder, value, pnstrdup(string.data, string.length));

	if (remote == REMOTE_VECTOR)
		refuse_misfit(encoder, value, append_vector(out, pnstrdup(string.data, string.length), encoder->field.size));
	else
		append_text_field(out, string.data, string.length);
}

/* The value must not be NULL.  No tab is added. */
void
append_value_field(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	switch (encoder->field.type)
	{
		case REMOTE_INTEGER:
		case REMOTE_DECIMAL:
			append_exact(out, encoder, value);
			break;
		case REMOTE_FLOAT:
		case REMOTE_DOUBLE:
			append_real(out, encoder, value);
			break;
		case REMOTE_YEAR:
			append_year(out, encoder, value);
			break;
		case REMOTE_BIT:
			append_bits(out, encoder, value);
			break;
		case REMOTE_DATE:
		case REMOTE_DATETIME:
		case REMOTE_TIMESTAMP:
		case REMOTE_TIME:
			append_temporal(out, encoder, value);
			break;
		default:
			append_string(out, encoder, value);
			break;
	}
}

char *
value_as_literal(ColumnEncoder *encoder, Datum value)
{
	StringInfoData field;
	const char *position;

	initStringInfo(&field);
	append_value_field(&field, encoder, value);
	position = field.data;
	return field_as_literal(&position, &encoder->field);
}
