# Copyright (c) 2026, the bufscale contributors

# Pages earn their stay, and the split between hot and cold follows the load.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node("shared_buffers = 2000\nbufscale.partitions = 4");
sparse_table($node, 'big', 100000);
sparse_table($node, 'scanned', 10000);

# Misses among references first to last; block is an expression in i.
sub reads
{
	my ($first, $last, $block) = @_;

	return "SELECT count(*) FILTER (WHERE test_bufscale_read('big', floor($block)::int))
			FROM generate_series($first, $last) i";
}

sub stats
{
	my ($session) = @_;

	return split /[|\n]/,
	  $session->query_safe('SELECT name, value FROM bufscale_stats');
}

# The count of hot buffers must be exact once the others have published theirs.
sub count_is_exact
{
	my ($when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return ok(
		$node->poll_query_until(
			'postgres', q{
			SELECT (SELECT value FROM bufscale_stats WHERE name = 'cold_buffers') =
				   (SELECT count(*) FROM generate_series(1, 2000) b
					WHERE test_bufscale_class(b) <> 'hot')}),
		"the count of cold buffers is exact $when");
}

# The life of a page

my $session = $node->background_psql('postgres');
my $next = 10000;

sub class_of
{
	return $session->query_safe(
		"SELECT coalesce(min(test_bufscale_class(bufferid)), 'gone') FROM pg_buffercache
		 WHERE relfilenode = pg_relation_filenode('big') AND relblocknumber = $_[0]");
}

sub stream
{
	my ($count) = @_;

	$session->query_safe(reads($next + 1, $next + $count, 'i'));
	$next += $count;
	return;
}

# Read fresh pages until a page leaves its class, and return the new one.
sub next_class
{
	my ($block) = @_;
	my $class = class_of($block);

	foreach (1 .. 100)
	{
		stream(50);
		my $now = class_of($block);
		return $now if $now ne $class;
	}
	return $class;
}

class_of(0);
stats($session);
stream(5000);

$session->query_safe(reads(1, 5, '1') . '; ' . reads(1, 1, '2'));
is(class_of(1), 'new', 'a page starts as new, however often it is hit');
is(next_class(1), 'trial', 'then it is on trial');
stream(50);
is($session->query_safe(reads(1, 1, '2')), 0, 'another is hit on trial');
is(next_class(1), 'gone', 'early hits do not save a page');
stream(50);
is(class_of(2), 'hot', 'a hit on trial does');

my %before = stats($session);
is($session->query_safe(reads(1, 1, '1')), 1, 'the evicted page is read again');
is(class_of(1), 'hot', 'and its ghost makes it hot');
my %after = stats($session);
is($after{ghost_hits} - $before{ghost_hits}, 1, 'which is counted');

$session->query_safe(reads(10001, 10001, 'i'));
is(class_of(10001), 'new', 'an old ghost does not');

stream(10000);
is(class_of(2), 'hot', 'a hot page outlasts five poolfuls of pages read once');

$session->query_safe(reads(1, 30000, '3000 + 3000 * random()'));
is(class_of(2), 'gone', 'but not new demand');
%after = stats($session);
cmp_ok($after{$_}, '>', $before{$_} + 100, "$_ are counted")
  foreach qw(promotions demotions cold_evictions hot_evictions);

is( $session->query_safe(
		"CREATE TABLE grown (i int); INSERT INTO grown VALUES (1);
		 SELECT test_bufscale_class(bufferid) FROM pg_buffercache
		 WHERE relfilenode = pg_relation_filenode('grown')"),
	'hot',
	'a page that extends a table starts hot');

# Rings

%before = stats($session);
$session->query_safe('SELECT count(*) FROM scanned');
%after = stats($session);
my $cached = "SELECT count(*), min(test_bufscale_class(bufferid)),
	max(test_bufscale_class(bufferid)) FROM pg_buffercache
	WHERE relfilenode = pg_relation_filenode('scanned')";
my ($in_ring, @classes) = split /\|/, $session->query_safe($cached);
cmp_ok($in_ring, '<=', 250, 'a scan stays in its ring');
is("@classes", 'plain plain', 'whose pages are plain');
cmp_ok($after{cold_evictions} - $before{cold_evictions},
	'<=', 300, 'and do not age the ghosts');
$session->quit;
count_is_exact('after one backend');

# Against the clock

sub misses
{
	my ($policy, $block) = @_;

	$node->append_conf('postgresql.conf', "bufscale.replacement = $policy");
	$node->restart;
	return (
		split /\n/,
		sql($node,
				'SELECT FROM setseed(0.25); '
			  . reads(1, 30000, $block) . '; '
			  . reads(30001, 80000, $block)))[-1];
}

foreach my $load (
	[ 'a skewed load', '20000 * random() ^ 5', 0.95, '<' ],
	[
		'a scan beside a working set',
		'CASE WHEN i % 2 = 0 THEN 1400 * random() ELSE 2000 + i END', 0.85
	],
	[ 'a loop over more than the pool', 'i % 2400', 0.7 ],
	[ 'a uniform load', '4000 * random()', 1.03 ],
	[
		'a load that favours recent pages',
		'20000 + i / 10 + (i % 10 > 0)::int * 1000 * ln(1 - random())', 1.03, '>'
	])
{
	my ($name, $block, $limit, $side) = @$load;
	my $clock = misses('clock', $block);
	my $ratio = misses('hotcold', $block) / $clock;

	note "$name: $ratio of $clock misses";
	cmp_ok($ratio, '<=', $limit, "misses under $name, as a share of the clock's");
	cmp_ok(stat_value($node, 'cold_target'), $side, 500, 'the split adapts')
	  if $side;
}

# Hot pages that have fallen out of use give way to a loop that is too long for
# the cold part, so that its pages come back neither in time nor as young ghosts.

misses('hotcold', '20000 * random() ^ 5');
sql($node, reads(1, 15 * 1500, '50000 + i % 1500'));
cmp_ok(sql($node, reads(1, 1500, '50000 + i % 1500')),
	'<', 150, 'a loop that fits the pool comes to be cached');

# A session that evicts and then idles must not keep that to itself.
$session = $node->background_psql('postgres');
$session->query_safe('SELECT pg_buffercache_evict_all()');
cmp_ok(stat_value($node, 'cold_buffers'), '>', 1800, 'evictions are published');
$session->quit;

# Pins

foreach my $spare (1, 1000)
{
	is( sql($node,
			"SELECT test_bufscale_read_with_pins('big', 1, 2000, $spare, 20)"),
		1, "reads succeed with all but buffer $spare pinned");
}

# Changing the policy under load, while relations come and go

my $load = {
	'misses@9' => reads(1, 1000, '20000 * random() ^ 4'),
	'drop@1' => 'CREATE TABLE t:client_id AS SELECT generate_series(1, 3000);
				 DROP TABLE t:client_id;',
	'flip@2' => q{
\set clock random(0, 1)
\if :clock
ALTER SYSTEM SET bufscale.replacement = clock;
\else
ALTER SYSTEM SET bufscale.replacement = hotcold;
\endif
SELECT pg_reload_conf();}
};
$node->pgbench('--no-vacuum --client=6 --transactions=25',
	0, [qr{processed: 150/150}], [qr{^$}], 'concurrent misses', $load);
is_consistent($node, 'after changes of policy');
count_is_exact('after many');
sql($node, 'ALTER SYSTEM RESET bufscale.replacement');

# The background writer

$node->restart;
$session = $node->background_psql('postgres');
my $cycle = 'SELECT test_bufscale_bgwriter_cycle(1000)';
my $dirty = "SELECT count(*) FROM pg_buffercache
	WHERE isdirty AND relfilenode = pg_relation_filenode('filled')";

$session->query_safe(
	"CREATE TABLE filled (i int) WITH (fillfactor = 10);
	 INSERT INTO filled SELECT generate_series(1, 22 * 4000);
	 CHECKPOINT;
	 SELECT count(pg_buffercache_evict_relation('filled'));
	 SELECT count(test_bufscale_make_dirty_victim('filled', b))
	 FROM generate_series(0, 3999) b");
my $protected = "$dirty AND test_bufscale_class(bufferid) IN ('new', 'hot')";

# A miss in the catalogs would move the shadow, so fill their caches first.
$session->query_safe("$protected; SELECT test_bufscale_bgwriter_cycle(0)");
my $was_dirty = $session->query_safe($dirty);
my $was_protected = $session->query_safe($protected);
$session->query_safe("$cycle; $cycle");
cmp_ok($was_dirty - $session->query_safe($dirty),
	'>', 500, 'the background writer cleans pages on trial');
is($session->query_safe($protected),
	$was_protected, 'and leaves new and hot ones alone');
$session->quit;

# The limit on a search, in pools where every page is in demand

foreach my $buffers (2000, 32000)
{
	restart_with($node, $buffers, 4);
	sql($node, reads(0, 5 * $buffers - 1, 'i / 5'));
	sql($node, reads(1, 3 * $buffers, "$buffers * 1.02 * random()"));
	cmp_ok(stat_value($node, 'searches_cut_short'),
		'>', 0, "searches reach the limit with $buffers buffers");
	note 'longest search: ' . stat_value($node, 'longest_search');
	cmp_ok(stat_value($node, 'longest_search'), '<=', 400, 'and stay short');
}

done_testing();
