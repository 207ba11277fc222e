# The type "zookeeper": nodes far over the limits, on a server that takes them.

use v5.36;

use IO::Socket::INET;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Optional qw(needs_type);
use Test::Registry::ZooKeeper qw(zookeeper);

needs_type('zookeeper');

my $zk = zookeeper('-Xmx768m', '-Djute.maxbuffer=30000000');
my ($one, $two) = ('127.0.0.2:80', '127.0.0.3:80');

sub watching () {
    return nginx(
        main => 'registry main zookeeper { server ' . $zk->address
            . '; session_timeout 120s; }',
        http => 'upstream api { registry_watch main /api; }',
    )->listed;
}

sub watched_paths () {
    my $socket = IO::Socket::INET->new($zk->address) or die "connect: $!\n";

    print {$socket} 'wchs';

    return <$socket> =~ /watching (\d+) paths/ ? $1 : undef;
}

my %NODES = (
    name  => [ '/api/' . 'k' x 20_000_000, $two ],
    value => [ '/api/b', $two . ' ' x 20_000_000 ],
);

for my $part (sort keys %NODES) {
    scenario "a $part of 20 megabytes" => sub {
        $zk->put('/api/a', $one);

        my $follower = watching();

        $zk->put($NODES{$part}->@*);

        for my $nginx ($follower, watching()) {
            eventually sub { [ values $nginx->excluded('api')->%* ] },
                ['too_large'], 'is one entry', 120;
            $nginx->members_are(api => [$one], 'the neighbour serves');
        }

        is watched_paths(), 2, 'the name is not kept for a watch'
            if $part eq 'name';

        $zk->client->delete_node($NODES{$part}[0]);
        $follower->excluded_are(api => {}, 'it can be deleted');
        is $follower->registry->{reconnects}, 0, 'on one link';
    };
}

done_testing();
