# "elect" on the type zookeeper.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Electing qw(candidate electing election term_of);
use Test::Registry::Announce qw(announce_to role session);

my $registry = announce_to('zookeeper');

electing($registry);

scenario 'another client competes' => sub {
    my $path = $registry->path;
    my $rival = $registry->server->session;

    $rival->put("$path/zzz-latch-", '127.0.0.9:9',
        ephemeral => 1, sequence => 1);

    my $nginx = candidate($registry, $path, 1);

    is role($nginx), 'standby 0', 'the number counts, not the name';
    is election($nginx)->{leader}{address}, '127.0.0.9:9', 'nginx names it';

    $rival->end;

    my $term = term_of($nginx);

    $nginx->stop;
    $registry->del($path);

    cmp_ok term_of($nginx->start), '>', $term,
        'the term grows although the numbers start again';
};

scenario 'a user, a chroot and a path that is forbidden' => sub {
    my $zookeeper = $registry->server;
    my $file = write_file(temp_dir('secret') . '/password', "secret\n");

    $zookeeper->put('/jail', '');
    $zookeeper->session->login(other => 'other')
        ->put('/jail/theirs', '', private => 1);

    my $nginx = $registry->nginx(
        "user nginx; password_file $file; announce /theirs/new address=:1; "
            . 'elect boss /mine/boss address=:1;',
        via => [ $zookeeper->address . '/jail' ]);

    eventually sub { role($nginx) }, qr/^active/, 'it wins where it may';
    eventually sub { session($nginx)->{last_error} },
        qr{"/theirs/new/": not authenticated}, 'and reports the other';

    my ($key) = $registry->keys_at('/jail/mine/boss')->@*;

    $zookeeper->client->delete_node($key);

    is_deeply $registry->addresses('/jail/mine/boss'), ['127.0.0.1:1'],
        'a stranger may read its entry';
    ok exists $registry->entries('/jail/mine/boss')->{$key},
        'but not delete it';
};

# The server answers with a code that its library also gives a lost link.
scenario 'a path that the server cannot store' => sub {
    my $path = $registry->path;
    my $nginx = $registry->nginx("announce $path-\xef\xbf\xb0 address=:1; "
            . "elect boss $path address=:1;", timeout => '10s');

    eventually sub { session($nginx)->{last_error} },
        qr/cannot create its entry .*: bad arguments/, 'the cause is reported';
    eventually sub { role($nginx) }, qr/^active/, 'and the next line goes on';
};

done_testing();
