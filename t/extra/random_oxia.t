# Random changes and faults against Oxia.
#
#   TEST_REGISTRY_SEED=N TEST_REGISTRY_ROUNDS=300 prove t/extra/random_oxia.t

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Oxia qw(oxia scripted);
use Test::Registry::Random qw(draw one_of random_faults seed);

scenario 'seed ' . seed() => sub {
    my ($anchor, @addresses) = backends(7)->addresses;
    my %routable = map { $_ => 1 } $anchor, @addresses;
    my @bad      = ('127.0.0.9:0', '0.0.0.0:80', 'nonsense', '{"host":', '');

    my $oxia = oxia(order => one_of(qw(hierarchical natural)),
        scripted() ? (nodes => 2) : ());
    my $link = scripted() ? $oxia->link_of(0) : link_to($oxia->address);
    my $key  = sub { '/s/' . draw(12) };

    my %moves = (
        'moved leader' => sub ($change) {
            $oxia->script(lead => draw(3), draw(2));
            $oxia->script('publish');
        },
        'silent leader' => sub ($change) {
            $oxia->link_of(1)->silence;
        },
    );

    $oxia->put('/s/anchor', $anchor);

    random_faults(
        type    => 'oxia',
        block   => 'server ' . $link->address . ';',
        path    => '/s',
        link    => $link,
        anchor  => $anchor,
        changes => [
            (sub { $oxia->put($key->(), one_of(@addresses)) }) x 5,
            (sub { $oxia->del($key->()) }) x 2,
            sub { $oxia->call(delete_range => sort map { $key->() } 1, 2) },
            sub { $oxia->put($key->(), one_of(@bad)) },
            sub { $oxia->register($key->(), one_of(@addresses), 3) },
        ],
        faults => {
            scripted() ? %moves : (),
            'Oxia restart' => sub { $oxia->crash->start },
            'Oxia wipe'    => sub {
                $link->cut;
                $oxia->wipe->put('/s/anchor', $anchor);
                $link->restore;
            },
        },
        routable => sub {
            grep { $routable{$_} }
                map { $_->{value} } values $oxia->children('/s')->%*;
        },
    );
};

done_testing();
