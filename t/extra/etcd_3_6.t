# Watching, announcing and electing on etcd 3.6, which Debian does not have.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdRelease qw(etcd_release);

etcd_release('3.6');

done_testing();
