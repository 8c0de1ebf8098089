# Copyright (c) 2026, the bufscale contributors

# What the tests of warming share.

package BufscaleWarmTest;

use strict;
use warnings FATAL => 'all';

use BufscaleTest;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(
  start_warm_node
  use_blocks
  uncache
  cached
);

# Start a server with the tables "a" and "b", of 400 pages each.
sub start_warm_node
{
	my ($conf) = @_;

	plan skip_all => 'only Linux tells which pages are cached' if $^O ne 'linux';

	my $node = start_node("shared_buffers = 32MB\nlog_statement = none\nbufscale.read_ahead = off\n$conf",
		allows_streaming => 1);

	sql($node, "CREATE TABLE $_ (pad text) WITH (fillfactor = 10);
		INSERT INTO $_ SELECT repeat('x', 500) FROM generate_series(1, 400)") for qw(a b);
	sql($node, "CHECKPOINT; SELECT pg_buffercache_evict_relation(t) FROM unnest('{a,b}'::regclass[]) t");
	uncache($node);
	plan skip_all => 'this file system keeps all pages in memory' if cached($node, 'a') ne '';
	return $node;
}

sub use_blocks
{
	my ($node, $table, $times, @blocks) = @_;

	sql($node, "SELECT count(test_bufscale_read('$table', block))
		FROM unnest('{@{[ join ',', @blocks ]}}'::int[]) block, generate_series(1, $times)");
	return;
}

# Take both tables out of the kernel's cache, and leave the pool as it is.
sub uncache
{
	my ($node) = @_;

	sql($node, "SELECT test_bufscale_uncache(oid, 0, 0) FROM pg_class WHERE relname IN ('a', 'b')");
	return;
}

sub cached
{
	my ($node, $table) = @_;

	return sql($node, "SELECT test_bufscale_cached_blocks(pg_relation_filepath('$table'))");
}

1;
