# Copyright (c) 2026, the bufscale contributors

# After a start, the pages that were in the pool come into the kernel's cache.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use BufscaleWarmTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_warm_node('bufscale.warm_start = on');
my $file = $node->data_dir . '/bufscale.pages';
my @used = (3, 4, 5, 120, 398);

# Restart with a cold cache, and return the log once it has a pattern.
sub restart
{
	my ($server, $pattern, $mode, $meanwhile) = @_;
	my $offset = -s $server->logfile;

	uncache($server);
	$server->stop($mode // 'fast');
	$meanwhile->() if $meanwhile;
	$server->start;
	$server->wait_for_log($pattern, $offset);
	return slurp_file($server->logfile, $offset);
}

sub both_cached
{
	return cached($_[0], 'a') . ', ' . cached($_[0], 'b');
}

sub write_file
{
	unlink $file;
	append_to_file($file, $_[0]);
	return;
}

my $warmed = qr/warmed the cache with \d+ pages/;

use_blocks($node, 'a', 1, @used);
restart($node, $warmed);
is(both_cached($node), "@used, ", 'a restart brings the pages back');
is(sql($node, 'SELECT warmed_pages = warming_pages AND warmed_pages > 5 FROM bufscale_pool'),
	't', 'the view shows it');

use_blocks($node, 'b', 1, 77);
restart($node, $warmed);
is(both_cached($node), "@used, 77", 'a pool that is still cold spoils no list');

# The list is saved while the server runs too.
use_blocks($node, 'b', 1, 78 .. 120);
$node->poll_query_until('postgres', "SELECT length(pg_read_binary_file('bufscale.pages')) > @{[ -s $file ]}")
  or die 'the list is not saved';
restart($node, $warmed, 'immediate');
is(both_cached($node), "@used, @{[ 77 .. 120 ]}", 'it works after a crash');

$node->backup('base');
command_ok([ 'pg_verifybackup', $node->backup_dir . '/base' ], 'a backup with the list can be verified');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
$standby->wait_for_log($warmed);
use_blocks($standby, 'a', 1, 250);
restart($standby, $warmed);
is(cached($standby, 'a'), '3 4 5 120 250 398', 'a standby begins with that list, and goes on with its own');
$standby->stop;

sql($node, 'DROP TABLE b; CHECKPOINT');
like(restart($node, $warmed), qr/The files of \d+ other pages are gone/, 'a dropped table is passed over');

my $good = slurp_file($file);
foreach my $bad ('', substr($good, 0, 100), join('', map { chr(($_ * 7919) % 251) } 1 .. 5000))
{
	my $log = restart($node, qr/ignoring the list of pages/, 'fast', sub { write_file($bad) });
	unlike($log, qr/ERROR|WARNING|warming the cache/, 'a bad list costs only a line in the log');
}

SKIP:
{
	skip 'there is no /dev/full', 3 unless -c '/dev/full';

	my $log = restart($node, $warmed);
	$good = slurp_file($file);
	symlink('/dev/full', $node->data_dir . '/pgsql_tmp.bufscale.pages') or die "symlink: $!";
	$log = restart($node, $warmed);
	like($log, qr/LOG: +could not save the list.*No space left/, 'a full disk is reported');
	like($log, qr/database system was shut down at/, 'the shutdown is clean');
	is(slurp_file($file), $good, 'and the old list stays');
}

use_blocks($node, 'a', 1, @used);
$node->append_conf('postgresql.conf', 'bufscale.warm_start = off');
restart($node, qr/bufscale: huge pages/);
my $inode = (stat $file)[1];
is(cached($node, 'a'), '', 'with the setting off, nothing is read');
$node->stop;
is((stat $file)[1], $inode, 'and nothing is saved');
command_ok([ 'pg_checksums', '--check', '-D', $node->data_dir ], 'pg_checksums passes the list by');

done_testing();
