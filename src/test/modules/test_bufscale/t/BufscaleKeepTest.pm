# Copyright (c) 2026, the bufscale contributors

# What the tests of bufscale.keep_relations share.

package BufscaleKeepTest;

use strict;
use warnings FATAL => 'all';

use BufscaleTest;
use Exporter 'import';
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(
  start_keep_node
  keep
  set_on_server
  kept
  kept_count
  becomes
  churn
);

# Start a server with 1000 buffers, a table "big" of ten times that, and some
# functions in the schema "util".
sub start_keep_node
{
	my (%init) = @_;
	my $node = start_node('shared_buffers = 1000', %init);

	sparse_table($node, 'big', 10000);
	sql(
		$node, q{
		CREATE SCHEMA util;
		CREATE FUNCTION util.pages(rel regclass) RETURNS int RETURN
			pg_relation_size(rel) / current_setting('block_size')::int;
		CREATE FUNCTION util.load(rel regclass) RETURNS bigint RETURN
			(SELECT count(test_bufscale_read(rel, b))
			 FROM generate_series(0, util.pages(rel) - 1) b);
		CREATE VIEW util.buffers AS
			SELECT bufferid, relfilenode FROM pg_buffercache
			WHERE relforknumber = 0 AND reldatabase =
				(SELECT oid FROM pg_database WHERE datname = current_database());
		CREATE FUNCTION util.resident(rel regclass) RETURNS bigint RETURN
			(SELECT count(*) FROM util.buffers
			 WHERE relfilenode = pg_relation_filenode(rel));

		-- Read a page of every relation, and say which of them are marked.
		CREATE FUNCTION util.kept() RETURNS text BEGIN ATOMIC
			SELECT count(test_bufscale_read(oid, 0)) FROM pg_class
			WHERE oid >= 16384 AND relpersistence <> 't'
				AND pg_relation_size(oid) > 0;
			SELECT coalesce(string_agg(DISTINCT name, ' ' ORDER BY name), '')
			FROM (SELECT regexp_replace(
					coalesce(pg_filenode_relation(0, relfilenode)::text, 'stale'),
					'pg_toast.pg_toast_\d+', 'toast') COLLATE "C" AS name
				  FROM util.buffers WHERE test_bufscale_is_kept(bufferid));
		END});
	return $node;
}

sub literal
{
	my ($value) = @_;

	return "'" . ($value =~ s/'/''/gr) . "'";
}

# Set the value of the database "postgres".  Returns the messages.
sub keep
{
	my ($node, $value) = @_;
	my (undef, undef, $stderr) = $node->psql('postgres',
		'ALTER DATABASE postgres SET bufscale.keep_relations = '
		  . literal($value));

	return $stderr;
}

# Start a reload with a new value; it takes effect a moment later.
sub set_on_server
{
	my ($node, $name, $value) = @_;

	$node->append_conf('postgresql.conf', "$name = " . literal($value));
	$node->reload;
	return;
}

sub kept
{
	my ($node) = @_;

	return sql($node, 'SELECT util.kept()');
}

sub kept_count
{
	my ($node) = @_;

	return stat_value($node, 'kept_buffers');
}

# Test that a function comes to return a value.
sub becomes
{
	my ($function, $expected, $name) = @_;
	my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;
	my $got;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	do { $got = $function->() } while $got ne $expected && time() < $deadline;
	return is($got, $expected, $name);
}

# Read at random from ten times the pool, and then from a part that is small
# enough to look worth caching.  No policy holds on to an idle page through it.
sub churn
{
	my ($node) = @_;

	sql(
		$node, q{
		SELECT count(test_bufscale_read('big', random(0, pages - 1)))
		FROM unnest('{10000, 1500}'::int[]) pages, generate_series(1, 20000)});
	return;
}

1;
