/*-------------------------------------------------------------------------
 *
 * write.c
 *	  Datums to fields for a remote column.
 *
 * Strict mode has the server refuse most values that a column cannot hold.  Those
 * that it would change without a word, or cannot be told of, are refused here.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#define DIGITS "0123456789"

#define MIN_YEAR 1901
#define MAX_YEAR 2155

void
encoder_init(ColumnEncoder *encoder, const char *table_name, Form_pg_attribute attribute,
			 const RemoteField *field, const char *declaration)
{
	Oid			output;
	bool		is_varlena;

	*encoder = (ColumnEncoder) {table_name, NameStr(attribute->attname), *field, declaration,
	getBaseType(attribute->atttypid)};
	if (field->type == REMOTE_BIT)
		encoder->field.scale = 0;
	getTypeOutputInfo(encoder->type, &output, &is_varlena);
	fmgr_info(output, &encoder->output);
}

pg_noreturn static void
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

static char *
output_text(ColumnEncoder *encoder, Datum value)
{
	return remote_from_local(OutputFunctionCall(&encoder->output, value));
}

static Datum
parse_numeric(const char *text)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), InvalidOid, Int32GetDatum(-1));
}

/* Is it a plain decimal number, perhaps with an exponent that numeric can take? */
static bool
is_decimal_text(const char *text)
{
	size_t		whole;
	size_t		fraction = 0;

	text += *text == '-' || *text == '+';
	whole = strspn(text, DIGITS);
	text += whole;
	if (*text == '.')
	{
		fraction = strspn(text + 1, DIGITS);
		text += 1 + fraction;
	}
	if (*text == 'e' || *text == 'E')
	{
		size_t		exponent;

		text += 1 + (text[1] == '-' || text[1] == '+');
		exponent = strspn(text, DIGITS);
		if (exponent == 0 || exponent > 3)
			return false;
		text += exponent;
	}
	return whole + fraction > 0 && *text == '\0';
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

/* Rounding is done here, since the server would warn of it as of real loss. */
static char *
exact_text(ColumnEncoder *encoder, Datum value)
{
	char	   *text = number_text(encoder, value);
	char	   *point = strchr(text, '.');

	if (strpbrk(text, "+eE") || (point && strlen(point + 1) > (size_t) encoder->field.scale))
		text = DatumGetCString(DirectFunctionCall1(numeric_out,
												   DirectFunctionCall2(numeric_round, parse_numeric(text),
																	   Int32GetDatum(encoder->field.scale))));
	if (strspn(text + strspn(text, "-0"), DIGITS) > MAX_DECIMAL_DIGITS)
		refuse(encoder, value, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "It is out of range.");
	return text;
}

static void
append_exact(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	Oid			type = encoder->type;

	if (type == INT2OID || type == INT4OID || type == INT8OID)
	{
		enlargeStringInfo(out, MAXINT8LEN + 1);
		out->len += pg_lltoa(type == INT8OID ? DatumGetInt64(value) :
							 type == INT4OID ? DatumGetInt32(value) : DatumGetInt16(value),
							 out->data + out->len);
	}
	else
		appendStringInfoString(out, exact_text(encoder, value));
}

static void
append_real(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	double		real = strtod(number_text(encoder, value), NULL);

	if (!isfinite(real))
		refuse(encoder, value, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "It is out of range.");
	appendStringInfoString(out, double_to_shortest_decimal(real));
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
		bool		is_number = type == BOOLOID || type == INT2OID || type == INT4OID ||
			type == INT8OID || type == NUMERICOID;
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

static void
append_temporal(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	const char *text = is_temporal_type(encoder->type) ? temporal_text(encoder, value) :
		output_text(encoder, value);
	const char *clock = text + strspn(text, DIGITS "-");
	bool		has_date = strspn(text, DIGITS) == 4 && text[4] == '-';

	if (has_date != (encoder->field.type != REMOTE_TIME))
		refuse(encoder, value, ERRCODE_INVALID_DATETIME_FORMAT,
			   has_date ? "The date would be lost." : "It does not start with a date such as 2024-01-31.");
	if (encoder->field.type == REMOTE_DATE && strpbrk(clock, "123456789"))
		refuse(encoder, value, ERRCODE_DATETIME_FIELD_OVERFLOW, "The time of day would be lost.");
	append_text_field(out, text, encoder->field.type == REMOTE_DATE ? clock - text : strlen(text));
}

/* TiDB keeps a number as a 64-bit integer, or else as a double. */
static bool
json_number_survives(const char *text)
{
	char	   *end;
	double		real;

	errno = 0;
	if (text[0] == '-')
		(void) strtoi64(text, &end, 10);
	else
		(void) strtou64(text, &end, 10);
	if (errno == 0 && *end == '\0')
		return true;
	if (!is_decimal_text(text))
		return false;

	real = strtod(text, NULL);
	return isfinite(real) &&
		DatumGetBool(DirectFunctionCall2(numeric_eq, parse_numeric(text),
										 parse_numeric(double_to_shortest_decimal(real))));
}

static void
check_json_numbers(ColumnEncoder *encoder, Datum value, const char *json)
{
	bool		in_string = false;

	for (; *json; json++)
	{
		if (in_string && *json == '\\' && json[1])
			json++;
		else if (*json == '"')
			in_string = !in_string;
		else if (!in_string && strchr("-" DIGITS, *json))
		{
			size_t		length = strspn(json, DIGITS "-+.eE");

			if (!json_number_survives(pnstrdup(json, length)))
				refuse(encoder, value, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
					   "A number in it has more digits than the server would keep.");
			json += length - 1;
		}
	}
}

/* The server would take a number for a label's position, and may ignore case. */
static void
check_labels(ColumnEncoder *encoder, Datum value, const char *text)
{
	do
	{
		int			length = encoder->field.type == REMOTE_SET ? strcspn(text, ",") : strlen(text);
		char	   *label = psprintf("'%.*s'", length, text);

		if (length > 0 && !strstr(encoder->declaration, label) &&
			(strspn(text, DIGITS) >= (size_t) length || strcasestr(encoder->declaration, label)))
			refuse(encoder, value, ERRCODE_INVALID_TEXT_REPRESENTATION,
				   "It is not spelt as one of the labels.");
		text += length;
	} while (*text++ == ',');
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
		text = output_text(encoder, value);
	return (RemoteParam) {.data = text,.length = strlen(text)};
}

static void
append_string(StringInfo out, ColumnEncoder *encoder, Datum value)
{
	RemoteParam string = string_of(encoder, value);
	RemoteType	remote = encoder->field.type;

	if (remote == REMOTE_BINARY)
	{
		append_bytes_field(out, string.data, string.length);
		return;
	}

	if (encoder->type == BYTEAOID &&
		pg_encoding_verifymbstr(PG_UTF8, string.data, string.length) != string.length)
		refuse(encoder, value, ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "It is not UTF-8 text.");
	if (encoder->type == BPCHAROID)
		string.length = bpchartruelen(unconstify(char *, string.data), string.length);

	if (remote == REMOTE_JSON)
		check_json_numbers(encoder, value, pnstrdup(string.data, string.length));
	else if (remote == REMOTE_ENUM || remote == REMOTE_SET)
		check_labels(encoder, value, pnstrdup(string.data, string.length));
	else if (remote == REMOTE_VECTOR && string.length >= 2 && string.data[0] == '{')
		string.data = psprintf("[%.*s]", string.length - 2, string.data + 1);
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
