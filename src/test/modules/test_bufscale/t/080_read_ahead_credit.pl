# Copyright (c) 2026, the bufscale contributors

# Index scans read ahead only after they have had to wait for the disk.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleReadAheadTest;
use BufscaleTest;
use Test::More;

plan skip_all => 'only Linux tells which pages are cached' if $^O ne 'linux';

my $node = start_read_ahead_node();
my $query = 'SELECT count(pad) FROM t WHERE k BETWEEN 1000 AND 1999';
my $uncache = "SELECT test_bufscale_uncache('t');";

# Return the hints and the waits of some statements in a new session, and the
# pages that they read into the pool.
sub counts
{
	my ($before, $statements) = @_;
	my $counts = q{SELECT 'counts', read_ahead_hints, read_ahead_waits,
		pg_stat_get_xact_blocks_fetched('t'::regclass) - pg_stat_get_xact_blocks_hit('t'::regclass)
		FROM bufscale_metrics;};
	my @seen = sql($node,
		"BEGIN; @{[ evict_all() ]} $before; @{[ evict_all() ]} $counts $statements; $counts")
	  =~ /^counts\|(\d+)\|(\d+)\|(\d+)$/mg;

	return map { $seen[ $_ + 3 ] - $seen[$_] } 0 .. 2;
}

my ($hints, $waits, $reads) = counts('', $query);
ok($hints == 0 && $waits == 0 && $reads > 500,
	"with the pages in the kernel's cache: $hints hints, $waits waits");

($hints, $waits, $reads) = counts($uncache, $query);
ok($hints > 0.7 * $reads && $waits > 0,
	"on the disk: $hints hints and $waits waits for $reads reads");

foreach my $off ('bufscale.read_ahead = off', 'effective_io_concurrency = 0')
{
	($hints) = counts("$uncache SET $off", $query);
	is($hints, 0, "no hints with $off");
}

sql($node, 'ALTER TABLESPACE pg_default SET (effective_io_concurrency = 0)');
($hints) = counts($uncache, $query);
is($hints, 0, 'nor if the tablespace says so');
sql($node, 'ALTER TABLESPACE pg_default RESET (effective_io_concurrency)');

# A wait for the disk now and then must not cause many hints.
my $all = 'SELECT count(pad) FROM t WHERE k BETWEEN 0 AND 9999';
($hints, $waits, $reads) = counts(
	"SELECT count(pad) FROM t WHERE k >= 0;
	 SELECT setseed(0.5);
	 SELECT test_bufscale_uncache('t', random(0, 1999), 1) FROM generate_series(1, 20)",
	$all);
ok($waits > 0 && 2 * $hints + $waits <= 0.05 * $reads,
	"with 99% cached: $hints hints and $waits waits for $reads reads");

($hints) = counts("$uncache $query; SELECT count(pad) FROM t WHERE k >= 0", $all);
cmp_ok($hints, '<=', 100, 'the hints end once the pages have come to be cached');

$node->append_conf('postgresql.conf', 'debug_io_direct = data');
$node->restart;
($hints, $waits, $reads) = counts('SET bufscale.debug_read_ahead = on', $query);
ok($hints == 0 && $waits == 0 && $reads > 500, 'direct I/O has no hints');

done_testing();
