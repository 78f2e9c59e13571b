/*-------------------------------------------------------------------------
 *
 * types.h
 *	  Type mapping, and values between the wire and Datums.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TIDB_FDW_TYPES_H
#define TIDB_FDW_TYPES_H

#include "access/tupdesc.h"
#include "remote.h"

/* TiDB's limits on DECIMAL */
#define MAX_DECIMAL_DIGITS 65
#define MAX_DECIMAL_SCALE 30

/* Where the columns of a result go */
typedef struct DecodeTarget
{
	const char *table_name;		/* for messages */
	TupleDesc	desc;
	List	   *attnums;		/* of the result's first columns; any further
								 * ones are ignored */
	bool		null_zero_dates;
} DecodeTarget;

typedef struct RowDecoder RowDecoder;

/* mapping.c */
extern RemoteField parse_remote_type(const char *declaration);
extern char *imported_type_name(const RemoteField *field);
extern int	remote_field_digits(const RemoteField *field);
extern int	numeric_typmod_digits(int32 typmod);
extern int	numeric_typmod_scale(int32 typmod);
extern bool type_keeps_fraction(const RemoteField *field, Oid type, int32 typmod);

/* decode.c */
extern RowDecoder *decoder_create(const DecodeTarget *target,
								  const RemoteField *fields, int nfields);
extern bool decoder_fits(const RowDecoder *decoder, const RemoteField *fields,
						 int nfields);
extern void decode_row(RowDecoder *decoder, const RemoteRow *row,
					   Datum *values, bool *nulls);

/* encode.c */
extern RemoteParam *encode_value(Datum value, Oid type);
extern RemoteParam *text_param(RemoteType type, const char *data, int length);
extern char *param_as_literal(const RemoteParam *param);

#endif							/* TIDB_FDW_TYPES_H */
