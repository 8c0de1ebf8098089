CREATE EXTENSION bufscale VERSION '1.0';
ALTER EXTENSION bufscale UPDATE;
\pset format unaligned
\pset tuples_only on

-- The partitions cover the pool.
SELECT min(first_buffer), sum(last_buffer - first_buffer + 1) = max(last_buffer),
       max(last_buffer) = (SELECT setting::int FROM pg_settings
                           WHERE name = 'shared_buffers')
FROM bufscale_partitions;

-- The whole pool is in use, and no more than shared memory is on huge pages.
SELECT ceiling_buffers = setting::int, target_buffers = ceiling_buffers,
       active_buffers = ceiling_buffers,
       huge_page_bytes BETWEEN 0 AND (SELECT sum(allocated_size) FROM pg_shmem_allocations)
FROM bufscale_pool, pg_settings WHERE name = 'shared_buffers';

-- There is a list per lock partition, and at least 32.
SELECT table_name, count(*), sum(entries + free_entries) > 0
FROM bufscale_freelists
WHERE table_name IN ('Shared Buffer Lookup Table', 'LOCK hash', 'PREDICATELOCK hash')
GROUP BY 1 ORDER BY table_name COLLATE "C";

SELECT name FROM bufscale_stats WHERE value >= 0;

-- The prefix is reserved.
SET bufscale.partitons = 4;

-- Anybody may ask for the version.
SET ROLE pg_database_owner;
SELECT bufscale_version() ~ '^[0-9]+(\.[0-9]+)+$';
RESET ROLE;

-- Only pg_monitor may look.
SET ROLE pg_database_owner;
SELECT * FROM bufscale_partitions;
SELECT * FROM bufscale_freelists;
SELECT * FROM bufscale_stats;
SELECT * FROM bufscale_partitions();
SELECT * FROM bufscale_freelists();
SELECT * FROM bufscale_stats();
SELECT * FROM bufscale_placement;
SELECT * FROM bufscale_placement();
SELECT * FROM bufscale_procs;
SELECT * FROM bufscale_procs();
SELECT * FROM bufscale_pool;
SELECT * FROM bufscale_pool();
SELECT * FROM bufscale_advice;
SELECT * FROM bufscale_advice();
SELECT * FROM bufscale_relations;
SELECT * FROM bufscale_relations();
SELECT * FROM bufscale_metrics;
SELECT * FROM bufscale_metrics();
SET ROLE pg_monitor;
SELECT stats_reset <= now() FROM bufscale_metrics;
SELECT bufscale_metrics_reset();
SELECT EXISTS (SELECT FROM bufscale_relations);
SELECT count(*) FROM bufscale_pool;
SELECT EXISTS (SELECT FROM bufscale_partitions),
       EXISTS (SELECT FROM bufscale_freelists),
       EXISTS (SELECT FROM bufscale_stats);
SELECT EXISTS (SELECT FROM bufscale_procs);
SELECT count(*) FROM bufscale_advice;
RESET ROLE;

-- This file began with an update from 1.0.  One from 1.1 adds the same view.
DROP EXTENSION bufscale;
CREATE EXTENSION bufscale VERSION '1.1';
SELECT to_regclass('bufscale_pool') IS NULL;
ALTER EXTENSION bufscale UPDATE TO '1.2';
SELECT count(*) FROM bufscale_pool;
