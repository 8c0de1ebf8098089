# Copyright (c) 2026, the bufscale contributors

# The transaction in which sessions look the names up must not be felt.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleKeepTest;
use BufscaleTest;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';

my $node = start_keep_node();
my $point = 'keep-relations-before-store';
my $session = $node->background_psql('postgres');
my $other = $node->background_psql('postgres');
my $set = "ALTER DATABASE postgres SET bufscale.keep_relations = 't'";

sub release
{
	my ($name) = @_;

	$session->query_safe(
		"SELECT injection_points_detach('$name'), injection_points_wakeup('$name')"
	);
	return;
}

$session->query_safe(
	"SET client_min_messages = error;
	 SELECT injection_points_attach('$point', 'error');
	 ALTER DATABASE postgres SET search_path = public;
	 ALTER DATABASE postgres RESET ALL;
	 CREATE PUBLICATION everything FOR ALL TABLES WITH (publish = '')");
$session->query_safe("SELECT injection_points_detach('$point')");
ok(!$node->log_contains(qr/could not look up/),
	'there is no lookup while nothing is named');

# A name comes back while a session of another database removes its files.
my $prune = 'keep-relations-before-remove';
my $stranger = $node->background_psql('template1');

$session->query_safe("CREATE TABLE t AS SELECT 1 AS i; $set");
$session->query_safe("SELECT injection_points_attach('$prune', 'wait')");
$session->query_safe('BEGIN');    # or it would remove them first
start_query($stranger,
	'ALTER DATABASE postgres RESET bufscale.keep_relations');
await_waiters($session, 1, $prune);
$session->query_safe("$set; COMMIT");
release($prune);
$stranger->query_safe('SELECT 1');
$stranger->quit;
is($session->query_safe('SELECT util.kept()'),
	't', 'files that were removed too late come back');

# The login would time out if it waited for the index.
$session->query_safe('CREATE TABLE child () INHERITS (t)');
$other->query_safe('BEGIN; REINDEX INDEX pg_inherits_parent_index');
my $timed_out;
$node->psql(
	'postgres', 'SELECT 1',
	timeout => $PostgreSQL::Test::Utils::timeout_default,
	timed_out => \$timed_out);
ok(!$timed_out, 'a locked catalog index stops no new session');
$other->query_safe('ROLLBACK');

# An error in the lookup is not the user's, whatever the user has asked for.
$session->query_safe("SELECT injection_points_attach('$point', 'error')");
my (undef, $shown) = $node->psql(
	'postgres',
	'SHOW exit_on_error',
	connstr => $node->connstr('postgres') . " options='-c exit_on_error=on'");
$session->query_safe("SELECT injection_points_detach('$point')");
ok($node->log_contains(qr/could not look up/), 'a lookup fails');
is($shown, 'on', 'and the session goes on, with exit_on_error');

# Hold a login's lookup for longer than its transaction_timeout.
$session->query_safe("SELECT injection_points_attach('$point', 'wait')");
my $login = $node->background_psql(
	'postgres',
	connstr => $node->connstr('postgres')
	  . " options='-c transaction_timeout=1s'",
	wait => 0);
await_waiters($session, 1, $point);
$session->query_safe('SELECT pg_sleep(1.2)');
ok(!$node->log_contains(qr/due to transaction timeout/),
	'transaction_timeout does not apply');
release($point);
is($login->query_safe('SHOW transaction_timeout'),
	'1s', 'but is in force afterwards');

$_->quit foreach ($login, $other, $session);

done_testing();
