# The conformance suite on the scripted Docker engine, over TLS.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::Docker;

conformance(Test::Registry::Driver::Docker->new);

done_testing();
