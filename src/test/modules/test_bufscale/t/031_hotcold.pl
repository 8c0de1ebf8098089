# Copyright (c) 2026, the bufscale contributors

# Pages that are used again outstay the clock, at the cost of the others.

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

my $classes = "string_agg(DISTINCT class || ' ' || lives, ',')";

$session->query_safe('SELECT FROM setseed(0.25)');
over($classes, 'big', 0, 0);
run(10000, $skewed);
my %before = stats($session);
cmp_ok($before{$_}, '>', 20, "$_ are counted")
  foreach qw(promotions demotions cold_evictions hot_evictions
  ghost_hits early_misses
  early_evictions overdue_hits);
cmp_ok($before{overdue_buffers}, '>', 350, 'protected pages outstay the clock');
cmp_ok($before{overdue_buffers}, '<=', 750 + 8, 'in a limited part of the pool');

# Go on with the load until the main hand has made one more lap.
sub lap
{
	my %at_first = stats($session);
	my %now = %at_first;

	while ($now{clock_ticks} < $at_first{clock_ticks} + 2050)
	{
		run(20, $skewed);
		%now = stats($session);
	}
	return;
}

$session->query_safe(reads(0, 599, 'i / 3'));
lap();
is(over($classes, 'big', 0, 199), 'plain 0', 'the first hits give no life');
$session->query_safe(reads(0, 99, 'i'));
lap();
is(over('min(lives)', 'big', 0, 99), 1, 'a later one does');
$session->query_safe(reads(0, 99, 'i'));
lap() foreach 1 .. 5;
is(over('count(*)', 'big', 100, 199), 0, 'probationary pages go by the clock');
cmp_ok(over("count(*) FILTER (WHERE class = 'overdue')", 'big', 0, 99),
	'>', 50, 'and protected ones become overdue');

%before = stats($session);
my $overdue = 100 - $session->query_safe(reads(0, 99, 'i'));
lap();
is(over("count(*) FILTER (WHERE class = 'overdue')", 'big', 0, 99),
	0, 'until they are hit');
my %after = stats($session);
cmp_ok($after{overdue_hits} - $before{overdue_hits},
	'>=', $overdue, 'which counts as a gain');

$session->query_safe(reads(1000, 1099, 'i'));
run(50, $skewed) while over('count(*)', 'big', 1000, 1099) > 0;
%before = stats($session);
$session->query_safe(reads(1000, 1099, 'i'));
%after = stats($session);
cmp_ok($after{early_misses} - $before{early_misses},
	'>', 60, 'to read pages just after their eviction counts as a loss');
cmp_ok(over('count(*) FILTER (WHERE lives > 0)', 'big', 1000, 1099),
	'>', 60, 'and protects them');

# Rings

%before = stats($session);
$session->query_safe('SELECT count(*) FROM scanned');
%after = stats($session);
cmp_ok(over('count(*)', 'scanned', 0, 9999), '<=', 250, 'a scan stays in its ring');
is(over($classes, 'scanned', 0, 9999), 'ring 0', 'whose pages are not protected');
cmp_ok($after{cold_evictions} - $before{cold_evictions},
	'<=', 300, 'and displace little');

# The target follows the load.

run(6000, $skewed);
%after = stats($session);
cmp_ok($after{overdue_buffers}, '>', 550, 'gains raise the target');
$session->query_safe(reads(40000, 48000, 'i'));
%after = stats($session);
cmp_ok($after{overdue_buffers}, '<', 450, 'without them it falls back');

# Readers that follow each other protect pages that never come back.
$session->query_safe(reads(0, 3 * 12000, '60000 + i / 3 + i % 3 * 100'));
%after = stats($session);
cmp_ok($after{overdue_buffers}, '<', 100, 'where pages stay in vain, it falls further');

run(24000, $skewed);
$session->query_safe(reads(0, 3 * 1700, '50000 + i % 1700'));
%after = stats($session);
cmp_ok($after{overdue_buffers}, '<', 300, 'losses lower it too');


run(28000, $skewed);
%after = stats($session);
cmp_ok($after{overdue_buffers}, '>', 550, 'and it recovers');

# The gains go on, beside many pages that are dirtied once.
$session->query_safe(
	"SELECT count(test_bufscale_make_dirty_victim('big', b) + test_bufscale_read('big', b)::int
				  + CASE WHEN b % 4 = 0 THEN test_bufscale_read('big', floor($skewed)::int)::int END)
	 FROM generate_series(80000, 92000) b");
%after = stats($session);
cmp_ok($after{overdue_buffers}, '<', 100, 'dirty pages leave the plain clock');
$session->query_safe('CHECKPOINT');
run(4000, $skewed);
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

# The smallest pool

restart_with($node, 16, 16);
sql($node, reads(1, 5000, '100 * random() ^ 5'));
is_consistent($node, 'with one buffer in each partition');

done_testing();
