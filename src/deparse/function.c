/*-------------------------------------------------------------------------
 *
 * function.c
 *	  The functions that are pushed, and how each is written.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "private.h"
#include "utils/lsyscache.h"

typedef Term *(*CallWriter) (Deparser *deparser, const Call *call);

/*
 * A letter of the signature stands for each argument: t for text, n for an exact
 * number, f for a double, d for a date or timestamp, b for a boolean.  Capitals
 * ask for an operand.  The writer looks at the expression for a "?" itself, and
 * "*" is for any number of those.
 */
typedef struct FunctionRule
{
	const char *name;			/* of the function, or of an operator's */
	const char *signature;
	CallWriter	write;
	const char *sql;
} FunctionRule;

static Term *write_plain_call(Deparser *deparser, const Call *call);
static Term *write_byte_function(Deparser *deparser, const Call *call);
static Term *write_cast(Deparser *deparser, const Call *call);
static Term *write_modulo(Deparser *deparser, const Call *call);

static const FunctionRule function_rules[] = {
	{"int2um", "n", write_absolute, "(- $1)"},
	{"int4um", "n", write_absolute, "(- $1)"},
	{"int8um", "n", write_absolute, "(- $1)"},
	{"numeric_uminus", "n", write_absolute, "(- $1)"},
	{"float8um", "f", write_plain_call, "(- $1)"},
	{"abs", "n", write_absolute, "ABS($1)"},
	{"abs", "f", write_plain_call, "ABS($1)"},
	{"sign", "n", write_plain_call, "SIGN($1)"},
	{"sign", "f", write_plain_call, "CAST(SIGN($1) AS DOUBLE)"},
	{"mod", "nn", write_modulo},
	{"round", "n", write_rounding, "ROUND"},
	{"round", "nN", write_rounding, "ROUND"},
	{"round", "f", write_plain_call, "ROUND($1)"},
	{"trunc", "n", write_rounding, "TRUNCATE"},
	{"trunc", "nN", write_rounding, "TRUNCATE"},
	{"trunc", "f", write_plain_call, "IF($1 < 0, CEIL($1), FLOOR($1))"},
	{"ceil", "n", write_rounding, "CEIL"},
	{"ceil", "f", write_plain_call, "CEIL($1)"},
	{"ceiling", "n", write_rounding, "CEIL"},
	{"ceiling", "f", write_plain_call, "CEIL($1)"},
	{"floor", "f", write_plain_call, "FLOOR($1)"},
	{"floor", "?", write_floor, "FLOOR"},
	{"sqrt", "f", write_square_root, "SQRT($1)"},
	{"numeric", "nN", write_numeric_typmod},

	{"length", "t", write_plain_call, "CHAR_LENGTH($1)"},
	{"char_length", "t", write_plain_call, "CHAR_LENGTH($1)"},
	{"character_length", "t", write_plain_call, "CHAR_LENGTH($1)"},
	{"octet_length", "t", write_byte_function, "LENGTH($1)"},
	{"md5", "t", write_byte_function, "MD5($1)"},
	{"textcat", "tt", write_text_sum, "CONCAT($1, $2)"},
	{"concat", "*", write_concat, ""},
	{"concat_ws", "*", write_concat},
	{"lpad", "tNT", write_padding, "LPAD($1, $2, $3)"},
	{"rpad", "tNT", write_padding, "RPAD($1, $2, $3)"},
	{"btrim", "t", write_plain_call, "LTRIM(RTRIM($1))"},
	{"ltrim", "t", write_plain_call, "LTRIM($1)"},
	{"rtrim", "t", write_plain_call, "RTRIM($1)"},
	{"btrim", "tT", write_trim, "TRIM(BOTH $2 FROM $1)"},
	{"ltrim", "tT", write_trim, "TRIM(LEADING $2 FROM $1)"},
	{"rtrim", "tT", write_trim, "TRIM(TRAILING $2 FROM $1)"},
	{"reverse", "t", write_plain_call, "REVERSE($1)"},
	{"replace", "ttt", write_replace, "REPLACE($1, $2, $3)"},
	{"strpos", "tt", write_plain_call, "LOCATE($2, $1)"},
	{"position", "tt", write_plain_call, "LOCATE($2, $1)"},
	{"starts_with", "tt", write_plain_call, "(LOCATE($2, $1) = 1)"},
	{"left", "tN", write_substring, "LEFT($1, $2)"},
	{"right", "tN", write_substring, "RIGHT($1, $2)"},
	{"substr", "tN", write_substring, "SUBSTRING($1, $2)"},
	{"substr", "tNN", write_substring, "SUBSTRING($1, $2, $3)"},
	{"substring", "tN", write_substring, "SUBSTRING($1, $2)"},
	{"substring", "tNN", write_substring, "SUBSTRING($1, $2, $3)"},
	{"split_part", "tTN", write_split_part},
	{"lower", "t", write_case_change, "LOWER($1)"},
	{"upper", "t", write_case_change, "UPPER($1)"},
	{"texticlike", "tT", write_ilike, "LIKE"},
	{"texticnlike", "tT", write_ilike, "NOT LIKE"},
	{"varchar", "tNB", write_varchar_typmod},

	{"date", "d", write_cast},
	{"timestamp", "d", write_cast},
	{"timestamptz", "d", write_cast},
	{"date_trunc", "Td", write_date_trunc},
	{"date_trunc", "TdT", write_date_trunc},
	{"extract", "T?", write_extract},
	{"date_part", "T?", write_extract},
	{"to_char", "dT", write_to_char},
	{"timezone", "Td", write_at_time_zone},
	{"to_timestamp", "f", write_to_timestamp},
	{"date_bin", "?dD", write_date_bin},
	{"date_mi", "dd", write_plain_call, "DATEDIFF($1, $2)"},
	{"date_pli", "dn", write_day_sum, "DATE_ADD"},
	{"date_mii", "dn", write_day_sum, "DATE_SUB"},
	{"date_pl_interval", "d?", write_interval_sum, "DATE_ADD"},
	{"date_mi_interval", "d?", write_interval_sum, "DATE_SUB"},
	{"timestamp_pl_interval", "d?", write_interval_sum, "DATE_ADD"},
	{"timestamp_mi_interval", "d?", write_interval_sum, "DATE_SUB"},
	{"timestamptz_pl_interval", "d?", write_interval_sum, "DATE_ADD"},
	{"timestamptz_mi_interval", "d?", write_interval_sum, "DATE_SUB"},

	{"jsonb_object_field", "??", write_json_value},
	{"jsonb_array_element", "??", write_json_value},
	{"jsonb_extract_path", "??", write_json_value},
	{"jsonb_object_field_text", "??", write_json_text},
	{"jsonb_array_element_text", "??", write_json_text},
	{"jsonb_extract_path_text", "??", write_json_text},
};

/* Lengths, positions and counts of days all have no more than these. */
#define COUNT_DIGITS 9

char *
fill_template(const char *sql, Term *const *args)
{
	StringInfoData result;

	initStringInfo(&result);
	for (; *sql; sql++)
	{
		if (*sql == '$')
			appendStringInfoString(&result, typed_sql(args[*++sql - '1']));
		else
			appendStringInfoChar(&result, *sql);
	}
	return result.data;
}

/* An operand's text in UTF-8, or NULL while it is unknown */
char *
known_text(const Term *term)
{
	return term->param ? unconstify(char *, term->param->data) : NULL;
}

static Term *
write_plain_call(Deparser *deparser, const Call *call)
{
	TermKind	kind = kind_of_type(call->result_type);
	char	   *sql = fill_template(call->sql, call->args);

	return kind == KIND_EXACT ? exact_term(call->result_type, sql, COUNT_DIGITS, 0) :
		make_term(kind, call->result_type, sql);
}

/* The server's bytes are those of UTF-8. */
static Term *
write_byte_function(Deparser *deparser, const Call *call)
{
	return GetDatabaseEncoding() == PG_UTF8 ? write_plain_call(deparser, call) : NULL;
}

/* One that is spelt as a call */
static Term *
write_cast(Deparser *deparser, const Call *call)
{
	return cast_term(deparser, call->args[0], call->result_type);
}

static Term *
write_modulo(Deparser *deparser, const Call *call)
{
	return write_operator(deparser, "%", (Operation) {NULL, call->args[0], call->args[1], call->result_type});
}

static bool
argument_fits(const Term *arg, char letter, Oid collation)
{
	if (!arg || term_is_null(arg) || (letter < 'a' && !arg->is_operand))
		return false;
	switch (pg_ascii_tolower(letter))
	{
		case 't':
			/* In SQL_ASCII a character is a byte. */
			return arg->kind == KIND_TEXT && arg->type != BPCHAROID && is_deterministic(collation) &&
				GetDatabaseEncoding() != PG_SQL_ASCII;
		case 'n':
			return arg->kind == KIND_EXACT;
		case 'f':
			return arg->kind == KIND_FLOAT;
		case 'd':
			return arg->kind == KIND_DATETIME;
		default:
			return arg->kind == KIND_BOOLEAN;
	}
}

static bool
rule_fits(const FunctionRule *rule, const Call *call)
{
	if (rule->signature[0] == '*')
		return true;
	if (strlen(rule->signature) != (size_t) list_length(call->exprs))
		return false;
	for (int i = 0; rule->signature[i]; i++)
		if (rule->signature[i] != '?' && !argument_fits(call->args[i], rule->signature[i], call->collation))
			return false;
	return true;
}

/* The function must be one of PostgreSQL's own.  The rules hold only for TiDB. */
Term *
write_call(Deparser *deparser, Oid function, Call *call)
{
	char	   *name = writes_for_tidb(deparser) ? get_func_name(function) : NULL;

	for (size_t i = 0; name && i < lengthof(function_rules); i++)
	{
		const FunctionRule *rule = &function_rules[i];

		if (strcmp(rule->name, name) != 0 || !rule_fits(rule, call))
			continue;
		for (size_t arg = 0; arg < lengthof(call->args); arg++)
			if (call->args[arg] && !(call->args[arg] = computable(deparser, call->args[arg])))
				return NULL;
		call->sql = rule->sql;
		return rule->write(deparser, call);
	}
	return NULL;
}
