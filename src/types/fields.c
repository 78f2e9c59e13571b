/*-------------------------------------------------------------------------
 *
 * fields.c
 *	  The fields of rows that are to be written.
 *
 * They are escaped so that LOAD DATA can read them as they are, and so that quotes
 * around one make it a literal.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "private.h"
#include "utils/builtins.h"

void
append_text_field(StringInfo out, const char *data, Size length)
{
	static const char escapes[256] = {
		['\0'] = '0', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['\''] = '\'', ['\\'] = '\\',
	};
	const char *end = data + length;

	while (data < end)
	{
		const char *plain = data;

		while (data < end && !escapes[(uint8) *data])
			data++;
		appendBinaryStringInfo(out, plain, data - plain);
		if (data < end)
		{
			appendStringInfoCharMacro(out, '\\');
			appendStringInfoCharMacro(out, escapes[(uint8) *data]);
			data++;
		}
	}
}

void
append_bytes_field(StringInfo out, const char *data, Size length)
{
	enlargeStringInfo(out, Min(2 * length, PG_INT32_MAX));
	out->len += hex_encode(data, length, out->data + out->len);
	out->data[out->len] = '\0';
}

/* A value that the server has sent, as a field that stands for exactly it */
void
append_wire_field(StringInfo out, const RemoteField *field, WireValue value)
{
	StringInfoData text;

	if (field->type == REMOTE_BINARY)
		append_bytes_field(out, (const char *) value.data, value.length);
	else if (field->type == REMOTE_FLOAT)
		appendStringInfoString(out, double_to_shortest_decimal(wire_real(value)));
	else
	{
		initStringInfo(&text);
		append_remote_text(&text, field, value, true);
		append_text_field(out, text.data, text.len);
	}
}

/* Take the next field, as SQL for a column of that type; NULL if it is unchanged. */
char *
field_as_literal(const char **position, const RemoteField *field)
{
	const char *data = *position;
	int			length = strcspn(data, "\t\n");
	bool		is_number = length > 0 && strspn(data, "0123456789-+.e") == (size_t) length;

	*position += length + 1;
	if (length == 2 && strncmp(data, NULL_FIELD, 2) == 0)
		return "NULL";
	if (length == 2 && strncmp(data, DEFAULT_FIELD, 2) == 0)
		return "DEFAULT";
	if (length == 2 && strncmp(data, UNCHANGED_FIELD, 2) == 0)
		return NULL;

	switch (field->type)
	{
		case REMOTE_FLOAT:
		case REMOTE_DOUBLE:
			if (is_number)
				return psprintf(memchr(data, 'e', length) ? "%.*s" : "%.*se0", length, data);
			break;
		case REMOTE_INTEGER:
		case REMOTE_YEAR:
		case REMOTE_DECIMAL:
		case REMOTE_BIT:
			if (is_number)
				return pnstrdup(data, length);
			break;
		case REMOTE_BINARY:
			if (strspn(data, "0123456789abcdef") == (size_t) length)
				return psprintf("x'%.*s'", length, data);
			break;
		default:
			break;
	}
	return psprintf("'%.*s'", length, data);
}
