/*-------------------------------------------------------------------------
 *
 * stock_probe.c
 *	  Uses the server's internals as monitoring and direct-I/O extensions do.
 *
 * This is compiled against stock headers and loaded into the patched server,
 * so stock's struct layouts, flag bits and lock offsets are baked into it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "funcapi.h"
#include "storage/buf_internals.h"
#include "storage/proc.h"
#include "utils/rel.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(probe_lookup);
PG_FUNCTION_INFO_V1(probe_discard);
PG_FUNCTION_INFO_V1(probe_pins);
PG_FUNCTION_INFO_V1(probe_procs);

/*
 * Fill in the tag of a block of a relation's main fork; return its hash code.
 */
static uint32
make_tag(BufferTag *tag, Oid relid, BlockNumber block)
{
	Relation	rel = relation_open(relid, AccessShareLock);

	InitBufferTag(tag, &rel->rd_locator, MAIN_FORKNUM, block);
	relation_close(rel, NoLock);

	return BufTableHashCode(tag);
}

/*
 * Look up a tag, whose mapping lock the caller holds.  That lock keeps the
 * buffer from being given to another page, so the descriptor must agree.
 */
static BufferDesc *
find_buffer(BufferTag *tag, uint32 hash)
{
	int			buf_id = BufTableLookup(tag, hash);
	BufferDesc *desc;

	if (buf_id < 0)
		return NULL;

	desc = GetBufferDescriptor(buf_id);
	if (!BufferTagsEqual(&desc->tag, tag))
		elog(ERROR, "buffer %d does not hold block %u", buf_id, tag->blockNum);

	return desc;
}

/*
 * Return the buffer that holds a block, or NULL.
 */
Datum
probe_lookup(PG_FUNCTION_ARGS)
{
	BufferTag	tag;
	uint32		hash = make_tag(&tag, PG_GETARG_OID(0), PG_GETARG_INT32(1));
	LWLock	   *lock = BufMappingPartitionLock(hash);
	const BufferDesc *desc;

	LWLockAcquire(lock, LW_SHARED);
	desc = find_buffer(&tag, hash);
	LWLockRelease(lock);

	if (desc == NULL)
		PG_RETURN_NULL();
	PG_RETURN_INT32(BufferDescriptorGetBuffer(desc));
}

/*
 * Forget a block's buffer if it is clean and unpinned, as one would before
 * writing to the file directly.  Return whether that was done.
 */
Datum
probe_discard(PG_FUNCTION_ARGS)
{
	BufferTag	tag;
	uint32		hash = make_tag(&tag, PG_GETARG_OID(0), PG_GETARG_INT32(1));
	LWLock	   *lock = BufMappingPartitionLock(hash);
	BufferDesc *desc;
	bool		discard = false;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	desc = find_buffer(&tag, hash);
	if (desc != NULL)
	{
		uint32		state = LockBufHdr(desc);

		discard = BUF_STATE_GET_REFCOUNT(state) == 0 && !(state & BM_DIRTY);
		if (discard)
		{
			ClearBufferTag(&desc->tag);
			state &= ~(BUF_FLAG_MASK | BUF_USAGECOUNT_MASK);
		}
		UnlockBufHdr(desc, state);
	}
	if (discard)
		BufTableDelete(&tag, hash);
	LWLockRelease(lock);

	if (discard)
		StrategyFreeBuffer(desc);

	PG_RETURN_BOOL(discard);
}

/*
 * Pin a block, take its content lock without the buffer manager's help, and
 * return the reference count.
 */
Datum
probe_pins(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer		buffer = ReadBuffer(rel, PG_GETARG_INT32(1));
	BufferDesc *desc = GetBufferDescriptor(buffer - 1);
	uint32		state;

	LWLockAcquire(&desc->content_lock, PG_GETARG_BOOL(2) ? LW_EXCLUSIVE : LW_SHARED);
	state = LockBufHdr(desc);
	UnlockBufHdr(desc, state);
	LWLockRelease(&desc->content_lock);

	ReleaseBuffer(buffer);
	relation_close(rel, NoLock);

	PG_RETURN_INT32(BUF_STATE_GET_REFCOUNT(state));
}

/*
 * List the processes by walking allProcs without a lock, as samplers do.
 */
Datum
probe_procs(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);

	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		const PGPROC *proc = &ProcGlobal->allProcs[i];
		Datum		values[] = {Int32GetDatum(proc->pid), ObjectIdGetDatum(proc->databaseId)};
		bool		nulls[] = {false, false};

		if (DatumGetInt32(values[0]) != 0)
			tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}

	return (Datum) 0;
}
