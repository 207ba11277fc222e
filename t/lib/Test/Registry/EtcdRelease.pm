package Test::Registry::EtcdRelease;

# The shared suites on a release of etcd that util/install-servers builds.

use v5.36;

use Exporter qw(import);
use Test::More;

use Test::Registry::Announce qw(announce_to);
use Test::Registry::Announcing qw(announcing);
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Daemon qw(installed);
use Test::Registry::Driver::Etcd;
use Test::Registry::Electing qw(electing);

our @EXPORT_OK = qw(etcd_release);

sub etcd_release ($release) {
    local $ENV{TEST_ETCD_BINARY} = installed("etcd-$release/bin/etcd");

    my $registry = announce_to('etcd');

    like $registry->server->version, qr/^\Q$release\E\./, 'the version';

    announcing($registry);
    electing($registry);
    conformance(Test::Registry::Driver::Etcd->new);

    return;
}

1;
