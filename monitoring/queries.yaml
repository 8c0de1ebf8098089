# Queries for Prometheus's PostgreSQL exporter:
#
#   DATA_SOURCE_NAME='host=/run/postgresql user=prometheus dbname=postgres' \
#       prometheus-postgres-exporter --extend.query-path=queries.yaml
#
# The role needs pg_monitor, and the database version 1.4 or later of the bufscale extension,
# whose schema must be in the role's search_path.
# A metric is named after its section and its column, as in bufscale_pool_active_buffers.
# "master: true" keeps a query from running in the databases that the exporter discovers.

bufscale:
  master: true
  query: |
    SELECT
      freelist_allocations AS freelist_allocations_total,
      clock_allocations AS clock_allocations_total,
      clock_ticks AS clock_ticks_total,
      searches_cut_short AS searches_cut_short_total,
      pool_searches AS pool_searches_total,
      evict_lock_waits AS evict_lock_waits_total,
      evictions_avoided AS evictions_avoided_total,
      local_allocations AS local_allocations_total,
      remote_allocations AS remote_allocations_total,
      cold_evictions AS cold_evictions_total,
      hot_evictions AS hot_evictions_total,
      early_evictions AS early_evictions_total,
      promotions AS promotions_total,
      demotions AS demotions_total,
      ghost_hits AS ghost_hits_total,
      overdue_hits AS overdue_hits_total,
      early_misses AS early_misses_total,
      fed_allocations AS fed_allocations_total,
      fed_in_vain AS fed_in_vain_total,
      feed_wakeups AS feed_wakeups_total,
      keep_refusals AS keep_refusals_total,
      huge_page_refusals AS huge_page_refusals_total,
      hash_borrows AS hash_borrows_total,
      hot_page_marks AS hot_page_marks_total,
      hot_page_revocations AS hot_page_revocations_total,
      read_ahead_hints AS read_ahead_hints_total,
      read_ahead_waits AS read_ahead_waits_total,
      guard_shrinks AS guard_shrinks_total,
      cold_buffers,
      cold_target,
      overdue_buffers,
      fed_buffers,
      kept_buffers,
      hot_pages_marked,
      longest_search,
      fingerprints_usable,
      stats_reset AS stats_reset_timestamp_seconds
    FROM bufscale_metrics
  metrics:
    - freelist_allocations_total:
        usage: COUNTER
        description: Buffers taken from a freelist.
    - clock_allocations_total:
        usage: COUNTER
        description: Buffers taken by eviction.
    - clock_ticks_total:
        usage: COUNTER
        description: Steps of the clock hands.
    - searches_cut_short_total:
        usage: COUNTER
        description: Searches for a victim that settled for the least used buffer.
    - pool_searches_total:
        usage: COUNTER
        description: Searches for a victim that had to go over the whole pool.
    - evict_lock_waits_total:
        usage: COUNTER
        description: Waits for another process that missed the same page.
    - evictions_avoided_total:
        usage: COUNTER
        description: Such waits after which the page was there.
    - local_allocations_total:
        usage: COUNTER
        description: Buffers taken on the taker's NUMA node.
    - remote_allocations_total:
        usage: COUNTER
        description: Buffers taken on another NUMA node.
    - cold_evictions_total:
        usage: COUNTER
        description: Cold pages evicted.
    - hot_evictions_total:
        usage: COUNTER
        description: Hot pages evicted.
    - early_evictions_total:
        usage: COUNTER
        description: Cold pages evicted sooner than the clock would have.
    - promotions_total:
        usage: COUNTER
        description: Pages that a hit made hot.
    - demotions_total:
        usage: COUNTER
        description: Hot pages evicted after being overdue too long.
    - ghost_hits_total:
        usage: COUNTER
        description: Pages that came back so soon that they started hot.
    - overdue_hits_total:
        usage: COUNTER
        description: Estimated reads that hotcold saved, compared with clock.
    - early_misses_total:
        usage: COUNTER
        description: Estimated reads that hotcold caused, compared with clock.
    - fed_allocations_total:
        usage: COUNTER
        description: Victims of the background writer that were used.
    - fed_in_vain_total:
        usage: COUNTER
        description: Victims of the background writer that were in use again.
    - feed_wakeups_total:
        usage: COUNTER
        description: Times that the background writer was woken for victims.
    - keep_refusals_total:
        usage: COUNTER
        description: Pages of kept relations beyond bufscale.keep_limit.
    - huge_page_refusals_total:
        usage: COUNTER
        description: Times that the kernel gave no transparent huge page.
    - hash_borrows_total:
        usage: COUNTER
        description: Refills of a hash table's freelist from another.
    - hot_page_marks_total:
        usage: COUNTER
        description: Times that a page was marked under bufscale.hot_pages.
    - hot_page_revocations_total:
        usage: COUNTER
        description: Times that a page lost that mark.
    - read_ahead_hints_total:
        usage: COUNTER
        description: Pages that the kernel was asked to read ahead.
    - read_ahead_waits_total:
        usage: COUNTER
        description: Reads of single pages that had to wait for the disk.
    - guard_shrinks_total:
        usage: COUNTER
        description: Times that the memory guard made the pool smaller.
    - cold_buffers:
        usage: GAUGE
        description: Buffers that are not hot.
    - cold_target:
        usage: GAUGE
        description: Buffers that would be cold if all that may be were overdue.
    - overdue_buffers:
        usage: GAUGE
        description: Hot pages that the clock would have evicted.
    - fed_buffers:
        usage: GAUGE
        description: Victims that the background writer has queued.
    - kept_buffers:
        usage: GAUGE
        description: Buffers that are kept.
    - hot_pages_marked:
        usage: GAUGE
        description: Pages that are marked under bufscale.hot_pages.
    - longest_search:
        usage: GAUGE
        description: Most buffers that one search has inspected since the start.
    - fingerprints_usable:
        usage: GAUGE
        description: 0 if DROP has to read every buffer header, else 1.
    - stats_reset_timestamp_seconds:
        usage: GAUGE
        description: When the counters last started from zero.

bufscale_pool:
  master: true
  query: |
    SELECT ceiling_buffers, target_buffers, active_buffers, huge_page_bytes, pinned_buffers,
           coalesce(memory_limit_bytes, 0) AS memory_limit_bytes, withheld_buffers,
           warming_pages, warmed_pages,
           state = 'waiting for pins' AS waiting_for_pins,
           state = 'short of memory' AS short_of_memory,
           state = 'writes failing' AS writes_failing,
           current_setting('block_size')::int AS buffer_size_bytes
    FROM bufscale_pool
  metrics:
    - ceiling_buffers:
        usage: GAUGE
        description: Buffers that shared_buffers allows.
    - target_buffers:
        usage: GAUGE
        description: Buffers that the server is meant to use.
    - active_buffers:
        usage: GAUGE
        description: Buffers that it may use at present.
    - huge_page_bytes:
        usage: GAUGE
        description: Shared memory that lies on huge pages.
    - pinned_buffers:
        usage: GAUGE
        description: Pinned buffers that hold up a shrink.
    - memory_limit_bytes:
        usage: GAUGE
        description: The memory limit that the guard keeps to, or 0 if there is none.
    - withheld_buffers:
        usage: GAUGE
        description: Buffers of the target that the memory guard holds back.
    - warming_pages:
        usage: GAUGE
        description: Pages that the latest warming of the cache set out to read.
    - warmed_pages:
        usage: GAUGE
        description: Those that it has dealt with so far.
    - waiting_for_pins:
        usage: GAUGE
        description: 1 if a shrink is waiting for pins, else 0.
    - short_of_memory:
        usage: GAUGE
        description: 1 if the pool stays below its target for lack of memory, else 0.
    - writes_failing:
        usage: GAUGE
        description: 1 if shrinking has paused at a failed write, else 0.
    - buffer_size_bytes:
        usage: GAUGE
        description: The size of one buffer.

# The label is the size as a multiple of the present one, so that a series outlasts a resize.
# The sizes are whole eighths of the present one, and the largest is four times that. There are
# no samples until the server has seen enough of the load.
bufscale_advice:
  master: true
  query: |
    SELECT trim_scale(round(32.0 * buffers / largest) / 8)::text AS multiple,
           buffers, miss_ratio, reads_factor
    FROM (SELECT *, max(buffers) OVER () AS largest FROM bufscale_advice) advice
    WHERE miss_ratio IS NOT NULL
  metrics:
    - multiple:
        usage: LABEL
        description: The size, as a multiple of the present one.
    - buffers:
        usage: GAUGE
        description: The buffers in a pool of this size.
    - miss_ratio:
        usage: GAUGE
        description: The share of requests that would miss at this size.
    - reads_factor:
        usage: GAUGE
        description: Reads at this size, as a multiple of those at present.

# These are the 20 relations with the most buffers in the exporter's database. Files that have no
# name yet, such as those of an open transaction, are summed up under empty names. The view reads
# every buffer header, so its result is kept for a minute.
bufscale_relation:
  master: true
  cache_seconds: 60
  query: |
    SELECT current_database() AS datname,
           coalesce(nspname, '') AS schemaname, coalesce(relname, '') AS relname,
           sum(buffers) AS buffers, sum(dirty) AS dirty_buffers,
           sum(hot) AS hot_buffers, sum(kept) AS kept_buffers
    FROM (SELECT * FROM bufscale_relations ORDER BY buffers DESC, relation LIMIT 20) largest
      LEFT JOIN pg_class c ON c.oid = relation
      LEFT JOIN pg_namespace n ON n.oid = relnamespace
    GROUP BY 2, 3
  metrics:
    - datname:
        usage: LABEL
        description: The database.
    - schemaname:
        usage: LABEL
        description: The relation's schema.
    - relname:
        usage: LABEL
        description: The relation.
    - buffers:
        usage: GAUGE
        description: Buffers that hold pages of the relation.
    - dirty_buffers:
        usage: GAUGE
        description: Those that are dirty.
    - hot_buffers:
        usage: GAUGE
        description: Those that are hot.
    - kept_buffers:
        usage: GAUGE
        description: Those that are kept.
