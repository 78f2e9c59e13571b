/*-------------------------------------------------------------------------
 *
 * slots.c
 *	  Shared memory for each backend, made without preloading.
 *
 * PostgreSQL keeps a little of its main segment spare.  That holds only the handle
 * of a dynamic segment, which lasts until the server stops or crashes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "private.h"
#include "storage/dsm.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

/* A library with another layout may be loaded while this one's segment lives on. */
#define ANCHOR_NAME "tidb_fdw slots 1"

/* A worker's is its leader's.  NULL before attach_slots(), and late in exiting. */
Slot	   *my_slot;

static Slot *slots;

/* A FATAL error need not free the memory whose end would remove the entries. */
static void
at_detach(dsm_segment *segment, Datum arg)
{
	if (my_slot == &slots[MyProc - ProcGlobal->allProcs])
	{
		SpinLockAcquire(&my_slot->mutex);
		memset(my_slot->entries, 0, sizeof(my_slot->entries));
		my_slot->pid = 0;
		SpinLockRelease(&my_slot->mutex);
	}
	my_slot = slots = NULL;
}

static dsm_segment *
create_segment(void)
{
	dsm_segment *segment = dsm_create(mul_size(MaxBackends, sizeof(Slot)), 0);
	Slot	   *all = dsm_segment_address(segment);

	for (int i = 0; i < MaxBackends; i++)
	{
		all[i] = (Slot) {.override = NO_OVERRIDE};
		SpinLockInit(&all[i].mutex);
	}
	dsm_pin_segment(segment);
	return segment;
}

/* Return all MaxBackends of them. */
Slot *
attach_slots(void)
{
	dsm_handle *anchor;
	dsm_segment *segment;
	bool		found;

	if (likely(slots != NULL))
		return slots;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	anchor = ShmemInitStruct(ANCHOR_NAME, sizeof(dsm_handle), &found);
	if (!found)
		*anchor = DSM_HANDLE_INVALID;
	segment = *anchor == DSM_HANDLE_INVALID ? create_segment() : dsm_attach(*anchor);
	if (!segment)
		elog(ERROR, "could not attach to the shared memory of tidb_fdw");
	*anchor = dsm_segment_handle(segment);
	LWLockRelease(AddinShmemInitLock);

	on_dsm_detach(segment, at_detach, 0);
	dsm_pin_mapping(segment);
	slots = dsm_segment_address(segment);
	my_slot = slot_of(MyProc);
	return slots;
}

/* The process must be a backend or a worker, and not an auxiliary one. */
Slot *
slot_of(const PGPROC *proc)
{
	const PGPROC *leader = proc->lockGroupLeader;

	return &attach_slots()[(leader ? leader : proc) - ProcGlobal->allProcs];
}
