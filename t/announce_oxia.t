# "announce" on the type oxia.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Announcing qw(announcing);
use Test::Registry::Announce qw(announce_to session);
use Test::Registry::Oxia qw(oxia);

my $registry = announce_to('oxia');

announcing($registry);

scenario 'a client finds each entry by its key alone' => sub {
    my $path = $registry->path;

    $registry->nginx(join ' ', map {"announce $path address=:$_;"} 1 .. 8);

    my $entries = $registry->await($path, 8);

    is $registry->server->call(get => $_), $entries->{$_}{value}, $_
        for sort keys %$entries;
};

scenario 'a session_timeout that Oxia would refuse' => sub {
    for my $case ([ '1500ms', 2000 ], [ '1h', 300_000 ]) {
        $registry->nginx('announce /ttl address=:1;', timeout => $case->[0])
            ->logs(qr/with a TTL of $case->[1] ms/, "$case->[0] is adjusted");
    }
};

scenario 'the natural order' => sub {
    my $natural = announce_to('oxia', order => 'natural');
    my $oxia = $natural->server;
    my $count = sub { scalar keys $oxia->call(scan => '!', '~')->%* };
    my $nginx = $natural->nginx('announce /n address=:1;');

    eventually $count, 2, 'an entry, and the marker of its session';

    $nginx->stop;
    eventually $count, 0, 'both go with the session';
};

scenario 'a reload to another namespace' => sub {
    my $oxia = oxia(namespaces => ['east']);
    my $block = sub ($name) {
        return main => 'registry main oxia { server ' . $oxia->address . ';'
            . "namespace $name; session_timeout 5m; announce /n address=:1; }";
    };

    my $count = sub { scalar keys $oxia->children('/n')->%* };
    my $nginx = nginx($block->('default'));

    eventually $count, 1, 'it is in the first';

    $nginx->reload($block->('east'));

    eventually $count, 0, 'which it leaves';
    $oxia->call(use => 'east');
    eventually $count, 1, 'for the second';
};

scenario 'its session id goes to another client' => sub {
    my ($path, $oxia) = ($registry->path, $registry->server->wipe);
    my $link = link_to($registry->address);
    my $nginx = $registry->nginx("announce $path address=:1;",
        via => [ $link->address ]);

    my ($key) = keys $registry->await($path)->%*;
    my $id = $registry->entries($path)->{$key}{session};
    my $incarnation = session($nginx)->{incarnation};

    $link->cut;

    is $oxia->wipe->register($key, 'theirs'), $id, 'after a loss of data';

    $link->restore;
    $nginx->logs(qr/session $incarnation has expired/, 'nginx notices');
    $registry->await($path, 2);
    $nginx->stop;

    eventually sub { $registry->entries($path) },
        { $key => { value => 'theirs', session => $id } },
        'and leaves that session alone';
};

done_testing();
