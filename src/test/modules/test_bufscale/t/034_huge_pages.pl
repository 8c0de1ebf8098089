# Copyright (c) 2026, the bufscale contributors

# Shared memory moves onto transparent huge pages as it comes into use.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $MB = 1024 * 1024;
my $shmem_enabled = '/sys/kernel/mm/transparent_hugepage/shmem_enabled';
my $injection = $ENV{enable_injection_points} eq 'yes';

my $node = start_node(
	qq(
shared_buffers = 512MB
max_connections = 50
bgwriter_delay = 10ms
bufscale.numa = off
bufscale.huge_pages = off
restart_after_crash = on),
	allows_streaming => 1);
my $block_size = sql($node, 'SHOW block_size');
my $log_offset = 0;

# The one line about huge pages that a server has logged since we last looked.
sub logged
{
	my ($server, $offset) = @_;
	my $end = $server->wait_for_log(qr/bufscale: huge pages .*\n/, $$offset);
	my @lines = slurp_file($server->logfile, $$offset) =~
	  /LOG: +bufscale: huge pages (.*?)\r?$/mg;

	$$offset = $end;
	return join(' AND ', @lines);
}

sub restart
{
	$node->append_conf('postgresql.conf', join("\n", @_));
	$node->restart;
	return logged($node, \$log_offset);
}

sub huge_bytes
{
	return sql($node, 'SELECT huge_page_bytes FROM bufscale_pool');
}

# An expression for the bytes that a process has mapped as huge pages.
sub mapped_by
{
	return "1024 * substring(pg_read_file('/proc/$_[0]/smaps_rollup')"
	  . q{ FROM 'ShmemPmdMapped: *(\d+)')::bigint};
}

sub eventually
{
	my ($server, $condition, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return ok(
		$server->poll_query_until(
			'postgres', "SELECT $condition FROM bufscale_pool"),
		$name);
}

sub read_megabytes
{
	my ($server, $from, $to) = @_;

	sql(
		$server, qq{
		SELECT count(test_bufscale_read('big', block))
		FROM generate_series($from * $MB / $block_size, $to * $MB / $block_size - 1) block});
	return;
}

# Unlike a note, a skip shows in the result.
sub skip_the_rest
{
	my ($reason) = @_;

	Test::More->builder->skip("transparent huge pages cannot be tested here: $reason");
	done_testing();
	exit;
}

my $line = logged($node, \$log_offset);
if (sql($node, 'SHOW huge_pages_status') eq 'on')
{
	is($line, 'on: reserved', 'reserved pages are reported');
	cmp_ok(huge_bytes(), '>', 512 * $MB, 'and counted');
	skip_the_rest('huge pages are reserved');
}

plan skip_all => $line if $line =~ /^off: this build/;

is($line, 'off: bufscale.huge_pages is off', 'our setting turns them off');
is(huge_bytes(), 0, 'and none are counted');
is( restart('bufscale.huge_pages = auto', 'huge_pages = off'),
	'off: huge_pages is off',
	"so does stock's setting");
is(huge_bytes(), 0, 'and none are counted');
sparse_table($node, 'big', 390 * $MB / $block_size);

# Only what the machine is to blame for excuses the rest.  A kernel that we distrust
# is no excuse, since nothing here is swapped out.
$line = restart('huge_pages = try');
my $enabled = $line =~ /^off: Linux/ ? 'on' : 'auto';
$line = restart("bufscale.huge_pages = $enabled") if $enabled eq 'on';
if ($line =~ /^off: (the kernel lacks|the kernel's|the system|the server inherited|this build|shared_memory_type)/
	|| $line =~ /^delayed: .*\((Cannot allocate memory|Device or resource busy)\)/
	|| $line =~ /^on: transparent, of (?!2048 )/)
{
	skip_the_rest($line);
}
skip_the_rest('shmem_enabled is neither "never" nor "advise"')
  unless -r $shmem_enabled && slurp_file($shmem_enabled) =~ /\[(never|advise)\]/;

my $on = 'on: transparent, of 2048 kB, taken as the pool fills';
is($line, $on, "they are on with \"$enabled\"");
is(sql($node, 'SHOW huge_pages_status'), 'off', 'they are not reserved ones');

# Descriptors, lookup tables and the rest of this server take about 30MB.
await_huge_pages($node);
my $idle = huge_bytes();
cmp_ok($idle, '>', 16 * $MB, 'the memory around the blocks is huge');
cmp_ok($idle, '<', 80 * $MB, 'an empty pool is not committed');

read_megabytes($node, 0, 64);
eventually($node, "huge_page_bytes >= $idle + 54 * $MB", 'they follow the pool');
await_huge_pages($node);
cmp_ok(huge_bytes(), '<=', $idle + (64 + 20) * $MB, 'but not far ahead');
eventually($node, 'huge_page_bytes = ' . mapped_by(writer_pid($node)),
	'the kernel agrees with the view');
cmp_ok(
	sql($node, 'SELECT count(*) FROM big; SELECT ' . mapped_by('self')) =~ s/.*\n//r,
	'>=', 54 * $MB, 'a new backend maps them whole');

my $before = huge_bytes();
my $old_writer = writer_pid($node);
system_or_bail('pg_ctl', 'kill', 'TERM', $old_writer);
$node->poll_query_until('postgres',
	"SELECT pid <> $old_writer FROM pg_stat_activity WHERE backend_type = 'background writer'"
) or die 'the background writer does not come back';
eventually($node, "huge_page_bytes >= $before - 20 * $MB AND huge_page_bytes = " . mapped_by(writer_pid($node)),
	'its successor counts them anew');

SKIP:
{
	skip 'injection points are not supported by this build', 7 unless $injection;

	# While the kernel has none, the pool fills on small pages.
	await_huge_pages($node);
	sql($node, "SELECT injection_points_attach('buffer-collapse-no-memory', 'notice')");
	$before = huge_bytes();
	my $refusals = stat_value($node, 'huge_page_refusals');
	read_megabytes($node, 64, 128);
	eventually(
		$node,
		"(SELECT value FROM bufscale_stats WHERE name = 'huge_page_refusals') > $refusals",
		'a refusal is counted');
	is(huge_bytes(), $before, 'and gains nothing');
	$node->poll_query_until('postgres',
		"SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'BgwriterHibernate'"
	) or die 'the background writer does not hibernate';
	is(sql($node, 'SELECT test_bufscale_collapse_unfinished()'),
		't', 'the writer hibernates, but will try again');
	sql($node, "SELECT injection_points_detach('buffer-collapse-no-memory')");
	eventually($node, "huge_page_bytes >= $idle + 118 * $MB", 'we catch up later');

	# A huge page that is given back is no longer counted, and stays away.
	await_huge_pages($node);
	$before = huge_bytes();
	my $session = $node->background_psql('postgres');
	$session->query_safe("SELECT injection_points_attach('buffer-collapse-review', 'notice')");
	$session->query_safe(
		q{SELECT count(pg_buffercache_evict(bufferid)) FROM pg_buffercache
		  WHERE relfilenode = pg_relation_filenode('big')});
	my $buffer = $session->query_safe(
		qq{SELECT min(bufferid) FROM (
			 SELECT bufferid, count(relfilenode) OVER (ORDER BY bufferid ROWS BETWEEN
			   2 * $MB / $block_size PRECEDING AND 2 * $MB / $block_size FOLLOWING) AS neighbors
			 FROM pg_buffercache) b, bufscale_partitions
		   WHERE neighbors = 0
			 AND bufferid BETWEEN first_buffer + 2 * $MB / $block_size
							  AND last_buffer - free_buffers - 2 * $MB / $block_size});
	$session->query_safe("SELECT test_bufscale_give_back($buffer)");
	$session->quit;
	eventually($node, 'huge_page_bytes = ' . mapped_by(writer_pid($node)),
		'the view notices a page that is given back');
	sql($node, "SELECT injection_points_detach('buffer-collapse-review')");
	await_huge_pages($node);
	is( sql($node,
			"SELECT test_bufscale_resident_bytes($buffer)"),
		0, 'which is not committed again');
	is_consistent($node, 'afterwards');
}
unlike(slurp_file($node->logfile, $log_offset), qr/bufscale: huge pages/,
	'one line was all');

# After a crash there is a new segment, and a new line.
my $crash_offset = -s $node->logfile;
system_or_bail('pg_ctl', 'kill', 'KILL', writer_pid($node));
$node->wait_for_log(qr/ready to accept connections/, $crash_offset);
is(logged($node, \$log_offset), $on, 'they come back after a crash');
read_megabytes($node, 0, 64);
eventually($node, "huge_page_bytes >= $idle + 54 * $MB", 'and follow the pool again');

# Returns the shared memory that the server's processes have mapped, after it
# has read so many megabytes.
sub memory_after_reading
{
	my ($megabytes) = @_;
	my $session = $node->background_psql('postgres');

	$session->query_safe(
		qq{SELECT count(test_bufscale_read('big', block))
		   FROM generate_series(0, $megabytes * $MB / $block_size - 1) block});
	await_huge_pages($node);
	my $bytes = $session->query_safe(
		q{SELECT 1024 * sum(substring(pg_read_file('/proc/' || pid || '/smaps_rollup', true)
									  FROM 'Pss_Shmem: *(\d+)')::bigint)
		  FROM (SELECT pid FROM pg_stat_activity UNION
				SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int) pids});
	$session->quit;
	return $bytes;
}

# Many connections make for large arrays, which stay almost unused.
foreach my $case ([ 2048, 390, 50 ], [ 512, 200, 1000 ], [ 512, 200, 50 ])
{
	my ($pool, $filled, $connections) = @$case;

	restart("shared_buffers = ${pool}MB", "max_connections = $connections",
		'bufscale.huge_pages = off');
	my $without = memory_after_reading($filled);
	restart("bufscale.huge_pages = $enabled");
	my $waste = (memory_after_reading($filled) - $without) / $MB;

	note "$waste MB are committed ahead of use";
	cmp_ok($waste, '<=', 24 + $pool / 100,
		"little is committed ahead in ${pool}MB with $connections connections");
	eventually($node, "huge_page_bytes > $filled * $MB", 'and what is used is huge');
}

# Each of these connections begins to use a partition of its own.
is(restart('bufscale.partitions = 128'), $on, 'many partitions');
$node->pgbench(
	'--no-vacuum --client=40 --transactions=1',
	0, [qr{processed: 40/40}], [qr{^$}],
	'forty connections read a page each',
	{ '034_read' => "SELECT test_bufscale_read('big', :client_id)" });
cmp_ok(sql($node, 'SELECT count(*) FROM bufscale_partitions WHERE allocations > 0'),
	'>=', 40, 'into forty partitions');
await_huge_pages($node);
cmp_ok(huge_bytes(), '<=', $idle + 20 * $MB, 'which share one limit on waste');

# On a standby it is recovery that fills the pool.
sql($node, 'DROP TABLE big');
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'bufscale.partitions = 0');
$standby->start;
my $standby_offset = 0;
is(logged($standby, \$standby_offset), $on, 'a standby has them');
sql(
	$node, qq{
	CREATE TABLE wide (filler char(500)) WITH (fillfactor = 10);
	INSERT INTO wide SELECT '' FROM generate_series(1, 48 * $MB / $block_size)});
$node->wait_for_replay_catchup($standby);
eventually($standby, "huge_page_bytes >= $idle + 32 * $MB", 'they follow recovery');

done_testing();
