# Copyright (c) 2026, the bufscale contributors

# A page that moves to another buffer loses nothing, and escapes no pass.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use Test::More;

my $node = start_node("shared_buffers = 4096\nbufscale.partitions = 1");

# Pages come in from the first buffer on, so these stay empty.
my ($low, $middle, $high) = (3000, 3500, 4000);

sub about
{
	my ($table, $columns) = @_;

	return sql(
		$node, "SELECT $columns FROM pg_buffercache
		WHERE relfilenode = pg_relation_filenode('$table') AND relforknumber = 0");
}

sub move
{
	my ($table, $to) = @_;

	return sql($node,
		'SELECT test_bufscale_move(' . about($table, 'bufferid') . ", $to)");
}

sub wake_up
{
	my ($point) = @_;

	sql($node,
		"SELECT injection_points_detach('$point'), injection_points_wakeup('$point')"
	);
	return;
}

sql($node, 'CREATE TABLE t AS SELECT 1 AS n; TABLE t; TABLE t');
sql($node, "ALTER DATABASE postgres SET bufscale.keep_relations = 't'");
my $usage = about('t', 'usagecount');
is(move('t', $high), 't', 'a dirty page moves');
is(about('t', 'bufferid, isdirty, usagecount, test_bufscale_is_kept(bufferid)'),
	"$high|t|$usage|t", 'it is still dirty, used and kept');
is(sql($node, "SELECT test_bufscale_read('t', 0), n FROM t"),
	'f|1', 'it is found without a read');
is_consistent($node, 'after a move');

my $reader = $node->background_psql('postgres');
$reader->query_safe('BEGIN; DECLARE c CURSOR FOR TABLE t; FETCH c');
is(move('t', $low), 'f', 'a pinned page stays');
$reader->query_safe('COMMIT');

sql($node, 'CHECKPOINT');
$node->stop('immediate');
$reader->quit;
$node->start;
is(sql($node, 'TABLE t'), 1, 'a checkpoint writes it from its new buffer');

if ($ENV{enable_injection_points} ne 'yes')
{
	done_testing();
	exit;
}

my $other = $node->background_psql('postgres');
$reader = $node->background_psql('postgres');

# The page is pinned after the mover has found it idle.
my $point = 'buffer-move-before-lock';
my $from = about('t', 'bufferid');
sql($node, "SELECT injection_points_attach('$point', 'wait')");
start_query($other, "SELECT test_bufscale_move($from, $high)");
await_waiters($reader, 1, $point);
$reader->query_safe('BEGIN; DECLARE c CURSOR FOR TABLE t; FETCH c');
wake_up($point);
is($other->query_safe(''), 'f', 'a page that is pinned at the last moment stays');
$reader->query_safe('COMMIT');

# A checkpoint stops at its first write, with the later pages still marked.
$point = 'buffer-flush-before-write';
sql($node, 'CREATE TABLE u AS SELECT 1 AS n');
sql($node, "SELECT injection_points_attach('$point', 'wait')");
start_query($other, 'CHECKPOINT');
await_waiters($reader, 1, $point);
is(move('u', $high), 'f', 'a page that a checkpoint has marked stays');
wake_up($point);
$other->query_safe('');
is(move('u', $high), 't', 'and moves once it is written');

# A pass stops in the middle of the pool, at the page of one table.  The page
# of another must not jump from before it to behind it.
$point = 'buffer-lookup-before-delete';
sql($node, 'CREATE TABLE v AS SELECT 1 AS n');
move('v', $middle) eq 't' or die;
$other->query_safe(
	"SELECT injection_points_set_local(), injection_points_attach('$point', 'wait')");
start_query($other, 'DROP TABLE u, v');
await_waiters($reader, 1, $point);
is(sql($node, "SELECT test_bufscale_move($high, $low)"),
	'f', 'no page moves during a DROP');
wake_up($point);
$other->query_safe('');
is( sql(
		$node, "SELECT count(relfilenode) FROM pg_buffercache WHERE bufferid >= $low"),
	0,
	'which leaves no buffer');
is_consistent($node, 'after the races');

$_->quit foreach ($reader, $other);

# A search is cut short, and is about to settle for the least used page that it
# saw.  A much used one moves into that buffer.
sparse_table($node, 'big', 5000);
$node->append_conf('postgresql.conf', 'bufscale.replacement = clock');
$node->restart;
$point = 'buffer-search-before-settle';
$other = $node->background_psql('postgres');
$reader = $node->background_psql('postgres');

my ($least_used, $much_used) = (1500, 3000);
my $buffer_of = "SELECT bufferid FROM pg_buffercache
	WHERE relfilenode = pg_relation_filenode('big') AND relblocknumber =";
my $move =
  "SELECT test_bufscale_move(($buffer_of $much_used), ($buffer_of $least_used))";
my $wake_up =
  "SELECT injection_points_detach('$point'), injection_points_wakeup('$point')";
my $fill = "SELECT count(test_bufscale_read('big', b))
	FROM generate_series(1, %d) b, generate_series(1, 5) n
	WHERE b <> $least_used OR n = 1";
my $free = 'SELECT sum(free_buffers) FROM bufscale_partitions';
my $pass_catalogs = 'SELECT test_bufscale_advance_hand(0, 1000)';

# Read the catalogs first, so that there is only the one search.
$other->query_safe(
	"SELECT injection_points_set_local(), injection_points_attach('$point', 'wait');
	 SELECT test_bufscale_read('big', 0)");
await_waiters($reader, 0, $point);
$reader->query_safe(
	join '; ', sprintf($fill, 0), $free,
	map { "EXPLAIN $_" } $move, $wake_up, $pass_catalogs);
$reader->query_safe(sprintf($fill, $reader->query_safe($free)));
$reader->query_safe($pass_catalogs);

start_query($other, "SELECT test_bufscale_read('big', 4999)");
await_waiters($reader, 1, $point);
my $to = $reader->query_safe("$buffer_of $least_used");
is($reader->query_safe($move), 't', 'a page moves during a search');
$reader->query_safe($wake_up);
$other->query_safe('');
is($reader->query_safe("$buffer_of $much_used"),
	$to, 'and is not evicted in place of the page that was there');

$_->quit foreach ($reader, $other);
done_testing();
