# Copyright (c) 2026, the bufscale contributors

# A standby that replays a drop or a truncation leaves no buffer either.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node('shared_buffers = 2048', allows_streaming => 1);

# Recovery looks pages up singly if it knows that they are few.  These tables
# are too large for that, and share a fingerprint.
my %files;
my $file = 100_000;
foreach my $table (qw(twin dropped truncated shortened))
{
	$files{$table} = $file += 65535;
	sql(
		$primary, qq{
		SELECT test_bufscale_set_next_oid($file);
		CREATE TABLE $table (id int) WITH (fillfactor = 10);
		INSERT INTO $table SELECT generate_series(1, 4000)});
}

$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

sub pages
{
	return sql($standby,
		"SELECT count(*) FROM test_bufscale_pages() WHERE file = $files{$_[0]} AND fork = 0");
}

sub replay
{
	sql($primary, $_[0]);

	# An abort does not flush the WAL, and a commit does.
	sql($primary, 'CREATE TABLE flush (); DROP TABLE flush');
	$primary->wait_for_replay_catchup($standby);
	return;
}

foreach my $table (sort keys %files)
{
	sql($standby, "SELECT count(*) FROM $table");
	cmp_ok(pages($table), '>', 2048 / 32, "$table is in the standby's pool");
}
my $twin_pages = pages('twin');

replay('DROP TABLE dropped');
is(pages('dropped'), 0, 'DROP leaves no buffer');

replay('TRUNCATE truncated');
is(pages('truncated'), 0, 'TRUNCATE leaves no buffer');

replay('DELETE FROM shortened WHERE id > 100; VACUUM shortened');
my $size = sql($primary,
	"SELECT pg_relation_size('shortened') / current_setting('block_size')::int");
cmp_ok($size, '<', 20, 'VACUUM shortens the file');
is(pages('shortened'), $size, 'and leaves just the head');
is(sql($standby, 'SELECT count(*) FROM shortened'), 100, 'with its rows');

$files{aborted} = $file += 65535;
replay(
	qq{
	SELECT test_bufscale_set_next_oid($file);
	BEGIN;
	CREATE TABLE aborted AS SELECT generate_series(1, 30000);
	ROLLBACK});
is(pages('aborted'), 0, 'an abort leaves no buffer');

is(pages('twin'), $twin_pages, 'the twin keeps its buffers');
is_consistent($standby, 'on the standby');

done_testing();
