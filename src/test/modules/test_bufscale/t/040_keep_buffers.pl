# Copyright (c) 2026, the bufscale contributors

# Kept pages stay in the pool, within the limit, and never fail an allocation.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleKeepTest;
use BufscaleTest;
use Test::More;

my $node = start_keep_node();

sparse_table($node, $_, 100) foreach qw(hot other);
sparse_table($node, 'wide', 400);

sub resident
{
	my ($table) = @_;

	return sql($node, "SELECT util.resident('$table')");
}

sub count_becomes
{
	my ($count, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return becomes(sub { kept_count($node) }, $count, $name);
}

sql($node, "SELECT util.load('hot'), util.load('other')");
is(kept_count($node), 0, 'nothing is kept by default');
set_on_server($node, 'bufscale.keep_relations', 'hot');
count_becomes(100, 'a reload keeps pages that are in the pool already');
churn($node);
is(resident('hot'), 100, 'they outlast a load of ten times the pool');
cmp_ok(resident('other'), '<', 50, 'which evicts those of another table');
is_consistent($node, 'after the load');

# The same goes for the clock, and for a background writer that evicts.
set_on_server($node, 'bufscale.replacement', 'clock');
set_on_server($node, 'bufscale.bgwriter_feed', 'evict');
set_on_server($node, 'bgwriter_lru_maxpages', 1000);
becomes(sub { churn($node); stat_value($node, 'fed_allocations') > 100 ? 1 : 0 },
	1, 'the background writer feeds');
is(resident('hot'), 100, 'and neither it nor the clock takes kept pages');
set_on_server($node, 'bgwriter_lru_maxpages', 0);
set_on_server($node, 'bufscale.replacement', 'hotcold');

foreach my $mode (qw(fast immediate))
{
	$node->stop($mode);
	$node->start;
	sql($node, "SELECT util.load('hot')");
	churn($node);
	is(resident('hot'), 100, "kept again after a stop in mode $mode");
}

sql($node, "SELECT pg_buffercache_evict_relation('hot')");
is(kept_count($node), 0, 'kept pages can be evicted on request');

# The limit.  These steps need a page that is read once to stay for a while
# although it is not kept, which only the clock promises.

set_on_server($node, 'bufscale.replacement', 'clock');
churn($node);
sql($node, "SELECT util.load('hot'), util.load('wide')");
set_on_server($node, 'bufscale.keep_relations', 'hot, wide');
count_becomes(250, 'a quarter of the pool is kept at most');
set_on_server($node, 'bufscale.keep_limit', 5);
count_becomes(50, 'a lower limit lets buffers go at once');
churn($node);
cmp_ok(resident('hot') + resident('wide'), '<', 150, 'and they are reused');
is(kept_count($node), 50, 'but not the rest');
is_consistent($node, 'at the limit');

sql($node, "SELECT util.load('hot'), util.load('wide')");
set_on_server($node, 'bufscale.keep_limit', 0);
count_becomes(0, 'a limit of zero keeps nothing');
set_on_server($node, 'bufscale.keep_limit', 10);
count_becomes(100, 'a higher limit takes pages that are in the pool');

# Room that falls free goes to pages that came when there was none.
keep($node, '');
sql($node, "SELECT util.load('hot')");
keep($node, 'hot');
keep($node, 'hot, other');
sql($node, "SELECT util.load('other')");
is(kept($node), 'hot', 'the first to come are kept');
sql($node, "SELECT pg_buffercache_evict_relation('hot')");
churn($node);
is(resident('other'), 100, 'the others get the room that they leave');

# Even to those that are queued as victims.  The first query fills the caches,
# so that there is no search.
sql($node, "SELECT util.load('hot')");
keep($node, 'hot');
keep($node, 'hot, big');
set_on_server($node, 'bufscale.bgwriter_feed', 'clean');
my $count = "SELECT value FROM bufscale_stats WHERE name = 'kept_buffers'";
like(
	sql($node,
		"$count; SELECT util.load('big');
		 SELECT test_bufscale_feed(50, 1000),
			pg_buffercache_evict_relation('hot'), test_bufscale_read('other', 0);
		 $count"),
	qr/\|t\n[1-9]\d*\z/,
	'a queued victim gets the room too');

keep($node, 'other');
sql($node, "SELECT util.load('other'), util.load('hot')");
keep($node, 'hot');
is(resident('hot') . ' ' . kept_count($node),
	'100 100', 'one name takes over from another');
keep($node, '');
is(kept_count($node), 0, 'removing a name lets its buffers go');
churn($node);
cmp_ok(resident('hot'), '<', 50, 'and they are reused');

# Rings.  A scan uses one for a table of over a quarter of the pool.

set_on_server($node, 'bufscale.replacement', 'hotcold');
set_on_server($node, 'bufscale.keep_limit', 60);
keep($node, 'wide');
becomes(sub { sql($node, "SELECT util.load('wide')"); kept_count($node) },
	400, 'there is room for a large table');

foreach my $command ('SELECT count(*) FROM wide',
	"VACUUM (BUFFER_USAGE_LIMIT '128kB', TRUNCATE false, DISABLE_PAGE_SKIPPING) wide"
  )
{
	foreach my $value ('', 'wide')
	{
		keep($node, $value);
		sql($node, "SELECT pg_buffercache_evict_relation('wide'); $command");
		cmp_ok(resident('wide'), $value ? '==' : '<',
			400, "ring with '$value' kept: $command");
	}
}

sql($node, 'CREATE TABLE copied (i int) WITH (fillfactor = 10)');
keep($node, 'copied');
sql($node, "COPY copied FROM STDIN;\n" . "1\n" x 8000 . "\\.\n");
is( resident('copied'),
	sql($node, "SELECT util.pages('copied')"),
	'pages that COPY adds are kept');
is_consistent($node, 'after the rings');

# Allocation

keep($node, 'big');
set_on_server($node, 'bufscale.keep_limit', 100);
becomes(sub { churn($node); kept_count($node) },
	900, 'a tenth of the pool is never kept');

# Of the pages that are read and pinned first, nearly all are kept.  Each time
# there is but one buffer to be had.
my $searches = stat_value($node, 'pool_searches');
is( sql(
		$node,
		"SELECT sum(test_bufscale_read_with_pins('big', 1, 1000, spare, 5))
		 FROM generate_series(50, 1000, 100) spare"),
	10,
	'a kept buffer is taken when all others are pinned');
cmp_ok(stat_value($node, 'pool_searches'),
	'>', $searches, 'as a last resort');
is_consistent($node, 'after taking kept buffers');

# Changes under load

set_on_server($node, 'bufscale.keep_limit', 25);
sql($node, 'ALTER DATABASE postgres RESET ALL');
$node->pgbench(
	'--no-vacuum --client=4 --transactions=100',
	0,
	[qr{processed: 400/400}],
	[qr{^$}],
	'misses while the settings change',
	{
		'keep_reads@4' => q{
			SELECT count(test_bufscale_read('big', random(0, 9999))),
				   count(test_bufscale_read('wide', random(0, 399)))
			FROM generate_series(1, 200)},
		'keep_flips' => q{
			\set limit random(0, 100)
			ALTER SYSTEM SET bufscale.keep_limit = :limit;
			\if :limit % 3 = 0
			ALTER SYSTEM SET bufscale.keep_relations = '';
			\elif :limit % 3 = 1
			ALTER SYSTEM SET bufscale.keep_relations = 'wide';
			\else
			ALTER SYSTEM SET bufscale.keep_relations = 'big';
			\endif
			SELECT pg_reload_conf();},
		'keep_checks' =>
		  'SELECT 1 / (count(*) = 0)::int FROM test_bufscale_check()',
	});
is_consistent($node, 'after changes under load');

done_testing();
