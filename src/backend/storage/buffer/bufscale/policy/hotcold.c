/*-------------------------------------------------------------------------
 *
 * hotcold.c
 *	  Replacement that lets pages which are used again outstay the clock.
 *
 * A clock gives a page that is read once nearly as long as one that is wanted
 * every so often.  This policy runs the clock, with the same usage counts, and
 * also keeps a longer history: a page gains a "life" in each lap of the main
 * hand in which it is hit.  It is "protected" while it has a life, and
 * "probationary" before.  Hits before the hand first comes do not count, since
 * one query often uses a page several times, which says nothing about the next.
 *
 * Where the clock would evict a protected page, the main hand may "spare" it.
 * The page is then "overdue", and stays until it is hit or its lives are gone.
 * hotcold_balance.c sets a "target" for the number of overdue pages.  While
 * there are more, victims come from a second hand, the "aging hand", which looks
 * at overdue pages only and takes a life from each.
 *
 * 	miss --> probationary ---------------------------------> evicted
 * 	              |           main hand, at usage 0            ^  ^
 * 	              | hit                                        |  |
 * 	              v           the same, if it is not spared    |  |
 * 	          protected ---------------------------------------+  |
 * 	            ^   |                                             |
 * 	        hit |   | spared                                      |
 * 	            |   v         aging hand, at the last life        |
 * 	           overdue -------------------------------------------+
 *
 * All other pages thus live under a clock that is smaller by the overdue ones.
 * That is the only way to lose to the plain clock, and with a target of zero the
 * plain clock is what remains.
 *
 * A page that was evicted lately, as hotcold_ghosts.c can tell, comes in with
 * one life.
 *
 * A hit only raises the usage count.  The caller of a function that takes a
 * buf_id must keep others from that buffer's HotColdPage.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/policy/hotcold.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/buf_internals.h"
#include "storage/bufscale_policy_hotcold.h"

/* This is as many as HotColdPage has room for. */
#define MAX_LIVES			7

/*
 * A page with fewer lives is spared only if there is room under the target.  If
 * each page of a long loop could displace another, none would stay long enough
 * to be hit.
 */
#define LIVES_TO_DISPLACE	2

/* With no limit, one search could make much of the pool overdue for nothing. */
#define SPARES_PER_SEARCH	8

/*
 * A search skips at most so many buffers.  To seek overdue pages that are rarer
 * than one in SCARCE would take too much of that, so they are left to the main
 * hand.
 */
#define PATIENCE			2048
#define SCARCE				(PATIENCE / 8)

StaticAssertDecl(sizeof(HotColdPage) == 1, "a HotColdPage must be stored in one step");

/*
 * Every change of a HotColdPage is made here, so the counts of buffers are exact.
 */
void
HotColdSetPage(HotCold *policy, int buf_id, HotColdPage page)
{
	HotColdPage old = policy->pages[buf_id];

	Assert(!page.overdue || (page.lives > 0 && page.seen == 0 && !page.in_ring));

	/* A ring that goes round writes nothing. */
	if (memcmp(&old, &page, sizeof(page)) == 0)
		return;

	policy->pending[HOTCOLD_PROTECTED] += (page.lives > 0) - (old.lives > 0);
	policy->pending[HOTCOLD_OVERDUE] += page.overdue - old.overdue;
	policy->pages[buf_id] = page;
}

void
HotColdBeginSearch(HotCold *policy, HotColdSearch *search)
{
	int			scarce = policy->size / SCARCE;

	HotColdEarn(policy, HOTCOLD_SEARCH);
	search->overdue = HotColdBuffers(policy, HOTCOLD_OVERDUE);
	search->target = HotColdTarget(policy);
	search->spares_left = SPARES_PER_SEARCH;
	search->passed_overdue = false;
	if (search->target <= scarce)
		search->target = 0;

	/*
	 * The count can be too high by what idle processes have pending.  Then
	 * the aging hand finds nothing, which we risk only once in a batch.
	 */
	if (policy->gave_up || (search->target == 0 && search->overdue <= scarce))
		search->patience = 0;
	else
		search->patience = PATIENCE;
}

/* The main hand has come to a page that has been used since it was last at 0. */
static inline void
lower_usage(HotCold *policy, HotColdPage *page, uint32 *usage, bool dirty)
{
	bool		was_overdue = page->overdue;

	Assert(*usage > 0 && (*usage > page->seen || !was_overdue));

	if (*usage > page->seen)
	{
		policy->pending[HOTCOLD_PROMOTIONS] += page->lives == 0;
		page->lives = Min(page->lives + 1, MAX_LIVES);
	}

	/* The clock would have read an overdue page anew, behind the hand. */
	if (was_overdue)
		policy->pending[HOTCOLD_GAINS]++;
	else
		(*usage)--;
	page->seen = *usage;
	page->overdue = false;

	if (was_overdue && !dirty)
		HotColdEarn(policy, HOTCOLD_GAIN);
	if (*usage == 0 && dirty)
		HotColdEarn(policy, HOTCOLD_WRITE);
}

static inline bool
should_spare(const HotColdSearch *search, HotColdPage page)
{
	if (search->patience == 0 || search->target == 0 || search->spares_left == 0)
		return false;
	return page.lives >= (search->overdue < search->target ? 1 : LIVES_TO_DISPLACE);
}

/*
 * A hand has come to an unpinned buffer.  Returns whether that is the victim, and
 * if not, sets its new usage count.  may_take says whether the page could go, and
 * matters only at a count of zero.
 */
bool
HotColdVisit(HotCold *policy, HotColdSearch *search, int buf_id,
			 uint32 *usage, bool dirty, bool may_take)
{
	HotColdPage old = policy->pages[buf_id];
	HotColdPage page = old;

	page.in_ring = false;
	if (HotColdUsesAgingHand(search))
	{
		/* HotColdSkips() may have been out of date. */
		if (!page.overdue || *usage > 0)
			return false;
		if (!may_take)
			page.overdue = false;
		else if (page.lives > 1)
			page.lives--;
		else
			return true;
	}
	else if (*usage > 0)
		lower_usage(policy, &page, usage, dirty);
	else if (!may_take)
		page.overdue = false;
	else if (should_spare(search, page))
	{
		page.overdue = search->passed_overdue = true;
		page.seen = 0;
		search->spares_left--;
	}
	else
	{
		policy->pending[HOTCOLD_EARLY_EVICTIONS] += search->passed_overdue && !page.overdue;
		return true;
	}

	search->overdue += page.overdue - old.overdue;
	HotColdSetPage(policy, buf_id, page);
	return false;
}

/*
 * The page with this hash has been evicted from a buffer.
 */
void
HotColdPageEvicted(HotCold *policy, int buf_id, uint32 hashcode)
{
	const HotColdPage no_page = {0};
	HotColdPage page = policy->pages[buf_id];

	/* A ring that takes its own buffer again displaces nothing. */
	if (page.in_ring)
		return;

	policy->pending[page.lives > 0 ? HOTCOLD_PROTECTED_EVICTIONS : HOTCOLD_PROBATIONARY_EVICTIONS]++;
	policy->pending[HOTCOLD_OVERDUE_EVICTIONS] += page.overdue;
	HotColdLeaveGhost(policy, hashcode, page.overdue);
	if (page.overdue)
		HotColdEarn(policy, HOTCOLD_WASTE);
	HotColdSetPage(policy, buf_id, no_page);
	HotColdChanged(policy);
}

/*
 * A page has come into a buffer, with a usage count of 1.  With extending, it has
 * not existed before.  Returns whether the caller is to raise the count to 2,
 * which takes the page out of its ring.
 */
bool
HotColdPageCameIn(HotCold *policy, int buf_id, uint32 hashcode, bool for_ring,
				  bool extending)
{
	/* No count is above the maximum, so the hand will see no hit at first. */
	HotColdPage page = {.seen = BM_MAX_USAGE_COUNT,.in_ring = for_ring};
	bool		was_protected = policy->pages[buf_id].lives > 0;
	HotColdGhost ghost = extending ? HOTCOLD_NO_GHOST : HotColdTakeGhost(policy, hashcode);

	if (ghost == HOTCOLD_YOUNG_GHOST)
		HotColdEarn(policy, HOTCOLD_LOSS);

	/*
	 * A page that we lost to the overdue ones must leave its ring, or each
	 * scan would miss it.  Without those, it would displace the pages that
	 * the scan comes to next.
	 */
	if (ghost == HOTCOLD_YOUNG_GHOST &&
		HotColdBuffers(policy, HOTCOLD_OVERDUE) > policy->size / SCARCE)
	{
		policy->pending[HOTCOLD_LOSSES]++;
		page.in_ring = false;
	}
	if (ghost != HOTCOLD_NO_GHOST && !page.in_ring)
	{
		policy->pending[HOTCOLD_GHOST_HITS]++;
		page.lives = 1;
		page.seen = for_ring ? 2 : 1;
	}

	/* If the buffer's last page was dropped, it has been counted until now. */
	HotColdSetPage(policy, buf_id, page);
	if (!page.in_ring || was_protected)
		HotColdChanged(policy);
	return for_ring && !page.in_ring;
}
