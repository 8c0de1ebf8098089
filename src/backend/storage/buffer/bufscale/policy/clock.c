/*-------------------------------------------------------------------------
 *
 * clock.c
 *	  The clock: PostgreSQL's own replacement policy.
 *
 * The hand lowers the usage count of each unpinned buffer that it passes, and
 * takes the first whose count is zero already.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/clock.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/pg_prefetch.h"
#include "storage/bufscale_policy.h"
#include "storage/bufscale_pool.h"

/* The policy in force, as a BufscaleReplacement */
int			bufscale_replacement = BUFSCALE_REPLACEMENT_HOTCOLD;

BufferDesc *
BufferClockFindVictim(BufferSearch *search)
{
	while (search->passed < BUFFER_SEARCH_LIMIT)
	{
		BufferDesc *buf = GetBufferDescriptor(BufferHandTick(BUFFER_MAIN_HAND));
		bool		unpinned = BufferSearchLock(search, buf);
		uint32		usage = BufferSearchUsage(search);

		if (usage == 0 && BufferSearchMayTake(search, buf))
			return buf;
		BufferSearchPass(search, buf, unpinned && usage > 0 ? usage - 1 : usage);
	}
	return NULL;
}

bool
BufferClockWouldEvict(int buf_id, uint32 usage)
{
	return usage == 0;
}

int
BufferClockGuessVictim(void)
{
	int			count;
	int			first = BufferHandUpcoming(&count);
	int			victim = -1;

	for (int i = 0; i < Min(count, 2 * BUFFER_GUESS_HORIZON); i++)
	{
		BufferDesc *buf = GetBufferDescriptor(first + i);
		uint32		state;

		if (i >= BUFFER_GUESS_HORIZON || victim >= 0)
		{
			pg_prefetch_line(buf);
			continue;
		}
		state = pg_atomic_read_u32(&buf->state);
		if (BUF_STATE_GET_USAGECOUNT(state) == 0 && BufferIsEvictable(first + i, state))
			victim = first + i;
	}
	return victim;
}
