# Copyright (c) 2026, the bufscale contributors

# bufscale_metrics follows bufscale_stats, and a reset changes nothing else.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Cluster;
use Test::More;

# Neither feeding nor huge pages may count anything in the background.
my $node = start_node(
	"shared_buffers = 1000\nbufscale.bgwriter_feed = off
	 bufscale.huge_pages = off\nrestart_after_crash = on");

sparse_table($node, 'big', 3000);
sparse_table($node, 'unread', 21);

# A backend publishes its last counts as it exits, which may be long after its
# client has gone.  So see those out, and let none end while counts are compared.
$node->restart;

my $load = q{SELECT count(test_bufscale_read('big', random(0, 2999)))
	FROM generate_series(1, 10000)};
my $session = $node->background_psql('postgres');
my %type = map { split /\|/ } split /\n/, $session->query_safe(
	"SELECT attname, atttypid::regtype FROM pg_attribute
	 WHERE attrelid = 'bufscale_metrics'::regclass AND attname <> 'stats_reset'"
);
my @counters = grep { $type{$_} eq 'bigint' } keys %type;

# Once the statements are prepared and their catalog pages read, they miss no
# page, and so move no counter.
$session->query_safe(
	q{PREPARE stats AS TABLE bufscale_stats;
	  PREPARE metrics AS
		SELECT key, replace(value, 'true', '1')
		FROM bufscale_metrics m, json_each_text(to_json(m))
		WHERE key <> 'stats_reset';
	  PREPARE partitions AS TABLE bufscale_partitions;
	  PREPARE reset AS SELECT bufscale_metrics_reset();
	  EXECUTE stats; EXECUTE metrics; EXECUTE partitions;
	  SELECT bufscale_metrics_reset() WHERE false});

sub values_of
{
	my ($statement) = @_;

	return {
		map { split /\|/ } split /\n/,
		$session->query_safe("EXECUTE $statement")
	};
}

my $reset_time = 'SELECT extract(epoch FROM stats_reset) FROM bufscale_metrics';

sub stats_reset
{
	return sql($node, $reset_time);
}

# If this fails, add the name to bufscale_metrics() in the extension's script.
is_deeply(
	[ sort keys %type ],
	[ sort keys %{ values_of('stats') } ],
	'each row of bufscale_stats has a column');

my $started = $session->query_safe($reset_time);

$session->query_safe($load);

my $before = values_of('stats');
my $partitions = $session->query_safe('EXECUTE partitions');

cmp_ok($before->{$_}, '>', 0, "the load moves $_")
  foreach qw(clock_ticks cold_evictions cold_buffers);
is_deeply(values_of('metrics'), $before, 'before a reset the views agree');

$session->query_safe('EXECUTE reset');
is_deeply(
	values_of('metrics'),
	{ %$before, map { $_ => 0 } @counters },
	'a reset zeroes the counters, and leaves the gauges');
is_deeply(values_of('stats'), $before, 'it leaves bufscale_stats');
is($session->query_safe('EXECUTE partitions'),
	$partitions, 'it leaves the partitions and their hands');

$session->query_safe($load);

my $after = values_of('stats');

is_deeply(
	values_of('metrics'),
	{ %$after, map { $_ => $after->{$_} - $before->{$_} } @counters },
	'counters go on from zero');

my $reset = $session->query_safe($reset_time);

cmp_ok($reset, '>', $started, 'the reset has moved stats_reset');

# A process reads its own counts before it publishes them.  Miss pages until one
# session is ahead of the other.  Each has counts of its own, and can be ahead
# in one counter while it is behind in another, so only that one is compared.
my $other = $node->background_psql('postgres');
my @evictions = qw(cold_evictions hot_evictions);
my %raw =
  map { $_ => "SELECT value FROM bufscale_stats WHERE name = '$_'" } @evictions;
my %metric = map { $_ => "SELECT $_ FROM bufscale_metrics" } @evictions;
my $miss = "SELECT test_bufscale_read('unread', %d)";
my $raw_fell = 0;

$_->query_safe(join ';', sprintf($miss, 0), values %raw, values %metric)
  foreach $session, $other;
foreach my $block (1 .. 20)
{
	# The other session may be holding back as much as any can.
	($block == 10 ? $other : $session)->query_safe(sprintf($miss, $block));

	my ($name) =
	  grep { $session->query_safe($raw{$_}) > $other->query_safe($raw{$_}) }
	  @evictions;
	next if !defined $name;

	my $first = $session->query_safe($metric{$name});

	is($other->query_safe($metric{$name}),
		$first, 'a counter does not fall from one session to the next');
	$session->query_safe('EXECUTE reset');
	is($other->query_safe($metric{$name}), 0, 'nor does it fall below zero');
	$raw_fell = 1;
	last;
}
ok($raw_fell, 'although the readings behind it did');
$other->quit;
$session->quit;

# Other databases and roles
$reset = stats_reset();
sql($node, 'CREATE DATABASE other; CREATE ROLE resetter');
$node->safe_psql(
	'other', q{
	CREATE SCHEMA hidden;
	CREATE EXTENSION bufscale SCHEMA hidden;
	GRANT USAGE ON SCHEMA hidden TO resetter;
	GRANT EXECUTE ON FUNCTION hidden.bufscale_metrics_reset() TO resetter;
	SET ROLE resetter;
	SELECT hidden.bufscale_metrics_reset()});
cmp_ok(stats_reset(), '>', $reset,
	'a role that may only reset does so for all databases');

my (undef, undef, $stderr) = $node->psql(
	'postgres', q{
	CREATE FUNCTION newer(OUT clock_ticks bigint, OUT novelties bigint)
	AS '$libdir/bufscale', 'bufscale_metrics_row' LANGUAGE C;
	SELECT newer()});
like(
	$stderr,
	qr/newer than the server.*"novelties"/s,
	'a column that the server does not know is an error');

# After a crash the postmaster stays, but the counters start again.
$reset = stats_reset();

my $victim = $node->background_psql('postgres');
my $log_offset = -s $node->logfile;

PostgreSQL::Test::Utils::system_or_bail('pg_ctl', 'kill', 'KILL',
	$victim->query_safe('SELECT pg_backend_pid()'));
$node->wait_for_log(qr/ready to accept connections/, $log_offset);
$victim->quit;
cmp_ok(stats_reset(), '>', $reset, 'a crash moves stats_reset');
is( sql($node,
		'SELECT freelist_allocations BETWEEN 1 AND 1000 FROM bufscale_metrics'),
	't',
	'and forgets the baselines');

# The view gains columns, and who may read it stays the same.
sql($node, 'CREATE DATABASE older');
$node->safe_psql('older', q{
	CREATE EXTENSION bufscale VERSION '1.3';
	CREATE ROLE regress_reader; CREATE ROLE regress_stranger;
	GRANT SELECT ON bufscale_metrics TO regress_reader;
	GRANT EXECUTE ON FUNCTION bufscale_metrics() TO regress_reader;
	CREATE VIEW ticks AS SELECT clock_ticks FROM bufscale_metrics;
	ALTER EXTENSION bufscale UPDATE});
is( $node->safe_psql('older',
		'TABLE ticks LIMIT 0; SET ROLE regress_reader; SELECT read_ahead_waits >= 0 FROM bufscale_metrics'),
	't', 'an update from 1.3 keeps grants and dependent views');
like(
	($node->psql('older', 'SET ROLE regress_stranger; SELECT bufscale_metrics_all()'))[2],
	qr/permission denied/,
	'and opens nothing to others');

done_testing();
