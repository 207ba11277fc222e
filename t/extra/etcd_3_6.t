# Watching, announcing and electing on etcd 3.6, which Debian does not have.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdRelease qw(etcd_release);

# The gateway of 3.6 and 3.7 is a new one, and the file for 3.7 covers gRPC.
local $ENV{TEST_ETCD_PROTOCOL} = $ENV{TEST_ETCD_PROTOCOL} // 'json';

etcd_release('3.6');

done_testing();
