# Copyright (c) 2026, the bufscale contributors

# Pins and locks on a hot page keep their meaning.  The capitals and the steps
# are those of hotpage_holds.c.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';

my $node = start_node(
	"shared_buffers = 16384\nbufscale.hot_pages = on\nbufscale.partitions = 1");
sparse_table($node, $_, 100) foreach qw(t doomed);
sql($node, "SELECT injection_points_attach('hot-page-no-cooling', 'notice')");

my ($observer, $reader, $writer, $other) =
  map { $node->background_psql('postgres') } 1 .. 4;

my $MARKED = 'marked, 2 pins, 1 sharers';
my $FREE = '0 pins, 0 sharers';
my $buffer;

sub observe
{
	return $observer->query_safe($_[0]);
}

sub sampling
{
	my ($block, $table) = (@_, 't');

	return "SELECT test_bufscale_sample('$table', $block, 100)";
}

sub mark
{
	my ($block, $table) = @_;

	return $buffer = observe(sampling($block // 0, $table // 't'));
}

sub holds_are
{
	my ($expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(observe("SELECT test_bufscale_holds($buffer)"), $expected, $name);
}

sub holding
{
	my ($how, $point) = (@_, 'nowhere');

	return "SELECT test_bufscale_hold('t', 0, '$how', '$point')";
}

# Run a query until it comes to an injection point.
sub run_to
{
	my ($session, $point, $query) = @_;

	$session->query_safe("SELECT injection_points_attach('$point', 'wait')");
	start_query($session, $query);
	return await_waiters($observer, 1, $point);
}

sub hold
{
	my ($session, $how, $point) = (@_, 'holding');

	return run_to($session, $point, holding($how, $point));
}

sub wake
{
	return observe(
		"SELECT injection_points_detach('$_[0]'), injection_points_wakeup('$_[0]')"
	);
}

# Let a session go on from an injection point, and return its query's result.
sub finish
{
	my ($session, $point) = (@_, 'holding');

	wake($point);
	return $session->query_safe('');
}

# Fill the catalog caches, so that a query pins only the page that it asks for.
foreach my $session ($observer, $reader, $writer, $other)
{
	$session->query_safe(
		"SELECT injection_points_set_local(), test_bufscale_stop_sampling();"
		  . holding('pin'));
	$session->query_safe("SELECT test_bufscale_sample('t', 0, 0)");
	hold($session, 'pin') if $session != $observer;
	finish($session) if $session != $observer;
}

mark();
holds_are($MARKED, 'a mark comes with standing holds');

# Readers

foreach my $how ('pin', 'share')
{
	hold($reader, $how);
	holds_are($MARKED, "$how: a reader leaves the counts alone");
	is(finish($reader), 't', "$how: and knows what it holds");
	holds_are($MARKED, "$how: also when it is done");
}

hold($reader, 'share thrice');
holds_are('marked, 2 pins, 2 sharers', 'a hold without a free slot is counted');
finish($reader);
holds_are($MARKED, 'and released as such');

hold($reader, 'disowned');
holds_are('marked, 2 pins, 2 sharers', 'a lock that is handed on is counted');
finish($reader);
holds_are($MARKED, 'so that another can release it');

# Writers

foreach my $how ('exclusive', 'conditional', 'or wait', 'critical',
	'cleanup', 'conditional cleanup', 'cleanup ok')
{
	mark();
	is($writer->query_safe(holding($how)), 't', "$how: succeeds at once");
	holds_are($FREE, "$how: has revoked");
}

foreach my $how ('conditional cleanup', 'cleanup ok')
{
	mark();
	hold($reader, 'pin');
	is($writer->query_safe(holding($how)), 'f', "$how: sees a recorded pin");
	holds_are('1 pins, 0 sharers', "$how: which is now counted");
	finish($reader);
	holds_are($FREE, "$how: and released as such");
}

mark();
hold($reader, 'share');
is($writer->query_safe(holding('conditional')),
	'f', 'a recorded lock keeps a writer out, which does not wait to revoke');
holds_are('1 pins, 1 sharers', 'both holds are counted');
finish($reader);

# NOBODY SLEEPS BEHIND A MARK

foreach my $case ([qw(share exclusive BufferContent)], [qw(pin cleanup BufferPin)])
{
	my ($held, $wanted, $event) = @$case;

	mark();
	hold($reader, $held);
	start_query($writer, holding($wanted));
	await_waiters($observer, 1, $event);
	mark();
	unlike(observe("SELECT test_bufscale_holds($buffer)"),
		qr/marked/, "$wanted: no mark is made while a process waits");
	finish($reader);
	$writer->query_safe('');
	holds_are($FREE, "$wanted: the reader has woken the waiter");

	hold($reader, $held);
	run_to($other, 'hot-page-before-mark', sampling(0));
	start_query($writer, holding($wanted));
	await_waiters($observer, 1, $event);
	finish($other, 'hot-page-before-mark');
	finish($reader);
	$writer->query_safe('');
	holds_are($FREE, "$wanted: nor if it began to wait during the marking");
}

hold($writer, 'exclusive');
mark();
holds_are('1 pins, 0 sharers', 'no mark is made under an exclusive lock');
finish($writer);

# NO RECORD IS MISSED

foreach my $point ('hot-page-before-record', 'hot-page-after-record')
{
	my $counted = $point =~ /after/ ? 2 : 1;

	mark();
	run_to($reader, $point, holding('share'));
	hold($writer, 'exclusive');
	holds_are("$counted pins, 0 sharers", "$point: the writer counts what it saw");
	wake($point);
	await_waiters($observer, 1, 'BufferContent');
	holds_are('2 pins, 0 sharers', "$point: the reader waits for the writer");
	finish($writer);
	$reader->query_safe('');
	holds_are($FREE, "$point: nothing is left over");
}

my $first = mark();

run_to($reader, 'hot-page-before-record', holding('pin'));
observe("SELECT pg_buffercache_evict($buffer), test_bufscale_list_buffer($buffer)");
is(mark(1), $first, 'the buffer is marked again, with another page');
is(finish($reader, 'hot-page-before-record'), 't', 'the reader gets its own');
holds_are($MARKED, 'and leaves the other as it was');

# COUNT BEFORE EMPTYING

mark();
hold($reader, 'pin');
run_to($writer, 'hot-page-before-emptying', holding('conditional cleanup'));
finish($reader);
is(finish($writer, 'hot-page-before-emptying'),
	't', 'a pin that goes during step V2 is not counted');
holds_are($FREE, 'nor released twice');

# EXCLUSIVE MEANS EXACT

foreach my $point ('hot-page-after-unmark', 'hot-page-before-unlock')
{
	mark();
	run_to($other, $point, holding('conditional'));
	start_query($writer, holding('cleanup'));
	await_waiters($observer, 1, 'BufferContent');
	finish($other, $point);
	is($writer->query_safe(''), 't', "$point: a second writer waits for the revoker");
	holds_are($FREE, "$point: and does not revoke again");
}

# Errors, and the end of a process

foreach my $end ('error', 'exit')
{
	my $victim = $node->background_psql('postgres', on_error_stop => 0);

	mark();
	$victim->query_safe("SELECT injection_points_set_local()");
	if ($end eq 'error')
	{
		$victim->query_safe("SELECT injection_points_attach('failing', 'error')");
		$victim->query(holding('share', 'failing'));
		like($victim->{stderr}, qr/error triggered/, 'a reader fails');
	}
	else
	{
		hold($victim, 'pin');
		observe(
			"SELECT pg_terminate_backend(pid, 1000 * $PostgreSQL::Test::Utils::timeout_default)
			 FROM pg_stat_activity WHERE wait_event = 'holding'");
	}
	holds_are($MARKED, "$end: the standing holds remain");
	is($writer->query_safe(holding('conditional cleanup')), 't', "$end: the records are gone");
	$victim->{run}->kill_kill;
}

# Taking the page away

foreach my $evict ('pg_buffercache_evict(%d)', "pg_buffercache_evict_relation('t') WHERE %d > 0",
	'pg_buffercache_evict_all() WHERE %d > 0')
{
	my $valid = "SELECT relfilenode = pg_relation_filenode('t') AND relblocknumber = 0
				 FROM pg_buffercache WHERE bufferid = ";

	mark();
	hold($reader, 'pin');
	observe('SELECT FROM ' . sprintf($evict, $buffer));
	is(observe($valid . $buffer), 't', "$evict: spares a recorded pin");
	finish($reader);
	mark();
	observe('SELECT FROM ' . sprintf($evict, $buffer));
	isnt(observe($valid . $buffer), 't', "$evict: takes a marked page");
}

foreach my $command ('VACUUM doomed', 'DROP TABLE doomed')
{
	sql($node, 'INSERT INTO doomed DEFAULT VALUES') if $command =~ /DROP/;
	mark(0, 'doomed');
	holds_are($MARKED, "$command: the page is marked");
	sql($node, $command);
	unlike(observe("SELECT test_bufscale_holds($buffer)"), qr/marked/, "$command: no longer");
}

is_consistent($node, 'at the end');
$_->quit foreach $observer, $reader, $writer, $other;

done_testing();
