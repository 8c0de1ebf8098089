# Copyright (c) 2026, the bufscale contributors

# Properties of the pool's layout on random machines: up to 64 nodes, a pool of
# 4TB and memory pages of 1GB.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('jit = off');

plan skip_all => 'needs a 64-bit build'
  unless check_pg_config('#define SIZEOF_VOID_P 8');

# Sizes are in buffers here.  A room of -1 stands for "unknown".  Machines are
# of four sorts: alike and roomy nodes; any CPUs; any rooms; any of both.
sql($node, q{
	SELECT setseed(0.5);
	CREATE TABLE machines AS
	WITH sizes AS MATERIALIZED (
		SELECT id, current_setting('block_size')::bigint AS block,
			   CASE WHEN id % 7 = 0 THEN 64 ELSE ceil(64 ^ random())::int END AS nnodes,
			   CASE WHEN id % 5 = 0 THEN 2 ^ 29 ELSE 2 ^ random(4.00, 29.00) END::int AS pool,
			   ('{4096, 65536, 2097152, 1073741824}'::bigint[])[random(1, 4)] AS page_size,
			   ('{0, 0, 0, 0, 0, 0, 1, 7, 100, 1024}'::int[])[random(1, 10)] AS requested
		FROM generate_series(1, 2000) id)
	SELECT *, (page_size + block - 1) / block AS page,
		   ARRAY(SELECT CASE WHEN id & 1 = 0 THEN 8 ELSE random(1, 256) END
				 FROM generate_series(1, nnodes)) AS cpus,
		   ARRAY(SELECT CASE WHEN id & 2 = 0 THEN -1
							 WHEN random() < 0.1 THEN 0
							 ELSE (random() * (1 + id % 3) * 1.5 * pool / nnodes)::bigint * block END
				 FROM generate_series(1, nnodes)) AS rooms
	FROM sizes;

	CREATE TABLE parts AS
	SELECT id, l.* FROM machines,
		test_bufscale_numa_layout(requested, pool, page_size, cpus, rooms)
		WITH ORDINALITY l (first, buffers, node, partno);

	CREATE TABLE shares AS
	SELECT id, n, pool, page, page_size, block, cpus[n] AS cpus,
		   CASE rooms[n] WHEN -1 THEN pool ELSE rooms[n] / block END AS room,
		   rooms[n] = -1 OR rooms[n] / block >= page AS usable,
		   first, coalesce(buffers, 0) AS buffers, partitions, unevenness, adjacent
	FROM machines CROSS JOIN generate_series(1, nnodes) n
	LEFT JOIN (SELECT id, node / 2 + 1 AS n, min(first) AS first,
					  sum(buffers) AS buffers, count(*) AS partitions,
					  max(buffers) - min(buffers) AS unevenness,
					  max(partno) - min(partno) + 1 = count(*) AS adjacent
			   FROM parts WHERE node >= 0 GROUP BY 1, 2) p USING (id, n);

	CREATE TABLE totals AS
	SELECT id, sum(buffers) AS placed, count(*) FILTER (WHERE usable) AS nusable,
		   sum(least(room, pool)) FILTER (WHERE usable) AS all_room,
		   max((buffers - page - 1.0) / cpus) FILTER (WHERE usable) AS level
	FROM shares GROUP BY id;
	ANALYZE});

# The first query selects the cases that a property is about.
sub holds
{
	my ($cases, $property, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(
		sql($node,
			"SELECT count(*) > 20, min(id) FILTER (WHERE ($property) IS NOT TRUE)
			 FROM $cases"),
		't|', $name);
}

my $machines = 'machines JOIN totals USING (id)';
my $shares = 'shares JOIN totals USING (id) WHERE placed > 0';

holds(
	"$machines WHERE nnodes = 64 AND pool = 2 ^ 29 AND id % 35 = 0",
	'placed = pool',
	'the largest machines are placed');
holds(
	'(SELECT *, lead(first, 1, pool) OVER (PARTITION BY id ORDER BY partno) AS next
	  FROM parts JOIN (SELECT id, pool FROM machines) m USING (id)) p',
	'buffers > 0 AND first + buffers = next AND (partno > 1 OR first = 0)',
	'partitions tile the pool');
holds(
	'machines JOIN (SELECT id, count(*) FROM parts GROUP BY id) p USING (id)',
	'count = test_bufscale_layout(requested, pool, nnodes)',
	'there are as many as shared memory was sized for');
holds(
	"$machines WHERE nnodes <= pool",
	'placed = CASE WHEN nusable > 0 AND pool >= nusable * page THEN pool ELSE 0 END',
	'all of the pool is placed if each node can have a page, and else none');
holds(
	$shares,
	'CASE WHEN usable THEN buffers >= page ELSE buffers = 0 END',
	'a node gets at least a page if it has room for one, and else nothing');
holds(
	"$shares AND usable",
	'adjacent AND unevenness <= 1',
	'the partitions of a node are adjacent and even');
holds(
	"$shares AND all_room >= pool",
	'buffers <= room',
	'no node is overfilled if the pool fits');
holds(
	"$shares AND all_room < pool AND usable",
	'abs(buffers - room::numeric * pool / all_room) <= 1',
	'else all are overfilled alike');
holds(
	"$shares AND all_room >= pool AND usable AND buffers < room",
	'(buffers - page + 1.0) / cpus >= level',
	'a node with room to spare has no less per CPU than any other');
holds(
	'(SELECT id, max(buffers) - min(buffers) AS buffers,
			 max(partitions) - min(partitions) AS partitions
	  FROM shares WHERE id & 3 = 0 AND buffers > 0 GROUP BY id) s',
	'buffers <= 1 AND partitions = 0',
	'nodes that are alike get the same');

# Arrays of several element sizes, at addresses that are not aligned to pages
sql($node, q{
	CREATE TABLE ranges AS
	SELECT id, n, element, page_size, start, size,
		   pages[1] AS pages_start, pages[2] AS pages_size
	FROM shares, unnest(ARRAY[2, 64, block]) element,
		 LATERAL (SELECT (1::bigint << 45) + id * 1234624::bigint + first * element,
						 buffers * element) r (start, size),
		 test_bufscale_numa_pages(start, size, page_size) pages
	WHERE buffers > 0});
holds('ranges WHERE size < page_size',
	'pages_size = 0', 'a range of less than a page is not placed');
holds(
	'ranges WHERE size >= page_size',
	'pages_size > 0 AND pages_start % page_size = 0 AND pages_size % page_size = 0
	 AND abs(pages_start - start) <= page_size / 2
	 AND abs(pages_start + pages_size - start - size) <= page_size / 2',
	'any other gets whole pages, to the nearest boundary');
holds(
	'(SELECT *, lead(pages_start) OVER w AS next, lead(pages_size) OVER w AS next_size
	  FROM ranges WINDOW w AS (PARTITION BY id, element ORDER BY n)) r
	 WHERE pages_size > 0 AND next_size > 0',
	'pages_start + pages_size = next',
	'neighbours neither share a page nor leave one out');

done_testing();
