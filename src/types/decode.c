/*-------------------------------------------------------------------------
 *
 * decode.c
 *	  Rows of the binary protocol to Datums.
 *
 * The usual pairs of types are decoded here with no function call and no palloc.
 * Any other pair, and any value that is out of the ordinary, goes to convert.c,
 * which alone decides what is an error.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"

/* The first two bits of a row's NULL bitmap are unused. */
#define NULL_BITMAP_OFFSET 2

/* What a value can take in scratch beyond its bytes on the wire */
#define SCRATCH_PER_VALUE 48

static int
wire_width(const RemoteField *field)
{
	if (field->type == REMOTE_INTEGER || field->type == REMOTE_YEAR)
		return field->size;
	if (field->type == REMOTE_FLOAT)
		return sizeof(float);
	return field->type == REMOTE_DOUBLE ? sizeof(double) : 0;
}

static DecodeMethod
choose_method(ColumnDecoder *column)
{
	RemoteType	remote = column->field.type;
	bool		is_integer = remote == REMOTE_INTEGER || remote == REMOTE_YEAR;
	bool		has_date = remote_type_has_date(remote);
	bool		is_string = column->width == 0 && !has_date &&
		remote != REMOTE_TIME && remote != REMOTE_BIT;
	int32		typmod = column->typmod;

	column->limit = PG_INT32_MAX;
	switch (column->type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			if (column->type != INT4OID)
				column->limit = column->type == INT2OID ? PG_INT16_MAX : PG_INT64_MAX;
			return is_integer ? DECODE_INTEGER : DECODE_GENERAL;
		case NUMERICOID:
			if (column->field.scale < 0 ||
				(typmod >= 0 && numeric_typmod_scale(typmod) != column->field.scale))
				return DECODE_GENERAL;
			if (typmod >= 0)
				column->limit = numeric_typmod_digits(typmod) - column->field.scale;
			if (is_integer)
				return DECODE_INTEGER_NUMERIC;
			return remote == REMOTE_DECIMAL ? DECODE_NUMERIC : DECODE_GENERAL;
		case FLOAT4OID:
			return remote == REMOTE_FLOAT ? DECODE_FLOAT4 : DECODE_GENERAL;
		case FLOAT8OID:
			return remote == REMOTE_FLOAT || remote == REMOTE_DOUBLE ?
				DECODE_FLOAT8 : DECODE_GENERAL;
		case DATEOID:
			return has_date ? DECODE_DATE : DECODE_GENERAL;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return has_date && type_keeps_fraction(&column->field, column->type, typmod) ?
				DECODE_TIMESTAMP : DECODE_GENERAL;
		case INTERVALOID:
			return remote == REMOTE_TIME &&
				type_keeps_fraction(&column->field, column->type, typmod) ?
				DECODE_INTERVAL : DECODE_GENERAL;
		case TEXTOID:
		case VARCHAROID:
			if (typmod >= 0)
				column->limit = typmod - VARHDRSZ;
			return is_string ? DECODE_TEXT : DECODE_GENERAL;
		case BYTEAOID:
			return is_string || remote == REMOTE_BIT ? DECODE_BYTEA : DECODE_GENERAL;
		default:
			return DECODE_GENERAL;
	}
}

/* The decoder, and what it caches, live in the current memory context. */
RowDecoder *
decoder_create(const DecodeTarget *target, const RemoteField *fields, int nfields)
{
	RowDecoder *decoder = palloc0(sizeof(RowDecoder));

	decoder->context = CurrentMemoryContext;
	decoder->target = *target;
	decoder->nfields = nfields;
	decoder->fields = memcpy(palloc(nfields * sizeof(RemoteField)), fields,
							 nfields * sizeof(RemoteField));
	decoder->ncolumns = list_length(target->attnums);
	decoder->columns = palloc0(decoder->ncolumns * sizeof(ColumnDecoder));

	for (int i = 0; i < decoder->ncolumns; i++)
	{
		ColumnDecoder *column = &decoder->columns[i];

		column->index = list_nth_int(target->attnums, i) - 1;
		column->attribute = TupleDescAttr(target->desc, column->index);
		column->field = fields[i];
		column->width = wire_width(&fields[i]);
		column->typmod = column->attribute->atttypmod;
		column->type = getBaseTypeAndTypmod(column->attribute->atttypid,
											&column->typmod);
		column->method = choose_method(column);
		decoder->has_domains |= column->type != column->attribute->atttypid;
	}
	return decoder;
}

/* Can the decoder serve another result of the same query? */
bool
decoder_fits(const RowDecoder *decoder, const RemoteField *fields, int nfields)
{
	if (nfields != decoder->nfields)
		return false;
	for (int i = 0; i < nfields; i++)
	{
		const RemoteField *known = &decoder->fields[i];

		if (fields[i].type != known->type || fields[i].size != known->size ||
			fields[i].scale != known->scale ||
			fields[i].is_unsigned != known->is_unsigned)
			return false;
	}
	return true;
}

void
raise_malformed_row(void)
{
	ereport(ERROR,
			errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("remote server sent a malformed row"));
}

static inline bool
is_null_in(const uint8 *bitmap, unsigned int field)
{
	unsigned int bit = field + NULL_BITMAP_OFFSET;

	return bitmap[bit / 8] >> (bit % 8) & 1;
}

static pg_attribute_always_inline WireValue
take_value(const uint8 **position, const uint8 *end, int width)
{
	const uint8 *data = *position;
	Size		length = width;

	if (width == 0)
	{
		if (unlikely(data == end))
			raise_malformed_row();
		length = *data++;

		/* 252, 253 and 254 announce a length of 2, 3 and 8 bytes. */
		if (unlikely(length > 250))
		{
			int			bytes = length == 254 ? 8 : (int) length - 250;

			if (length == 251 || length == 255 || end - data < bytes)
				raise_malformed_row();
			length = wire_unsigned(data, bytes);
			data += bytes;
		}
	}
	if (unlikely(length > (Size) (end - data)))
		raise_malformed_row();
	*position = data + length;
	return (WireValue) {data, length};
}

/* Copy the bytes, and say whether all are ASCII other than NUL. */
static pg_attribute_always_inline bool
copy_plain_ascii(char *out, const uint8 *data, Size length)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64		seen = 0;
	uint64		word;

	/* Taking 1 from a zero byte sets its high bit. */
	if (length < sizeof(word))
	{
		for (Size i = 0; i < length; i++)
		{
			out[i] = data[i];
			seen |= data[i] | (uint8) (data[i] - 1);
		}
	}
	else
	{
		Size		last = length - sizeof(word);

		for (Size i = 0; i < last; i += sizeof(word))
		{
			memcpy(&word, data + i, sizeof(word));
			memcpy(out + i, &word, sizeof(word));
			seen |= word | (word - ones);
		}
		memcpy(&word, data + last, sizeof(word));
		memcpy(out + last, &word, sizeof(word));
		seen |= word | (word - ones);
	}
	return (seen & ones * 0x80) == 0;
}

static bool
is_valid_local_text(char *copy, Size length, int64 max_characters)
{
	int64		characters;

	if (GetDatabaseEncoding() != PG_UTF8)
		return false;
	characters = count_utf8_characters(copy, length);
	return characters >= 0 && characters <= max_characters;
}

/* Days since PostgreSQL's epoch.  Return false if there is no such day. */
static pg_attribute_always_inline bool
days_since_epoch(const WireTime *time, int *days)
{
	static const int16 days_before[MONTHS_PER_YEAR] =
	{306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275};
	constexpr int days_from_march_of_year_0 = 730425;
	unsigned int year;

	if (time->year == 0 || time->month == 0 || time->month > MONTHS_PER_YEAR ||
		time->day == 0 ||
		(time->day > 28 && time->day > day_tab[isleap(time->year)][time->month - 1]))
		return false;

	/* Years that start in March end with their leap day. */
	year = time->year - (time->month < 3);
	*days = (int) (year * 365 + year / 4 - year / 100 + year / 400) +
		days_before[time->month - 1] + time->day - 1 - days_from_march_of_year_0;
	return true;
}

/* Make the Datum, at *scratch if it needs room.  Return false to decline. */
static pg_attribute_always_inline bool
decode_value(const ColumnDecoder *column, WireValue value, char **scratch,
			 Datum *result)
{
	char	   *out = *scratch;
	char		digits[MAXINT8LEN + 1];
	Size		size = 0;
	int64		integer;
	WireTime	time;
	int			days;

	switch (column->method)
	{
		case DECODE_GENERAL:
			return false;
		case DECODE_INTEGER:
			integer = wire_integer(value, column->field.is_unsigned);
			*result = Int64GetDatum(integer);
			if (!FLOAT8PASSBYVAL && column->type != INT8OID)
				*result = Int32GetDatum(integer);
			return integer <= column->limit &&
				integer >= (column->field.is_unsigned ? 0 : -column->limit - 1);
		case DECODE_FLOAT4:
			*result = Float4GetDatum(wire_real(value));
			return true;
		case DECODE_FLOAT8:
			*result = Float8GetDatum(wire_real(value));
			return true;
		case DECODE_DATE:
			time = wire_datetime(value);
			if (time.usecs != 0 || !days_since_epoch(&time, &days))
				return false;
			*result = DateADTGetDatum(days);
			return true;
		case DECODE_TIMESTAMP:
			time = wire_datetime(value);
			if (!days_since_epoch(&time, &days))
				return false;
			*result = TimestampGetDatum(days * USECS_PER_DAY + time.usecs);
			return true;
		case DECODE_INTERVAL:
			time = wire_duration(value);
			*(Interval *) out = (Interval) {time.negative ? -time.usecs : time.usecs};
			size = sizeof(Interval);
			break;
		case DECODE_INTEGER_NUMERIC:
			integer = wire_integer(value, column->field.is_unsigned);
			value.data = (uint8 *) digits;
			value.length = column->field.is_unsigned ?
				pg_ulltoa_n(integer, digits) : pg_lltoa(integer, digits);
			size = build_numeric(out, value.data, value.length, column->limit, 0);
			break;
		case DECODE_NUMERIC:
			size = build_numeric(out, value.data, value.length, column->limit,
								 column->field.scale);
			break;
		case DECODE_TEXT:
			if (!(copy_plain_ascii(VARDATA(out), value.data, value.length) &&
				  (int64) value.length <= column->limit) &&
				!is_valid_local_text(VARDATA(out), value.length, column->limit))
				return false;
			size = VARHDRSZ + value.length;
			SET_VARSIZE(out, size);
			break;
		case DECODE_BYTEA:
			memcpy(VARDATA(out), value.data, value.length);
			size = VARHDRSZ + value.length;
			SET_VARSIZE(out, size);
			break;
	}
	*result = PointerGetDatum(out);
	*scratch += MAXALIGN(size);
	return size > 0;
}

static inline const uint8 *
first_value(const RowDecoder *decoder, const RemoteRow *row)
{
	Size		bitmap_size = (decoder->nfields + NULL_BITMAP_OFFSET + 7) / 8;

	if (unlikely((Size) (row->end - row->data) < bitmap_size))
		raise_malformed_row();
	return row->data + bitmap_size;
}

static void
enlarge_scratch(RowDecoder *decoder, Size size)
{
	size += Min(size, 8192);
	decoder->scratch = decoder->scratch ? repalloc(decoder->scratch, size) :
		MemoryContextAlloc(decoder->context, size);
	decoder->scratch_size = size;
}

/*
 * Fill in the target's columns.  The values last until the next call, or until
 * the current memory context is reset.
 */
void
decode_row(RowDecoder *decoder, const RemoteRow *row, Datum *values, bool *nulls)
{
	const uint8 *bitmap = row->data;
	const uint8 *end = row->end;
	const uint8 *position = first_value(decoder, row);
	Size		needed = (end - bitmap) + decoder->ncolumns * SCRATCH_PER_VALUE;
	ColumnDecoder *columns = decoder->columns;
	unsigned int ncolumns = decoder->ncolumns;
	bool		any_null = false;
	char	   *scratch;

	if (unlikely(needed > decoder->scratch_size))
		enlarge_scratch(decoder, needed);
	scratch = decoder->scratch;
	for (const uint8 *bits = bitmap; bits < position; bits++)
		any_null |= *bits != 0;

	for (unsigned int i = 0; i < ncolumns; i++)
	{
		ColumnDecoder *column = &columns[i];
		int			index = column->index;
		WireValue	value;

		nulls[index] = any_null && is_null_in(bitmap, i);
		if (nulls[index])
			continue;
		value = take_value(&position, end, column->width);
		if (unlikely(!decode_value(column, value, &scratch, &values[index])))
			values[index] = convert_value(decoder, column, value, &nulls[index]);
	}

	/* Constraints can run queries, which end the life of the row's bytes. */
	for (unsigned int i = 0; decoder->has_domains && i < ncolumns; i++)
		if (columns[i].type != columns[i].attribute->atttypid)
			check_domain(decoder, &columns[i], values[columns[i].index],
						 nulls[columns[i].index]);
}

/* Append, as fields that end in tabs, the values that follow the target's columns. */
void
decode_rest_as_fields(RowDecoder *decoder, const RemoteRow *row, int count, StringInfo out)
{
	const uint8 *position = first_value(decoder, row);

	for (int i = 0; i < decoder->ncolumns + count; i++)
	{
		const RemoteField *field = &decoder->fields[i];
		bool		isnull = is_null_in(row->data, i);
		WireValue	value = {};

		if (!isnull)
			value = take_value(&position, row->end, wire_width(field));
		if (i < decoder->ncolumns)
			continue;
		if (isnull)
			appendStringInfoString(out, NULL_FIELD);
		else
			append_wire_field(out, field, value);
		appendStringInfoChar(out, '\t');
	}
}
