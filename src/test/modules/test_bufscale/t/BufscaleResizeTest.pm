# Copyright (c) 2026, the bufscale contributors

# What the tests of changing the size of the pool share.

package BufscaleResizeTest;

use strict;
use warnings FATAL => 'all';

use BufscaleTest;
use Exporter 'import';

our @EXPORT = qw(
  ask_for
  await_pool
  resize
  read_pages
  pages_query
  pages_in_pool
);

sub ask_for
{
	my ($node, $size) = @_;

	sql($node, "ALTER SYSTEM SET bufscale.pool_size = $size");
	$node->reload;
	return;
}

sub await_pool
{
	my ($node, $condition) = @_;

	$node->poll_query_until('postgres', "SELECT $condition FROM bufscale_pool")
	  or die "not $condition: " . sql($node, 'TABLE bufscale_pool');
	return;
}

sub resize
{
	my ($node, $size) = @_;

	ask_for($node, $size);
	await_pool($node,
		"(target_buffers, active_buffers, state) = ($size, $size, 'steady')");
	return;
}

# Read some pages of a table, each so many times in a row.
sub read_pages
{
	my ($node, $table, $first, $count, $times) = @_;

	sql(
		$node, "SELECT count(test_bufscale_read('$table', $first + i / $times))
		FROM generate_series(0, $count * $times - 1) i");
	return;
}

sub pages_query
{
	my ($table) = @_;

	return "SELECT count(*) FROM pg_buffercache
		WHERE relfilenode = pg_relation_filenode('$table') AND relforknumber = 0";
}

sub pages_in_pool
{
	my ($node, $table) = @_;

	return sql($node, pages_query($table));
}

1;
