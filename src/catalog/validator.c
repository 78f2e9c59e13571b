/*-------------------------------------------------------------------------
 *
 * validator.c
 *	  The options that exist, and the values that they take.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

typedef enum OptionKind
{
	OPTION_TEXT,
	OPTION_NAME,				/* text that cannot be empty */
	OPTION_FILE,
	OPTION_HOSTS,
	OPTION_QUERY,
	OPTION_BOOLEAN,
	OPTION_INTEGER,
	OPTION_CHOICE,
} OptionKind;

typedef struct OptionSpec
{
	const char *name;
	int			levels;
	OptionKind	kind;
	const char *choices;		/* their numbers count up from min */
	int			min;
	int			max;
	int			unit;			/* GUC_UNIT_* */
	const char *alias;			/* its name in other wrappers, for hints */
} OptionSpec;

static const OptionSpec option_specs[] = {
	{"host", ON_SERVER, OPTION_HOSTS},
	{"port", ON_SERVER, OPTION_INTEGER, .min = 1, .max = PG_UINT16_MAX},
	{"dbname", ON_SERVER | ON_TABLE, OPTION_NAME, .alias = "schema_name"},
	{"sslmode", ON_SERVER, OPTION_CHOICE, .min = SSLMODE_DISABLE,
	.choices = "disable, allow, prefer, require, verify-ca, verify-full"},
	{"sslrootcert", ON_SERVER, OPTION_FILE, .alias = "ssl_ca"},
	{"connect_timeout", ON_SERVER, OPTION_INTEGER, .max = PG_INT32_MAX, .unit = GUC_UNIT_S},
	{"snapshot", ON_SERVER, OPTION_CHOICE, .choices = "none, shared"},
	{"resource_group", ON_SERVER, OPTION_NAME},
	{"replica_read", ON_SERVER, OPTION_CHOICE,
	.choices = "leader, follower, leader-and-follower, prefer-leader, closest-replicas, closest-adaptive, learner"},
	{"username", ON_MAPPING, OPTION_NAME, .alias = "user"},
	{"password", ON_MAPPING, OPTION_TEXT},
	{"password_required", ON_MAPPING, OPTION_BOOLEAN},
	{"sslcert", ON_MAPPING, OPTION_FILE},
	{"sslkey", ON_MAPPING, OPTION_FILE},
	{"table_name", ON_TABLE, OPTION_NAME},
	{"query", ON_TABLE, OPTION_QUERY},
	{"engine", ON_SERVER | ON_TABLE, OPTION_CHOICE, .choices = "auto, tikv, tiflash"},
	{"zero_dates", ON_SERVER | ON_TABLE, OPTION_CHOICE, .choices = "error, null"},
	{"use_remote_estimate", ON_SERVER | ON_TABLE, OPTION_BOOLEAN},
	{"streams", ON_SERVER | ON_TABLE, OPTION_INTEGER, .min = 1, .max = MAX_STREAMS},
	{"commit_rows", ON_SERVER | ON_TABLE, OPTION_INTEGER, .max = PG_INT32_MAX},
	{"updatable", ON_SERVER | ON_TABLE, OPTION_BOOLEAN},
	{"truncatable", ON_SERVER | ON_TABLE, OPTION_BOOLEAN},
	{"on_conflict", ON_TABLE, OPTION_CHOICE, .choices = "error, ignore, update"},
	{"column_name", ON_COLUMN, OPTION_NAME},
	{"key", ON_COLUMN, OPTION_BOOLEAN},
	{"import_default", ON_IMPORT, OPTION_BOOLEAN},
	{"import_not_null", ON_IMPORT, OPTION_BOOLEAN},
	{"import_tinyint1_as_boolean", ON_IMPORT, OPTION_BOOLEAN},
};

static const struct
{
	OptionLevel level;
	Oid			catalog;
	const char *name;
}			option_levels[] = {
	{ON_SERVER, ForeignServerRelationId, "a server"},
	{ON_MAPPING, UserMappingRelationId, "a user mapping"},
	{ON_TABLE, ForeignTableRelationId, "a foreign table"},
	{ON_COLUMN, AttributeRelationId, "a column"},
	{ON_IMPORT, InvalidOid, "IMPORT FOREIGN SCHEMA"},
};

char *
trim_spaces(const char *text)
{
	Size		length;

	while (scanner_isspace(*text))
		text++;
	length = strlen(text);
	while (length > 0 && scanner_isspace(text[length - 1]))
		length--;
	return pnstrdup(text, length);
}

static const OptionSpec *
find_spec(const char *name)
{
	for (size_t i = 0; i < lengthof(option_specs); i++)
		if (pg_strcasecmp(option_specs[i].name, name) == 0)
			return &option_specs[i];
	return NULL;
}

static bool
parse_choice(const OptionSpec *spec, const char *value, int *number)
{
	const char *choice = spec->choices;

	for (*number = spec->min; *choice; (*number)++)
	{
		size_t		length = strcspn(choice, ",");

		if (strlen(value) == length && pg_strncasecmp(choice, value, length) == 0)
			return true;
		choice += length + strspn(choice + length, ", ");
	}
	return false;
}

/* The value of a boolean, integer or choice */
static int
parse_number(const OptionSpec *spec, const char *raw_value)
{
	char	   *value = trim_spaces(raw_value);
	const char *hint;
	bool		flag;
	int			number;

	if (spec->kind == OPTION_BOOLEAN)
	{
		if (parse_bool(value, &flag))
			return flag;
		hint = "Valid values are: true, false.";
	}
	else if (spec->kind == OPTION_CHOICE)
	{
		if (parse_choice(spec, value, &number))
			return number;
		hint = psprintf("Valid values are: %s.", spec->choices);
	}
	else
	{
		/* parse_int() would read a leading zero as the mark of octal. */
		while (value[0] == '0' && isdigit((unsigned char) value[1]))
			value++;
		if (parse_int(value, &number, spec->unit, NULL) &&
			number >= spec->min && number <= spec->max)
			return number;
		hint = psprintf("Valid values are integers from %d to %d.",
						spec->min, spec->max);
	}
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", spec->name, raw_value),
			errhint("%s", hint));
}

/* The first value that the list gives the option */
char *
option_text(List *options, const char *name, const char *fallback)
{
	ListCell   *cell;

	Assert(find_spec(name));
	foreach(cell, options)
		if (pg_strcasecmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return fallback ? pstrdup(fallback) : NULL;
}

int
option_number(List *options, const char *name, int fallback)
{
	char	   *value = option_text(options, name, NULL);

	return value ? parse_number(find_spec(name), value) : fallback;
}

static char *
unknown_option_hint(const char *name, OptionLevel level)
{
	const OptionSpec *misplaced = find_spec(name);
	const char *nearest = NULL;
	int			nearest_distance = Min(4, strlen(name) / 2) + 1;
	StringInfoData valid;

	for (size_t i = 0; misplaced && i < lengthof(option_levels); i++)
		if (misplaced->levels & option_levels[i].level)
			return psprintf("It is an option of %s.", option_levels[i].name);

	initStringInfo(&valid);
	for (size_t i = 0; i < lengthof(option_specs); i++)
	{
		const OptionSpec *spec = &option_specs[i];
		int			distance;

		if (!(spec->levels & level))
			continue;
		appendStringInfo(&valid, "%s%s", valid.len > 0 ? ", " : "", spec->name);
		distance = spec->alias && strcmp(name, spec->alias) == 0 ? 0 :
			varstr_levenshtein(name, strlen(name), spec->name, strlen(spec->name),
							   1, 1, 1, true);
		if (distance < nearest_distance)
		{
			nearest = spec->name;
			nearest_distance = distance;
		}
	}
	if (nearest)
		return psprintf("Perhaps you meant the option \"%s\".", nearest);
	return valid.len > 0 ? psprintf("Valid options here are: %s.", valid.data) :
		"There are no options here.";
}

/* These would let a role act with the rights of PostgreSQL's own process. */
static void
require_superuser(const OptionSpec *spec, const char *action)
{
	if (!superuser())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to set option \"%s\"", spec->name),
				errdetail("Only superusers may %s.", action));
}

static void
check_value(const OptionSpec *spec, const char *value)
{
	ListCell   *cell;

	if ((spec->kind == OPTION_NAME || spec->kind == OPTION_FILE) && value[0] == '\0')
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" cannot be empty", spec->name));

	switch (spec->kind)
	{
		case OPTION_TEXT:
		case OPTION_NAME:
			break;
		case OPTION_FILE:
			require_superuser(spec, "name files");
			break;
		case OPTION_HOSTS:
			foreach(cell, parse_hosts(value, 0))
				if (remote_host_is_socket((RemoteHost *) lfirst(cell)))
					require_superuser(spec, "name sockets");
			break;
		case OPTION_QUERY:
			(void) remote_screen_query(remote_from_local(value), false);
			break;
		case OPTION_BOOLEAN:
		case OPTION_INTEGER:
		case OPTION_CHOICE:
			if (!parse_number(spec, value) &&
				strcmp(spec->name, "password_required") == 0)
				require_superuser(spec, "allow connections without a password");
			break;
	}
}

void
check_options(List *options, OptionLevel level)
{
	ListCell   *cell;

	foreach(cell, options)
	{
		DefElem    *option = lfirst(cell);
		const OptionSpec *spec = find_spec(option->defname);

		if (!spec || !(spec->levels & level))
			ereport(ERROR,
					errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("invalid option \"%s\"", option->defname),
					errhint("%s", unknown_option_hint(option->defname, level)));
		check_value(spec, defGetString(option));
	}

	if (option_text(options, "query", NULL) && option_text(options, "table_name", NULL))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options \"query\" and \"table_name\" cannot be used together"));
}

void
validate_options(List *options, Oid catalog)
{
	OptionLevel level = ON_WRAPPER;

	for (size_t i = 0; i < lengthof(option_levels); i++)
		if (option_levels[i].catalog == catalog)
			level = option_levels[i].level;
	check_options(options, level);
}
