# Copyright (c) 2026, the bufscale contributors

# An LSN that is read without the header lock is never half of one value and
# half of another.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use Config;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';

my $node = start_node('');
sql($node, 'CREATE TABLE t AS SELECT 1');

sub lsn_when_writer
{
	return sql($node, "SELECT test_bufscale_try_lsn('t', '$_[0]')");
}

plan skip_all => 'this platform always takes the lock'
  unless $Config{archname} =~ /x86_64|aarch64|ppc64|powerpc64/;

is(lsn_when_writer('done'), '1/FFFFFFF0', 'the halves are in their places');
is(lsn_when_writer('stalls'), '', 'a half-written LSN is refused');
is(lsn_when_writer('finishes'), '', 'also if the lock is free by then');

done_testing();
