/*-------------------------------------------------------------------------
 *
 * sampling.c
 *	  How a process notes its requests for the sampled pages.
 *
 * Whether a page is in the sample depends on its tag alone, so all processes
 * agree, and every request for such a page is seen.  A process collects its
 * samples in private memory.  With each batch go its true counts of requests
 * and of misses.
 *
 * The advice divides the models' misses by that true count, and not by the
 * number of samples.  So it does not matter whether a page that is always hit,
 * such as the root of an index, happens to be in the sample.  Nor does such a
 * page fill the batch, since requests that come close together make one sample.
 *
 * THE BAR: a page is in the sample if its key is below a threshold.  But
 * requests must be counted too, and a process that asks for no sampled page
 * must still report now and then.  One comparison does all three.  The key is
 * compared with a "bar", which starts at the threshold and rises a little with
 * each request.  So it catches even a page that is not in the sample, usually
 * after a hundred requests and at the latest after 8192.  Whenever it catches a
 * page, its height tells how many requests there were, and it is lowered again.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/advice/sampling.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "storage/buf_hash.h"
#include "storage/bufscale_advice_internal.h"

/*
 * The sample is drawn so that about this many of its pages fit the pool.  The
 * error of the advice falls with the square root, and the cost rises in
 * proportion, so the higher number is only for pools in which it is a small
 * share.
 */
#define FEWEST_PAGES		1024
#define MOST_PAGES			4096
#define SMALL_SHARE			(1.0 / 64)
#define LARGEST_SHARE		0.25

/*
 * A batch is full with the samples of about this many requests.  Longer ones
 * would write shared memory less often, but the models would see the requests
 * of different processes further out of order.
 */
#define REQUESTS_PER_BATCH	256
#define MIN_BATCH_SAMPLES	4

/*
 * A scan that follows another hits in that one's ring, which is short.  The
 * models must see both in nearly the true order, so a sample of a sequential
 * scan fills a batch as much as so many others.
 */
#define SCAN_WEIGHT			(REQUESTS_PER_BATCH / BUFFER_SCAN_BATCH_REQUESTS)

/* A batch that is not full ends when it has taken so many times as long. */
#define BATCH_PATIENCE		4

/* A read stream asks for at most this many blocks before it pins the first. */
#define SCAN_NOTES			MAX_IO_COMBINE_LIMIT

StaticAssertDecl(BUFFER_BATCH_MAX_SAMPLES <= PG_UINT8_MAX, "positions must fit a byte");

/* At first the bar catches any page, so that we find out what to sample. */
uint64		BufferSampleBar = PG_UINT32_MAX;
uint32		BufferSampleMisses = 0;

/* Where the bar was last lowered to */
static uint64 bar_start = PG_UINT32_MAX;

/* While no samples are wanted, its pool_size is zero and it stays empty. */
static BufferSampleBatch batch;
static int	batch_weight;

/* These follow from batch.pool_size; see begin_batch(). */
static uint32 threshold = 0;
static int	full_samples;
static uint32 full_requests = 0;
static int	repeat_distance;

/* By the low byte of a page's hash, where in the batch it may be */
static uint8 positions[PG_UINT8_MAX + 1];

/* By block number, the sampled pages that a scan is about to ask for */
static struct
{
	uint32		key;
	BlockNumber nblocks;		/* of the scan, or zero if there is none */
}			scan_notes[SCAN_NOTES];

/*
 * Returns the share of all pages that is sampled.
 */
double
BufferSampleRate(int pool_size)
{
	double		pages = Min(Max(pool_size * SMALL_SHARE, FEWEST_PAGES), MOST_PAGES);

	Assert(pool_size > 0);
	return Min(pages / pool_size, LARGEST_SHARE);
}

/* Count the requests that have raised the bar, and lower it. */
static inline void
lower_bar(void)
{
	Assert(BufferSampleBar >= bar_start);
	batch.requests += (BufferSampleBar - bar_start) / BUFFER_SAMPLE_BAR_STEP;
	BufferSampleBar = bar_start = threshold;
}

static void
begin_batch(void)
{
	int			pool_size = BufferSampleQueueWants();

	if (pool_size == 0)
		threshold = full_requests = 0;
	else if (pool_size != batch.pool_size)
	{
		double		rate = BufferSampleRate(pool_size);

		threshold = (uint32) (rate * PG_UINT32_MAX);
		full_samples = Max((int) (rate * REQUESTS_PER_BATCH), MIN_BATCH_SAMPLES);
		full_requests = (uint32) (BATCH_PATIENCE * full_samples / rate);

		/*
		 * Even the smallest model still has a page after so few others.  That
		 * leaves out what other processes ask for meanwhile, so with very
		 * many of them the small models hit too often.
		 */
		repeat_distance = (int) (rate * pool_size / 32);
		Assert(full_samples <= BUFFER_BATCH_MAX_SAMPLES);
	}
	batch.pool_size = pool_size;
	batch.requests = batch.nsamples = batch_weight = BufferSampleMisses = 0;
	BufferSampleBar = bar_start = threshold;
}

/*
 * Pass on what this process has collected.  This neither waits nor fails.
 */
void
BufferSampleFlush(void)
{
	lower_bar();
	batch.misses = BufferSampleMisses;
	if (batch.pool_size != 0 && (batch.requests > 0 || batch.nsamples > 0))
		BufferSampleQueuePut(&batch);
	begin_batch();
}

static inline uint32
hash_relation(Oid dbOid, RelFileNumber relNumber)
{
	return (uint32) murmurhash64((uint64) dbOid << 32 | relNumber);
}

static inline void
add_sample(BufferSample sample)
{
	Assert(batch.pool_size != 0 && batch.nsamples < full_samples);

	positions[(uint8) sample.page] = batch.nsamples;
	batch.samples[batch.nsamples++] = sample;
	batch_weight += sample.scan_length > 0 && sample.scan_length < BUFFER_SCAN_ENDLESS ? SCAN_WEIGHT : 1;
	if (batch_weight >= full_samples)
		BufferSampleFlush();
}

/* If the page is among our last few samples, count a repeat there. */
static inline bool
add_repeat(uint32 page)
{
	int			position = positions[(uint8) page];
	BufferSample *sample = &batch.samples[position];

	if (position >= batch.nsamples || batch.nsamples - position > repeat_distance ||
		sample->page != page)
		return false;
	sample->repeats = Min(sample->repeats + 1, BM_MAX_USAGE_COUNT);
	return true;
}

/*
 * The bar has caught a page that a scan is about to ask for.
 */
void
BufferSampleScan(uint32 key, BlockNumber block, BlockNumber nblocks)
{
	/* A shorter scan has no ring in a pool of an eighth of the size either. */
	if (key < threshold && block != InvalidBlockNumber && nblocks > batch.pool_size / 32)
	{
		scan_notes[block % SCAN_NOTES].key = key;
		scan_notes[block % SCAN_NOTES].nblocks = nblocks;
	}
}

/* Returns the scan_length for a request, and uses up its note. */
static inline uint16
scan_length(uint32 key, BlockNumber block, BufferAccessStrategy strategy)
{
	uint64		nblocks = scan_notes[block % SCAN_NOTES].nblocks;

	if (nblocks == 0 || scan_notes[block % SCAN_NOTES].key != key)
		return strategy != NULL ? BUFFER_SCAN_ENDLESS : 0;

	scan_notes[block % SCAN_NOTES].nblocks = 0;
	return Min((nblocks * BUFFER_SCAN_UNITS_PER_POOL - 1) / batch.pool_size + 1,
			   BUFFER_SCAN_ENDLESS - 1);
}

/*
 * The bar has caught a page that is about to be looked up.
 */
void
BufferSampleRequest(const BufferTag *tag, BufferAccessStrategy strategy)
{
	uint32		key = BufferSampleKeyOfTag(tag);

	lower_bar();
	if (key < threshold)
	{
		uint32		page = BufferTagHash(tag);
		uint16		length = scan_length(key, tag->blockNum, strategy);

		if (length > 0 || !add_repeat(page))
		{
			BufferSample sample = {
				.page = page,
				.relation = hash_relation(tag->dbOid, BufTagGetRelNumber(tag)),
				.scan_length = length,
				.kind = BUFFER_SAMPLE_REQUEST
			};

			add_sample(sample);
		}
	}
	if (batch.requests >= full_requests)
		BufferSampleFlush();
}

/*
 * A page has been added to its relation.  That takes a buffer, but is neither a
 * request nor a miss.
 */
void
BufferSampleExtension(const BufferTag *tag, BufferAccessStrategy strategy)
{
	if (BufferSampleKeyOfTag(tag) < threshold)
	{
		BufferSample sample = {
			.page = BufferTagHash(tag),
			.relation = hash_relation(tag->dbOid, BufTagGetRelNumber(tag)),
			.scan_length = strategy != NULL ? BUFFER_SCAN_ENDLESS : 0,
			.kind = BUFFER_SAMPLE_EXTENSION
		};

		add_sample(sample);
	}
}

/*
 * All pages of these relations are being dropped.  A larger pool would hold
 * some that the real one does not, so it is not enough to watch pages leave.
 */
void
BufferSampleDrop(SMgrRelation *rels, int nrels)
{
	for (int i = 0; i < nrels && batch.pool_size != 0; i++)
	{
		const RelFileLocator *locator = &rels[i]->smgr_rlocator.locator;
		BufferSample sample = {
			.relation = hash_relation(locator->dbOid, locator->relNumber),
			.kind = BUFFER_SAMPLE_DROP
		};

		add_sample(sample);
	}

	/* The session may now be idle for long. */
	BufferSampleFlush();
}
