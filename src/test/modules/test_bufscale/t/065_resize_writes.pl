# Copyright (c) 2026, the bufscale contributors

# A shrink pauses while a table cannot be written, and the pool goes on working.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleResizeTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  if $ENV{enable_injection_points} ne 'yes';
plan skip_all => 'permissions do not stop writes here' if $windows_os;

my ($large, $small) = (8192, 512);
my $node = start_node(
	"shared_buffers = $large
bufscale.partitions = 2
huge_pages = off");
sparse_table($node, 'sound', 1500);

# If the pool stops working, no new session can tell us.
my $watcher;
my $file;

# Restart, so that no process has a file open, and make a table of dirty pages.
sub begin_case
{
	my ($size, $pages) = @_;

	$watcher->quit if $watcher;
	sql($node, "DROP TABLE IF EXISTS t; ALTER SYSTEM SET bufscale.pool_size = $size");
	$node->restart;
	$watcher = $node->background_psql('postgres');
	$watcher->query_safe('TABLE bufscale_pool');
	$file = $node->data_dir . '/' . sql(
		$node, "CREATE TABLE t (n int, pad text) WITH (fillfactor = 10);
		INSERT INTO t SELECT 1, repeat('x', 500) FROM generate_series(1, $pages);
		SELECT pg_relation_filepath('t')");
	return;
}

sub let_writes
{
	my ($outcome) = @_;

	chmod($outcome eq 'fail' ? 0400 : 0600, $file) or die "could not chmod $file: $!";
	return;
}

sub comes_to
{
	my ($condition, $name) = @_;
	my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;
	my $result;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	do
	{
		$result = $watcher->query_safe(
			"SELECT $condition FROM bufscale_pool, pg_sleep(0.05)");
	} while ($result ne 't' && time() < $deadline);
	return is($result, 't', $name);
}

sub works
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	my @failed = grep {
		!run_log(
			[
				'psql', '-X', '-d', $node->connstr('postgres'), '-c',
				"SELECT count(test_bufscale_read('sound', i)) FROM generate_series(0, 1499) i"
			])
	} 1 .. 10;
	return is(scalar @failed, 0, "ten new sessions read another table $name");
}

sub recovers
{
	my ($pages, $size) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	let_writes('succeed');
	$watcher->query_safe("SELECT injection_points_attach('buffer-resize-retry', 'notice')");
	comes_to("(active_buffers, state) = ($size, 'steady')", 'the change ends once writes succeed');
	is(sql($node, 'SELECT sum(n) FROM t'), $pages, 'no page is lost');
	is_consistent($node, 'afterwards');
	return;
}

# The dirty pages exceed the new size, or they fit and none would have to go.
foreach my $pages (2048, 250)
{
	begin_case($large, $pages);
	let_writes('fail');
	my $offset = -s $node->logfile;

	ask_for($node, $small);
	comes_to("(active_buffers, state) = ($large, 'writes failing')",
		"with $pages such pages, the shrink does not begin");
	ok( $node->log_contains(
			qr/ERROR: .*Permission denied.*WARNING: +could not shrink the buffer pool/s, $offset),
		'the log says why');
	works('meanwhile');
	recovers($pages, $small);
}

# The trouble begins when the hands have already left the tails.
begin_case($large, 2048);
sql($node, 'CHECKPOINT; SELECT test_bufscale_hold_resize(7000, 8000)');
ask_for($node, $small);
await_pool($node, 'active_buffers <= 8000');
sql($node, 'SELECT count(*) FROM (SELECT FROM t FOR UPDATE) locked');
let_writes('fail');
$watcher->query_safe("SELECT injection_points_detach('buffer-resize-step')");
comes_to("state = 'writes failing'", 'a shrink that has begun pauses');
works('then too');
is(pages_in_pool($node, 'sound'), 1500, 'all that is not retired is used again');
is_consistent($node, 'during the pause');
recovers(2048, $small);

# The writer's cleaning fails in every cycle, which must not hold up a growth.
begin_case(2048, 6000);
let_writes('fail');
my $offset = -s $node->logfile;
$node->append_conf('postgresql.conf', 'bgwriter_lru_maxpages = 100');
$node->reload;
$node->wait_for_log(qr/Permission denied/, $offset);
$node->append_conf('postgresql.auto.conf', "bufscale.pool_size = $large");
$node->reload;
$node->wait_for_log(qr/resized the pool to $large buffers/, $offset);
cmp_ok(scalar(() = slurp_file($node->logfile, $offset) =~ /Permission denied/g),
	'<', 20, 'the pool grows while cleaning fails');
recovers(6000, $large);
$watcher->quit;

done_testing();
