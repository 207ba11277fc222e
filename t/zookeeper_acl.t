# The type "zookeeper": nodes that an ACL hides for a time.  The server uses
# up a watch on such a node and sends no event.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Optional qw(needs_type);
use Test::Registry::ZooKeeper qw(zookeeper);

needs_type('zookeeper');

my $zk = zookeeper();
my $owner = $zk->session->login(owner => 'secret');
my ($one, $two, $three) = map {"127.0.0.$_:80"} 2 .. 4;

sub watching ($watch) {
    return nginx(
        main => 'registry main zookeeper { server ' . $zk->address
            . '; session_timeout 6s; }',
        http => "upstream api { registry_watch main $watch; }",
    )->listed;
}

# nginx is held meanwhile, so that it never finds the node hidden.
sub while_hidden ($nginx, $path, $change) {
    my $watcher = $nginx->watcher;

    kill STOP => $watcher;

    $owner->set_private($path, 1);
    $change->();
    $owner->set_private($path, 0) if $owner->has($path);

    kill CONT => $watcher;

    return;
}

scenario 'a member changes while it is hidden' => sub {
    $owner->put_many(map { ("/data/$_" => $one) } 1 .. 40);

    my $nginx = watching('/data');

    while_hidden($nginx, '/data/40', sub { $owner->put('/data/40', $two) });
    $nginx->members_are(api => [ $one, $two ], 'the change is found');

    $owner->put('/data/40', $three);
    $nginx->members_are(api => [ $one, $three ], 'and so is the next');

    while_hidden($nginx, '/data/40',
        sub { $owner->recreate('/data/40', $two) });
    $nginx->members_are(api => [ $one, $two ], 'and a new node of that name');
};

scenario 'a member joins while its parent is hidden' => sub {
    $owner->put('/parent/a', $one);

    my $nginx = watching('/parent');

    while_hidden($nginx, '/parent', sub { $owner->put('/parent/b', $two) });

    # This event prompts a read of the parent's data, but not of its children.
    $owner->put('/parent', '');
    $nginx->members_are(api => [ $one, $two ], 'it is found');

    while_hidden($nginx, '/parent', sub { $owner->put('/parent/c', $three) });
    $nginx->members_are(api => [ $one, $two, $three ], 'with no event too');
};

scenario 'a member joins a hidden service' => sub {
    $owner->put('/services/cart/a', $one);

    my $nginx = watching('/services select=$arg_service');

    while_hidden($nginx, '/services/cart',
        sub { $owner->put('/services/cart/b', $two) });
    $nginx->members_are(api => [ $one, $two ], 'it is found');
};

scenario 'the path is created hidden, and deleted hidden' => sub {
    my $nginx = watching('/late');

    $owner->put('/late', $one, private => 1);
    $owner->set_private('/late', 0);
    $nginx->members_are(api => [$one], 'its creation is found');

    while_hidden($nginx, '/late', sub { $owner->del('/late') });
    $nginx->members_are(api => [], 'and its deletion');

    $owner->put('/late', $two);
    $nginx->members_are(api => [$two], 'and it is still watched');
};

scenario 'members that stay hidden' => sub {
    $owner->put_many('/shut/a' => $one, '/shut/b' => $two);

    my $nginx = watching('/shut');
    my $error = sub { $nginx->upstream('api')->{watches}[0]{last_error} };

    $owner->set_private('/shut/a', 1);
    $nginx->excluded_are(api => { '/shut/a' => 'bad_value' }, 'one leaves');

    $owner->set_private('/shut/b', 1);
    eventually $error, qr/is denied/, 'all of them are an error';
    is_deeply $nginx->members('api'), [$two], 'which removes nobody';

    $owner->set_private("/shut/$_", 0) for qw(a b);
    $nginx->members_are(api => [ $one, $two ], 'they return');
};

done_testing();
