# Copyright (c) 2026, the bufscale contributors

# Hot pages outstay the clock at the cost of cold ones, for as long as that pays.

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

# The counts of buffers must be exact once the others have published theirs.
sub count_is_exact
{
	my ($when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return ok(
		$node->poll_query_until(
			'postgres', q{
			SELECT (SELECT array_agg(value ORDER BY name) FROM bufscale_stats
					WHERE name IN ('cold_buffers', 'overdue_buffers')) =
				   (SELECT ARRAY[count(*) FILTER (WHERE test_bufscale_lives(b) = 0),
								 count(*) FILTER (WHERE test_bufscale_class(b) = 'overdue')]
					FROM generate_series(1, 2000) b)}),
		"the counts of cold and overdue buffers are exact $when");
}

sql($node,
	"CREATE TABLE wide (i int, pad text) WITH (fillfactor = 10);
	 INSERT INTO wide SELECT i, repeat('x', 500) FROM generate_series(0, 399) i;
	 VACUUM (FREEZE) wide");
$node->restart;

my $session = $node->background_psql('postgres');
my $skewed = '10000 + 20000 * random() ^ 5';

# The value of an aggregate over the buffers with some pages of a table
sub over
{
	my ($aggregate, $table, $first, $last) = @_;

	return $session->query_safe(
		"SELECT $aggregate FROM pg_buffercache,
			test_bufscale_class(bufferid) class, test_bufscale_lives(bufferid) lives
		 WHERE relfilenode = pg_relation_filenode('$table') AND relforknumber = 0
			   AND relblocknumber BETWEEN $first AND $last");
}

# Go on with a load until it has missed so often.
sub run
{
	my ($misses, $block) = @_;

	$misses -= $session->query_safe(reads(1, $misses + 10, $block))
	  while $misses > 0;
	return;
}

# The condition for a hundred pages of "wide"
sub hundred
{
	my ($first) = @_;

	return "ctid >= '($first,0)' AND ctid < '(" . ($first + 100) . ",0)'";
}

my $classes = "string_agg(DISTINCT class || ' ' || lives, ',')";

$session->query_safe('SET enable_seqscan = off; SELECT FROM setseed(0.25)');
over($classes, 'big', 0, 0);
run(10000, $skewed);
my %before = stats($session);
cmp_ok($before{$_}, '>', 100, "$_ are counted")
  foreach qw(promotions demotions cold_evictions hot_evictions
  ghost_hits early_misses
  early_evictions overdue_hits);
cmp_ok($before{overdue_buffers}, '>', 300, 'hot pages outstay the clock');
cmp_ok($before{overdue_buffers}, '<', 450, 'in about a fifth of the pool');

# A trial lasts for 375 misses, and the clock gives a page well over 1000.

$session->query_safe(reads(1, 30, 'i % 10'));
is(over($classes, 'big', 0, 9), 'new 0', 'pages start new, however often hit');
run(250, $skewed);
is(over($classes, 'big', 0, 9), 'trial 0', 'then they are on trial, and cold');

$session->query_safe(reads(100, 199, 'i'));
run(230, $skewed);
is($session->query_safe(reads(100, 199, 'i')), 0, 'pages are hit on trial');
run(400, $skewed);
is(over('count(*)', 'big', 100, 199), 100, 'and all of them stay');

$session->query_safe('SELECT count(*) FROM wide WHERE ' . hundred(0));
run(500, $skewed);
my $left = over('count(*)', 'wide', 0, 99);
cmp_ok($left, '<', 90, 'some pages that are not hit go early');

%before = stats($session);
$session->query_safe('SELECT count(*) FROM wide WHERE ' . hundred(0));
my %after = stats($session);
cmp_ok($after{early_misses} - $before{early_misses},
	'>', (100 - $left) * 0.75, 'to read them again counts as a loss');
cmp_ok(over('count(*) FILTER (WHERE lives > 0)', 'wide', 0, 99),
	'>', (100 - $left) * 0.75, 'and makes them hot');

run(4000, $skewed);
$session->query_safe('DELETE FROM wide WHERE ' . hundred(200));
run(500, $skewed);
is(over('count(*)', 'wide', 200, 299), 100, 'no dirty page goes early');

$session->query_safe('CREATE TABLE grown (i int); INSERT INTO grown VALUES (1)');
is(over($classes, 'grown', 0, 0), 'plain 0', 'a new page has no trial');

# Rings

my $scan = 'RESET enable_seqscan; SELECT count(*) FROM scanned';
%before = stats($session);
$session->query_safe($scan);
%after = stats($session);
cmp_ok(over('count(*)', 'scanned', 0, 9999), '<=', 250, 'a scan stays in its ring');
is(over($classes, 'scanned', 0, 9999), 'ring 0', 'whose pages have no trial');
cmp_ok($after{cold_evictions} - $before{cold_evictions},
	'<=', 300, 'and displace little');

# Without early evictions, the clock is what remains.

run(4000, $skewed);
%before = stats($session);
$session->query_safe(reads(40000, 44000, 'i'));
%after = stats($session);
cmp_ok($after{early_evictions} - $before{early_evictions},
	'<', 100, 'early evictions stop when the hits do');
cmp_ok($after{overdue_buffers}, '<', 50, 'and the overdue pages drain away');

run(10000, $skewed);
%after = stats($session);
cmp_ok($after{overdue_buffers}, '>', 300, 'they come back with the load');
$session->quit;
count_is_exact('after one backend');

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

# The limit on a search, in a pool where every page is in demand

restart_with($node, 16000, 4);
sql($node, reads(0, 5 * 17000 - 1, 'i / 5'));
cmp_ok(stat_value($node, 'searches_cut_short'),
	'>', 0, 'searches reach the limit');
cmp_ok(stat_value($node, 'longest_search'), '<=', 2048 + 2, 'and stop there');

# In the smallest pool, a trial is over as soon as it begins.
restart_with($node, 16, 16);
sql($node, reads(1, 5000, '100 * random() ^ 5'));
is_consistent($node, 'with one buffer in each partition');

done_testing();
