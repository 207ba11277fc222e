# The conformance suite on the dns type, against dnsmasq.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::DNS;

conformance(Test::Registry::Driver::DNS->new);

done_testing();
