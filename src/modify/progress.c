/*-------------------------------------------------------------------------
 *
 * progress.c
 *	  Telling the user what stays committed when a chunked write fails.
 *
 * Any error at all must carry the count, wherever in the statement it is raised.
 * So an error context callback lies at the very bottom of the stack.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "private.h"
#include "utils/memutils.h"

/* Of this transaction's statements, in its memory */
static List *all_progress;

Progress *
progress_start(const char *server_name)
{
	MemoryContext old = MemoryContextSwitchTo(TopTransactionContext);
	Progress   *progress = palloc0(sizeof(Progress));

	progress->server_name = pstrdup(server_name);
	progress->level = GetCurrentTransactionNestLevel();
	all_progress = lappend(all_progress, progress);
	MemoryContextSwitchTo(old);
	return progress;
}

/* How the last COMMIT ended.  This raises no error. */
CommitResult
progress_await_commit(Progress *progress)
{
	if (progress->unanswered)
	{
		progress->result = remote_wait_commit(progress->unanswered, &progress->error);
		progress->unanswered = NULL;
	}
	if (progress->result == COMMIT_DONE)
	{
		progress->committed += progress->committing;
		progress->committing = 0;
	}
	return progress->result;
}

static char *
describe_progress(const Progress *progress)
{
	char	   *text = psprintf(UINT64_FORMAT " rows have been committed to server \"%s\", and stay committed.",
								progress->committed, progress->server_name);

	if (progress->truncated)
		return psprintf("Foreign table \"%s\" has been truncated, and stays so.", progress->truncated);
	if (progress->committing > 0 && (progress->unanswered || progress->result == COMMIT_IN_DOUBT))
		return psprintf("%s Rows " UINT64_FORMAT " to " UINT64_FORMAT " may or may not have been.",
						text, progress->committed + 1, progress->committed + progress->committing);
	return text;
}

static void
add_progress_to_error(void *arg)
{
	int			category = ERRCODE_TO_CATEGORY(geterrcode());
	ListCell   *cell;

	if (category == ERRCODE_SUCCESSFUL_COMPLETION || category == ERRCODE_WARNING)
		return;

	foreach(cell, all_progress)
	{
		Progress   *progress = lfirst(cell);

		if (!progress->is_running)
			continue;
		HOLD_INTERRUPTS();
		progress_await_commit(progress);
		RESUME_INTERRUPTS();
		append_error_detail(describe_progress(progress));
	}
}

/*
 * The callback is never taken off, and does nothing while no chunked write runs.
 * PG_TRY can drop it, so call this again before each COMMIT.
 */
void
progress_watch_errors(void)
{
	static ErrorContextCallback callback = {NULL, add_progress_to_error};
	ErrorContextCallback **link = &error_context_stack;

	while (*link && *link != &callback)
		link = &(*link)->previous;
	*link = &callback;
}

static void
warn_of_commits(int level)
{
	ListCell   *cell;

	foreach(cell, all_progress)
	{
		Progress   *progress = lfirst(cell);

		if (progress->level < level)
			continue;
		all_progress = foreach_delete_current(all_progress, cell);
		if (progress->committed > 0 || progress->committing > 0 || progress->truncated)
			ereport(WARNING,
					errcode(ERRCODE_WARNING),
					progress->truncated ?
					errmsg("rollback does not undo TRUNCATE of foreign table \"%s\"", progress->truncated) :
					errmsg("rollback does not undo " UINT64_FORMAT " rows committed in chunks",
						   progress->committed),
					errdetail_internal("%s", describe_progress(progress)));
	}
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	int			level = GetCurrentTransactionNestLevel();
	ListCell   *cell;

	if (event == SUBXACT_EVENT_ABORT_SUB)
		warn_of_commits(level);
	else if (event == SUBXACT_EVENT_COMMIT_SUB)
		foreach(cell, all_progress)
			((Progress *) lfirst(cell))->level = Min(((Progress *) lfirst(cell))->level, level - 1);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		warn_of_commits(1);
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		all_progress = NIL;
}

void
progress_init(void)
{
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	RegisterXactCallback(at_transaction_end, NULL);
}
