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
#include "fmgr.h"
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
	List	   *table_names;	/* by attnum - 1, in place of table_name */
} DecodeTarget;

typedef struct RowDecoder RowDecoder;

/*
 * Rows to be written are kept as LOAD DATA reads them: fields end in a tab, the
 * last in a newline.  Bytes are in hex, and BITs are numbers.
 */
#define NULL_FIELD "\\N"
#define DEFAULT_FIELD "\\D"		/* not for LOAD DATA */
#define UNCHANGED_FIELD "\\U"	/* only for UPDATE */

/* Turns a local column's values into fields for a remote one */
typedef struct ColumnEncoder
{
	const char *table_name;		/* for messages */
	const char *column_name;
	RemoteField field;
	const char *declaration;	/* of the remote type */
	Oid			type;			/* below any domain */
	FmgrInfo	output;
	Size		max_length;		/* of a string; 0 leaves that to the server */
	bool		counts_characters;	/* rather than bytes */
	bool		ends_in_2038;	/* does the server's TIMESTAMP? */

	/* Looks the declaration up anew, since labels may have been added. */
	const char *(*redeclare) (void *table, const char *remote_name);
	void	   *table;
	const char *remote_name;
} ColumnEncoder;

/* mapping.c */
extern RemoteField parse_remote_type(const char *declaration);
extern char *imported_type_name(const RemoteField *field);
extern bool type_is_as_imported(const RemoteField *field, Oid type, int32 typmod);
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
extern void decode_rest_as_fields(RowDecoder *decoder, const RemoteRow *row, int count,
								  StringInfo out);

/* write.c */
extern void encoder_init(ColumnEncoder *encoder, const char *table_name,
						 Form_pg_attribute attribute, const RemoteField *field,
						 const char *declaration, const char *collation);
extern void append_value_field(StringInfo out, ColumnEncoder *encoder, Datum value);
extern char *value_as_literal(ColumnEncoder *encoder, Datum value);

/* fields.c */
extern char *field_as_literal(const char **position, const RemoteField *field);

/* hash.c */
extern PGDLLEXPORT Datum tidb_fdw_hash(PG_FUNCTION_ARGS);

/* encode.c */
extern RemoteParam *encode_value(Datum value, Oid type);
extern RemoteParam *text_param(RemoteType type, const char *data, int length);
extern char *param_as_literal(const RemoteParam *param);

#endif							/* TIDB_FDW_TYPES_H */
