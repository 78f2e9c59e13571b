/*-------------------------------------------------------------------------
 *
 * private.h
 *	  What the files of this module share, such as values of the binary protocol.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_TYPES_PRIVATE_H
#define TIDB_FDW_TYPES_PRIVATE_H

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "types.h"

#define DIGITS "0123456789"

/* The bytes of one value, without their length */
typedef struct WireValue
{
	const uint8 *data;
	Size		length;
} WireValue;

/* A DATE, DATETIME, TIMESTAMP or TIME */
typedef struct WireTime
{
	bool		negative;
	int			year;
	int			month;
	int			day;
	int64		usecs;			/* since midnight; all of a TIME */
} WireTime;

/* The shortcut, if any, that decode.c takes for a column */
typedef enum DecodeMethod
{
	DECODE_GENERAL,
	DECODE_INTEGER,
	DECODE_INTEGER_NUMERIC,
	DECODE_NUMERIC,
	DECODE_FLOAT4,
	DECODE_FLOAT8,
	DECODE_DATE,
	DECODE_TIMESTAMP,
	DECODE_INTERVAL,
	DECODE_TEXT,
	DECODE_BYTEA,
} DecodeMethod;

typedef struct ColumnDecoder
{
	DecodeMethod method;
	int			width;			/* on the wire, or 0 if a length comes first */
	int			index;			/* in the output arrays */
	int64		limit;			/* greatest integer, or most digits before the
								 * point, or most characters */
	RemoteField field;
	Form_pg_attribute attribute;
	Oid			type;			/* below any domain */
	int32		typmod;
	void	   *domain_cache;
	FmgrInfo	input;			/* looked up when first needed */
	Oid			input_param;
} ColumnDecoder;

struct RowDecoder
{
	MemoryContext context;
	DecodeTarget target;
	int			nfields;
	int			ncolumns;
	ColumnDecoder *columns;
	RemoteField *fields;
	bool		has_domains;
	char	   *scratch;		/* holds the current row's values */
	Size		scratch_size;
};

/* Why a remote column cannot hold a value; the cause is NULL if it can */
typedef struct Misfit
{
	int			sqlerrcode;
	const char *cause;
} Misfit;

/* composite.c */
extern Misfit json_misfit(const char *json);
extern Misfit append_vector(StringInfo out, const char *text, int dimensions);

/* convert.c */
extern char *shown_value(const char *data, Size length);
extern Datum convert_value(RowDecoder *decoder, ColumnDecoder *column,
						   WireValue value, bool *isnull);
extern void check_domain(RowDecoder *decoder, ColumnDecoder *column,
						 Datum value, bool isnull);
extern void append_remote_text(StringInfo text, const RemoteField *field, WireValue value,
							   bool bits_as_number);

/* fields.c */
extern void append_text_field(StringInfo out, const char *data, Size length);
extern void append_bytes_field(StringInfo out, const char *data, Size length);
extern void append_wire_field(StringInfo out, const RemoteField *field, WireValue value);

/* numeric.c */
extern Size build_numeric(char *out, const uint8 *text, Size length,
						  int max_whole_digits, int scale);
extern Datum parse_numeric(const char *text);
extern bool is_decimal_text(const char *text);
extern const char *remote_float_digits(const char *shortest, bool is_float4);

/* utf8.c */
extern int64 count_utf8_characters(char *text, Size length);

[[noreturn]] extern void raise_malformed_row(void);

static inline bool
is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static inline uint64
wire_unsigned(const uint8 *data, int width)
{
	uint64		value = 0;

#ifdef WORDS_BIGENDIAN
	for (int i = width - 1; i >= 0; i--)
		value = value << 8 | data[i];
#else
	memcpy(&value, data, width);
#endif
	return value;
}

/* An unsigned value from 2^63 up comes out negative. */
static inline int64
wire_integer(WireValue value, bool is_unsigned)
{
	const uint8 *data = value.data;

	switch (value.length)
	{
		case 1:
			return is_unsigned ? (int64) data[0] : (int8) data[0];
		case 2:
			return is_unsigned ? (int64) wire_unsigned(data, 2) :
				(int16) wire_unsigned(data, 2);
		case 4:
			return is_unsigned ? (int64) wire_unsigned(data, 4) :
				(int32) wire_unsigned(data, 4);
		default:
			return (int64) wire_unsigned(data, 8);
	}
}

static inline double
wire_real(WireValue value)
{
	union
	{
		uint32		bits4;
		uint64		bits8;
		float		real4;
		double		real8;
	}			pun;

	if (value.length == sizeof(float))
	{
		pun.bits4 = wire_unsigned(value.data, 4);
		return pun.real4;
	}
	pun.bits8 = wire_unsigned(value.data, 8);
	return pun.real8;
}

/* Nothing, or hours, minutes and seconds, and perhaps microseconds */
static inline int64
wire_clock(const uint8 *data, Size length)
{
	int64		fraction = length == 7 ? wire_unsigned(data + 3, 4) : 0;

	if (length == 0)
		return 0;
	if (unlikely((length != 3 && length != 7) ||
				 data[0] > 23 || data[1] > 59 || data[2] > 59 || fraction > 999999))
		raise_malformed_row();
	return ((data[0] * 60 + data[1]) * 60 + data[2]) * INT64CONST(1000000) + fraction;
}

static inline WireTime
wire_datetime(WireValue value)
{
	WireTime	time = {};

	if (value.length > 0)
	{
		if (unlikely(value.length < 4))
			raise_malformed_row();
		time.year = wire_unsigned(value.data, 2);
		time.month = value.data[2];
		time.day = value.data[3];
		time.usecs = wire_clock(value.data + 4, value.length - 4);
	}
	return time;
}

static inline WireTime
wire_duration(WireValue value)
{
	WireTime	time = {};

	if (value.length > 0)
	{
		uint64		days;

		if (unlikely(value.length < 5))
			raise_malformed_row();
		days = wire_unsigned(value.data + 1, 4);
		if (days > PG_UINT16_MAX)
			raise_malformed_row();
		time.negative = value.data[0] != 0;
		time.usecs = days * INT64CONST(86400000000) +
			wire_clock(value.data + 5, value.length - 5);
	}
	return time;
}

#endif							/* TIDB_FDW_TYPES_PRIVATE_H */
