# Copyright (c) 2026, the bufscale contributors

# Marks follow the list of files and the limit, even in a race with a miss.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use Test::More;

my $node = start_node('shared_buffers = 1000');

sparse_table($node, $_, 400) foreach qw(t u);

# No session may start from here on, since it could put its own list in place.
my $session = $node->background_psql('postgres');
my $reader = $node->background_psql('postgres');

sub keep_file
{
	my ($table) = @_;

	$session->query_safe("SELECT test_bufscale_keep_file("
		  . ($table ? "pg_relation_filenode('$table')" : 0) . ')');
	return;
}

sub read_pages
{
	my ($table, $pages) = @_;

	$session->query_safe(
		"SELECT count(test_bufscale_read('$table', b))
		 FROM generate_series(0, $pages - 1) b");
	return;
}

sub counts
{
	return $session->query_safe(
		"SELECT string_agg(value::text, ' ' ORDER BY name DESC)
		 FROM bufscale_stats WHERE name IN ('kept_buffers', 'keep_refusals')");
}

sub problems
{
	return $session->query_safe('SELECT test_bufscale_check()');
}

read_pages('t', 100);
read_pages('u', 50);
keep_file('t');
is(counts(), '100 0', 'pages that are in the pool are kept');
read_pages('t', 250);
is(counts(), '250 0', 'and so are those that come, up to the limit');
ok(!$node->log_contains(qr/need more than/), 'of which the log says nothing');

read_pages('t', 300);
is(counts(), '250 50', 'pages beyond the limit are counted');
ok( $node->wait_for_log(
		qr/need more than the 250 buffers that "bufscale.keep_limit" allows/),
	'and logged');

keep_file('u');
like(counts(), qr/^50 /, 'one file takes over from another');
is(problems(), '', 'consistent after a change of the list');

is( $session->query_safe(
		"SELECT count(*) FROM pg_wait_events
		 WHERE type = 'LWLock' AND name IN ('BufferKeep', 'BufferEvict')"),
	2,
	'pg_wait_events lists our locks');

SKIP:
{
	skip 'injection points are not supported by this build', 4
	  unless $ENV{enable_injection_points} eq 'yes';

	# A miss has found its file in the list, which then loses it.
	my $point = 'keep-before-state';

	$session->query_safe("SELECT injection_points_attach('$point', 'wait')");
	start_query($reader, "SELECT test_bufscale_read('u', 399)");
	await_waiters($session, 1, $point);
	is($session->query_safe("SELECT test_bufscale_read('u', 399)"),
		't', 'another process reads the page before it is marked');
	is(problems(), '', 'which is in order');
	keep_file('t');
	$session->query_safe(
		"SELECT injection_points_detach('$point'), injection_points_wakeup('$point')"
	);
	is($reader->query_safe(''), 'f', 'the first then finds it read');
	is(problems(), '', 'consistent after a race between a miss and the list');
}
$reader->quit;
$session->quit;

done_testing();
