/*-------------------------------------------------------------------------
 *
 * past.c
 *	  The setting tidb_fdw.as_of, and the timestamp that it stands for.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"
#include "utils/guc.h"

static char *as_of_setting;

void
past_init(void)
{
	DefineCustomStringVariable("tidb_fdw.as_of",
							   "Reads foreign tables as they were at this time.",
							   "A timestamp or a TSO. Empty reads the present.",
							   &as_of_setting, "", PGC_USERSET, 0, NULL, NULL, NULL);
}

bool
remote_reads_the_past(void)
{
	return as_of_setting[strspn(as_of_setting, " \t\r\n")] != '\0';
}
