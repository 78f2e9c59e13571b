/*-------------------------------------------------------------------------
 *
 * encode.c
 *	  Datums to remote values.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "types.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/numeric.h"
#include "utils/uuid.h"

#define MAX_YEAR 9999
#define MAX_TIME_USECS (839 * USECS_PER_HOUR - USECS_PER_SEC)

RemoteParam *
text_param(RemoteType type, const char *data, int length)
{
	RemoteParam *param = palloc0(sizeof(RemoteParam));

	param->type = type;
	param->data = data;
	param->length = length;
	return param;
}

static RemoteParam *
cstring_param(RemoteType type, const char *text)
{
	return text_param(type, text, strlen(text));
}

static RemoteParam *
integer_param(int64 value)
{
	RemoteParam *param = text_param(REMOTE_INTEGER, NULL, 0);

	param->integer = value;
	return param;
}

static RemoteParam *
encode_real(double value)
{
	RemoteParam *param = text_param(REMOTE_DOUBLE, NULL, 0);

	param->real = value;
	return isfinite(value) ? param : NULL;
}

static RemoteParam *
encode_numeric(Numeric value)
{
	char	   *text;
	int			whole;
	int			scale;

	if (numeric_is_nan(value) || numeric_is_inf(value))
		return NULL;

	text = numeric_normalize(value);
	whole = strcspn(text, ".");
	scale = text[whole] ? strlen(text + whole + 1) : 0;
	whole -= text[0] == '-';
	if (scale == 0 && whole < 19)
		return integer_param(strtoi64(text, NULL, 10));
	if (scale > MAX_DECIMAL_SCALE || whole + scale > MAX_DECIMAL_DIGITS)
		return NULL;
	return cstring_param(REMOTE_DECIMAL, text);
}

static RemoteParam *
encode_timestamp(Timestamp value, bool with_time)
{
	struct pg_tm tm;
	fsec_t		usecs;
	char	   *text = palloc(MAXDATELEN + 1);

	if (TIMESTAMP_NOT_FINITE(value) ||
		timestamp2tm(value, NULL, &tm, &usecs, NULL, NULL) != 0 ||
		tm.tm_year < 1 || tm.tm_year > MAX_YEAR)
		return NULL;

	if (with_time)
		EncodeDateTime(&tm, usecs, false, 0, NULL, USE_ISO_DATES, text);
	else
		EncodeDateOnly(&tm, USE_ISO_DATES, text);
	return cstring_param(REMOTE_TEXT, text);
}

static RemoteParam *
encode_date(DateADT value)
{
	int			overflow;
	Timestamp	midnight = date2timestamp_opt_overflow(value, &overflow);

	return overflow ? NULL : encode_timestamp(midnight, false);
}

static RemoteParam *
encode_duration(int64 usecs)
{
	int64		size = usecs < 0 ? -usecs : usecs;

	if (usecs < -MAX_TIME_USECS || usecs > MAX_TIME_USECS)
		return NULL;
	return cstring_param(REMOTE_TEXT,
						 psprintf("%s%02d:%02d:%02d.%06d", usecs < 0 ? "-" : "",
								  (int) (size / USECS_PER_HOUR),
								  (int) (size / USECS_PER_MINUTE % MINS_PER_HOUR),
								  (int) (size / USECS_PER_SEC % SECS_PER_MINUTE),
								  (int) (size % USECS_PER_SEC)));
}

static RemoteParam *
encode_interval(const Interval *value)
{
	/* The bounds only keep the sum from overflowing. */
	if (value->month != 0 || value->day < -PG_INT16_MAX || value->day > PG_INT16_MAX ||
		value->time < PG_INT64_MIN / 2 || value->time > PG_INT64_MAX / 2)
		return NULL;
	return encode_duration(value->day * USECS_PER_DAY + value->time);
}

static RemoteParam *
encode_text(const char *text)
{
	/* Such a database can hold bytes that are no text at all. */
	if (GetDatabaseEncoding() == PG_SQL_ASCII &&
		!pg_verify_mbstr(PG_UTF8, text, strlen(text), true))
		return NULL;
	return cstring_param(REMOTE_TEXT, remote_from_local(text));
}

/*
 * The same value as TiDB takes it, or NULL if TiDB has none such.  Dates and
 * times become text, in UTC.
 */
RemoteParam *
encode_value(Datum value, Oid type)
{
	bytea	   *bytes;

	switch (type)
	{
		case BOOLOID:
			return integer_param(DatumGetBool(value));
		case INT2OID:
			return integer_param(DatumGetInt16(value));
		case INT4OID:
			return integer_param(DatumGetInt32(value));
		case INT8OID:
			return integer_param(DatumGetInt64(value));
		case NUMERICOID:
			return encode_numeric(DatumGetNumeric(value));
		case FLOAT4OID:
			return encode_real(DatumGetFloat4(value));
		case FLOAT8OID:
			return encode_real(DatumGetFloat8(value));
		case DATEOID:
			return encode_date(DatumGetDateADT(value));
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return encode_timestamp(DatumGetTimestamp(value), true);
		case TIMEOID:
			return encode_duration(DatumGetTimeADT(value));
		case INTERVALOID:
			return encode_interval(DatumGetIntervalP(value));
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			return encode_text(TextDatumGetCString(value));
		case NAMEOID:
			return encode_text(NameStr(*DatumGetName(value)));
		case BYTEAOID:
			bytes = DatumGetByteaPP(value);
			return text_param(REMOTE_BINARY, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
		case UUIDOID:
			return text_param(REMOTE_BINARY, (char *) DatumGetUUIDP(value)->data, UUID_LEN);
		default:
			return NULL;
	}
}

char *
param_as_literal(const RemoteParam *param)
{
	char	   *digits;

	switch (param->type)
	{
		case REMOTE_INTEGER:
			return psprintf(INT64_FORMAT, param->integer);
		case REMOTE_DOUBLE:
			/* Without an exponent it would be a decimal. */
			digits = double_to_shortest_decimal(param->real);
			return strchr(digits, 'e') ? digits : psprintf("%se0", digits);
		case REMOTE_DECIMAL:
			return pnstrdup(param->data, param->length);
		case REMOTE_BINARY:
			return remote_quote_bytes(param->data, param->length);
		default:
			return remote_quote_text(param->data, param->length);
	}
}
