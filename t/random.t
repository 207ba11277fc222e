# Random changes and faults against real etcd.
#
#   TEST_REGISTRY_SEED=N TEST_REGISTRY_ROUNDS=300 prove t/random.t

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Random qw(draw one_of random_faults seed);

scenario 'seed ' . seed() => sub {
    my ($anchor, @addresses) = backends(7)->addresses;
    my %routable = map { $_ => 1 } $anchor, @addresses;
    my @bad      = ('127.0.0.9:0', '0.0.0.0:80', 'nonsense', '{"host":', '');

    my $etcd = etcd();
    my $link = link_to($etcd->url);
    my $key  = sub { '/s/' . draw(12) };

    $etcd->put('/s/anchor', $anchor);

    random_faults(
        type    => 'etcd',
        block   => 'server ' . $link->url . ';',
        path    => '/s',
        link    => $link,
        anchor  => $anchor,
        changes => [
            (sub { $etcd->put($key->(), one_of(@addresses)) }) x 4,
            (sub { $etcd->del($key->()) }) x 3,
            sub { $etcd->put($key->(), one_of(@bad)) },
            sub { $etcd->put($key->(), one_of(@addresses), $etcd->grant(2)) },
        ],
        faults => {
            'compaction' => sub ($change) {
                $link->cut;
                $change->();
                $etcd->compact($etcd->put('/other', draw(1000)));
                $link->restore;
            },
            'etcd restart' => sub { $etcd->crash->start },
            'etcd wipe'    => sub {
                $link->cut;
                $etcd->wipe->put('/s/anchor', $anchor);
                $link->restore;
            },
        },
        routable => sub {
            grep { $routable{$_} } values $etcd->list('/s/')->%*;
        },
    );
};

done_testing();
