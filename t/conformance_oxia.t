# The conformance suite on Oxia.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::Oxia;

conformance(Test::Registry::Driver::Oxia->new);

done_testing();
