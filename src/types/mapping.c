/*-------------------------------------------------------------------------
 *
 * mapping.c
 *	  Remote types, and the local types that hold them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "parser/parse_type.h"
#include "types.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/datetime.h"
#include "utils/syscache.h"

typedef struct KnownType
{
	const char *name;
	RemoteType	type;
	int			size;			/* unless it is declared in parentheses */
} KnownType;

static const KnownType known_types[] = {
	{"tinyint", REMOTE_INTEGER, 1},
	{"smallint", REMOTE_INTEGER, 2},
	{"mediumint", REMOTE_INTEGER, 3},
	{"int", REMOTE_INTEGER, 4},
	{"bigint", REMOTE_INTEGER, 8},
	{"year", REMOTE_YEAR, 2},
	{"decimal", REMOTE_DECIMAL},
	{"float", REMOTE_FLOAT},
	{"double", REMOTE_DOUBLE},
	{"date", REMOTE_DATE},
	{"datetime", REMOTE_DATETIME},
	{"timestamp", REMOTE_TIMESTAMP},
	{"time", REMOTE_TIME},
	{"char", REMOTE_TEXT},
	{"varchar", REMOTE_TEXT},
	{"tinytext", REMOTE_TEXT},
	{"text", REMOTE_TEXT},
	{"mediumtext", REMOTE_TEXT},
	{"longtext", REMOTE_TEXT},
	{"enum", REMOTE_ENUM},
	{"set", REMOTE_SET},
	{"json", REMOTE_JSON},
	{"vector", REMOTE_VECTOR},
	{"binary", REMOTE_BINARY},
	{"varbinary", REMOTE_BINARY},
	{"tinyblob", REMOTE_BINARY},
	{"blob", REMOTE_BINARY},
	{"mediumblob", REMOTE_BINARY},
	{"longblob", REMOTE_BINARY},
	{"bit", REMOTE_BIT},

	/* MariaDB and MySQL send these as bytes. */
	{"geometry", REMOTE_BINARY},
	{"geometrycollection", REMOTE_BINARY},
	{"geomcollection", REMOTE_BINARY},
	{"point", REMOTE_BINARY},
	{"multipoint", REMOTE_BINARY},
	{"linestring", REMOTE_BINARY},
	{"multilinestring", REMOTE_BINARY},
	{"polygon", REMOTE_BINARY},
	{"multipolygon", REMOTE_BINARY},
};

/* Read a type as SHOW COLUMNS gives it, such as "decimal(6,2) unsigned". */
RemoteField
parse_remote_type(const char *declaration)
{
	RemoteField field = {REMOTE_OTHER};
	size_t		name_length = strcspn(declaration, "( ");
	const char *rest = declaration + name_length;
	long		first = 0;
	long		second = -1;

	for (size_t i = 0; i < lengthof(known_types); i++)
	{
		if (strlen(known_types[i].name) == name_length &&
			pg_strncasecmp(known_types[i].name, declaration, name_length) == 0)
		{
			field.type = known_types[i].type;
			field.size = known_types[i].size;
		}
	}
	if (field.type == REMOTE_ENUM || field.type == REMOTE_SET)
		return field;

	if (*rest == '(')
	{
		char	   *end;

		first = strtol(rest + 1, &end, 10);
		if (*end == ',')
			second = strtol(end + 1, NULL, 10);
	}
	field.is_unsigned = field.type == REMOTE_YEAR || strstr(rest, "unsigned");

	if (field.type == REMOTE_DATETIME || field.type == REMOTE_TIMESTAMP ||
		field.type == REMOTE_TIME)
		field.scale = Min(Max(first, 0), MAX_TIMESTAMP_PRECISION);
	else if (field.size == 0)
	{
		field.size = Min(Max(first, 0), PG_INT32_MAX);
		field.scale = Min(field.type == REMOTE_DECIMAL ? Max(second, 0) : second,
						  PG_INT16_MAX);
	}
	return field;
}

/* The most decimal digits that an integer or a decimal can have */
int
remote_field_digits(const RemoteField *field)
{
	if (field->type == REMOTE_DECIMAL)
		return field->size;
	if (field->size == 8)
		return field->is_unsigned ? 20 : 19;
	return field->size == 1 ? 3 : field->size == 2 ? 5 : 10;
}

int
numeric_typmod_digits(int32 typmod)
{
	return ((typmod - VARHDRSZ) >> 16) & 0xffff;
}

/* The scale is an 11-bit signed number. */
int
numeric_typmod_scale(int32 typmod)
{
	return (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
}

/* Does the local type hold all the field's digits after the point? */
bool
type_keeps_fraction(const RemoteField *field, Oid type, int32 typmod)
{
	int			scale = field->type == REMOTE_DATE ? 0 : field->scale;

	if (typmod < 0)
		return true;
	if (type == NUMERICOID)
		return scale >= 0 && scale <= numeric_typmod_scale(typmod);

	if (scale < 0)
		scale = MAX_TIMESTAMP_PRECISION;
	if (type == INTERVALOID)
		return INTERVAL_RANGE(typmod) == INTERVAL_FULL_RANGE &&
			scale <= INTERVAL_PRECISION(typmod);
	return scale <= typmod;
}

/* pgvector's type, wherever it is installed, or NULL */
static char *
pgvector_type_name(void)
{
	Oid			extension = get_extension_oid("vector", true);
	CatCList   *types;
	char	   *name = NULL;

	if (!OidIsValid(extension))
		return NULL;

	types = SearchSysCacheList1(TYPENAMENSP, CStringGetDatum("vector"));
	for (int i = 0; i < types->n_members; i++)
	{
		Oid			type = ((Form_pg_type) GETSTRUCT(&types->members[i]->tuple))->oid;

		if (getExtensionOfObject(TypeRelationId, type) == extension)
			name = format_type_be_qualified(type);
	}
	ReleaseSysCacheList(types);
	return name;
}

static char *
integer_type_name(const RemoteField *field)
{
	int			signed_bytes = field->size + (field->is_unsigned ? 1 : 0);

	if (signed_bytes <= 2 || field->type == REMOTE_YEAR)
		return "smallint";
	if (signed_bytes <= 4)
		return "integer";
	return signed_bytes <= 8 ? "bigint" : "numeric(20)";
}

/* The type that IMPORT FOREIGN SCHEMA gives a column, as SQL */
char *
imported_type_name(const RemoteField *field)
{
	/* The most dimensions that pgvector allows; TiDB allows a few more */
	constexpr int max_vector_size = 16000;
	char	   *vector;

	switch (field->type)
	{
		case REMOTE_INTEGER:
		case REMOTE_YEAR:
			return integer_type_name(field);
		case REMOTE_DECIMAL:
			return field->size > 0 ?
				psprintf("numeric(%d,%d)", field->size, field->scale) : "numeric";
		case REMOTE_FLOAT:
			return "real";
		case REMOTE_DOUBLE:
			return "double precision";
		case REMOTE_DATE:
			return "date";
		case REMOTE_DATETIME:
			return psprintf("timestamp(%d)", field->scale);
		case REMOTE_TIMESTAMP:
			return psprintf("timestamp(%d) with time zone", field->scale);
		case REMOTE_TIME:
			return psprintf("interval(%d)", field->scale);
		case REMOTE_TEXT:
			return field->size > 0 && field->size <= MaxAttrSize ?
				psprintf("varchar(%d)", field->size) : "pg_catalog.text";
		case REMOTE_JSON:
			return "pg_catalog.jsonb";
		case REMOTE_VECTOR:
			vector = pgvector_type_name();
			if (!vector || field->size > max_vector_size)
				return "real[]";
			return field->size > 0 ? psprintf("%s(%d)", vector, field->size) : vector;
		case REMOTE_BINARY:
			return "pg_catalog.bytea";
		case REMOTE_BIT:
			return psprintf("bit(%d)", Max(field->size, 1));
		case REMOTE_ENUM:
		case REMOTE_SET:
		case REMOTE_OTHER:
			break;
	}
	return "pg_catalog.text";
}

/* Does the local type hold just the values that the remote one does, or more? */
bool
type_is_as_imported(const RemoteField *field, Oid type, int32 typmod)
{
	Oid			imported;
	int32		imported_typmod;

	parseTypeString(imported_type_name(field), &imported, &imported_typmod, 0);
	return (type == imported && typmod == imported_typmod) ||
		(type == TEXTOID && imported == VARCHAROID);
}
