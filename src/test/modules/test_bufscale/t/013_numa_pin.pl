# Copyright (c) 2026, the bufscale contributors

# bufscale.numa_pin and bufscale.numa_local_alloc are safe to set on any
# machine: they work, or the log says that they do not.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node("bufscale.numa_pin = on\nbufscale.numa_local_alloc = on");

# Expand a list such as 0-3,8.
sub cpus
{
	my ($list) = @_;

	return map { /(\d+)-(\d+)/ ? ($1 .. $2) : $_ } split /[,\s]/, $list;
}

sub affinity
{
	my ($pid) = @_;

	return cpus(slurp_file("/proc/$pid/status") =~ /^Cpus_allowed_list:\s*(\S+)/m);
}

is( sql(
		$node,
		'SET debug_parallel_query = on; SELECT count(*) > 0 FROM pg_class'),
	't',
	'backends and parallel workers run');

my $ineffective = $node->log_contains(qr/"bufscale.numa_pin" has no effect: \w/);

if (!check_pg_config('#define USE_LIBNUMA 1'))
{
	ok( $node->log_contains(qr/WARNING: +"bufscale.$_" has no effect: .* without libnuma/),
		"$_ says that it needs libnuma") foreach ('numa_pin', 'numa_local_alloc');
}

SKIP:
{
	my @nodes = glob '/sys/devices/system/node/node*/cpulist';

	skip 'processes cannot be pinned here', 2 if $ineffective || !@nodes;

	my $session = $node->background_psql('postgres');
	my $pinned = join ',', affinity($session->query_safe('SELECT pg_backend_pid()'));
	my %inherited = map { $_ => 1 } affinity($$);
	my @choices = map {
		join ',', grep { $inherited{$_} } cpus(slurp_file($_))
	} @nodes;

	is(scalar(grep { $_ eq $pinned } @choices),
		1, 'a backend has the inherited CPUs of one node');
	is_deeply(
		[
			affinity(
				$session->query_safe(
					"SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"))
		],
		[ affinity($$) ],
		'an auxiliary process keeps them all');
	$session->quit;
}

done_testing();
