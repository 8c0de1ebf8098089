# Copyright (c) 2026, the bufscale contributors

# A bitmap heap scan hints its next pages, once a sample has come from the disk.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleReadAheadTest;
use BufscaleTest;
use Test::More;

my $node = start_read_ahead_node("enable_bitmapscan = on\nenable_indexscan = off");
my @heap = (only => 't');

sql($node, 'CREATE INDEX t_random ON t ((abs(hashint4(id)) % 200)); ANALYZE t');
my $query = 'SELECT pad FROM t WHERE abs(hashint4(id)) % 200 = 7';

hints_most($node, $query, 'scattered pages', @heap, share => 0.8);
hints_most($node, "$query LIMIT 100", 'a limit', @heap, share => 0.6, waste => 0.1);
hints_none($node, "$query LIMIT 1", 'LIMIT 1', @heap);
hints_none($node, 'SELECT pad FROM t WHERE id BETWEEN 1000 AND 9999', 'a run of pages',
	@heap, but => 3);
hints_most($node, "SELECT s.pad FROM generate_series(1, 3) g,
	LATERAL (SELECT pad FROM t WHERE abs(hashint4(id)) % 200 = g OFFSET 0) s",
	'rescans', @heap, share => 0.7);

my ($hinted, $read, $wasted) =
  trace($node, "DECLARE c CURSOR FOR $query;" . 'MOVE c;' x 100, @heap);
ok($hinted > 0 && $wasted <= $read / 3, "single fetches: $read read, $hinted hinted, $wasted in vain");

SKIP:
{
	skip 'only Linux tells which pages are cached', 2 if $^O ne 'linux';

	my $hints = 'SELECT read_ahead_hints FROM bufscale_metrics';
	sql($node, 'SET enable_seqscan = on; SELECT count(pad) FROM t;' . evict_all());
	my $before = sql($node, $hints);

	sql($node, $query);
	is(sql($node, $hints), $before, "no hints for pages in the kernel's cache");
	sql($node, evict_all() . "SELECT test_bufscale_uncache('t'); $query");
	cmp_ok(sql($node, $hints) - $before, '>', 100, 'many for pages on the disk');
}

done_testing();
