# Copyright (c) 2026, the bufscale contributors

# What the tests of bufscale_advice share.

package BufscaleAdviceTest;

use strict;
use warnings FATAL => 'all';

use BufscaleTest;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(
  $POOL
  start_advised_node
  reads
  advice_after
  advice_is
  advice_is_real
);

our $POOL = 2048;

# The table "blank" has ten times as many pages as the pool.
sub start_advised_node
{
	my ($conf, %init) = @_;
	my $node = start_node(
		"shared_buffers = $POOL\nbgwriter_delay = 10ms\njit = off
		 max_parallel_workers_per_gather = 0\nio_method = sync\n$conf", %init);

	sparse_table($node, 'blank', 10 * $POOL);
	return $node;
}

# A query for so many poolfuls of reads in "blank"; block is an expression in i.
sub reads
{
	my ($poolfuls, $block) = @_;

	return "SELECT count(test_bufscale_read('blank', floor($block)::int))
			FROM generate_series(0, ($poolfuls * $POOL)::int - 1) i";
}

# Run a load.  Returns the miss ratios by multiple of the pool, '' for NULL.
sub advice_after
{
	my ($node, $load) = @_;
	my $output = sql($node,
		"SELECT setseed(0.5), test_bufscale_await_sampling(); $load;
		 SELECT test_bufscale_await_advice();
		 SELECT 'row', buffers::float8 / $POOL, miss_ratio FROM bufscale_advice");

	return { $output =~ /^row\|(.*)\|(.*)$/mg };
}

# Compare advice with the ratios that are wanted for some multiples of the pool.
sub advice_is
{
	my ($advice, $wanted, $tolerance, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	foreach my $size (sort keys %$wanted)
	{
		note "$name, at $size: '$advice->{$size}' for $wanted->{$size}";
		ok( $advice->{$size} ne ''
			  && abs($advice->{$size} - $wanted->{$size}) <= $tolerance,
			"$name, at $size times the pool")
		  or diag "got '$advice->{$size}', wanted $wanted->{$size}";
	}
	return;
}

# Run a load twice in fresh servers of the pool's size and of some multiples.
# The advice of the first must agree with the second run in the others.
# Returns that advice.
sub advice_is_real
{
	my ($node, $load, $sizes, $tolerance, $name) = @_;
	my $counts = "SELECT pg_stat_force_next_flush();
		SELECT sum(hits) AS hits,
			   sum(read_bytes) / current_setting('block_size')::int AS reads
		FROM pg_stat_io WHERE object = 'relation'";
	my %real;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	foreach my $size (@$sizes)
	{
		restart_with($node, $size * $POOL, 0);
		($real{$size}) = sql($node,
			"SELECT setseed(0.5); $load; $counts \\gset old_
			 $load; $counts \\gset
			 SELECT (:reads - :old_reads) / (:reads - :old_reads + :hits - :old_hits)"
		) =~ /(.*)\z/;
	}
	restart_with($node, $POOL, 0);
	my $advice = advice_after($node, "$load; $load");
	advice_is($advice, \%real, $tolerance, $name);
	return $advice;
}

1;
