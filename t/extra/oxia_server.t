# What is known of Oxia's server.  This holds the scripted one to it, and with
# TEST_OXIA_BINARY shows whether a real one still behaves so.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Oxia qw(oxia);

my $oxia = oxia(shards => 1, flags => [qw(--notifications-retention-time 2s)]);

# Up to so many messages, or else the name of the status.
sub raw ($method, $fields, $count = 1) {
    return eval { $oxia->call(raw => $method, $fields, $count) }
        // ($@ =~ /"([A-Z_]+)"/)[0];
}

sub refusal (@call) {
    return eval { $oxia->call(@call); 'OK' } // ($@ =~ /"([A-Z_]+)"/)[0];
}

scenario 'assignments' => sub {
    my $address = $oxia->address;

    like raw(GetShardAssignments => {})->[0],
        qr/key: "default" value \{ shards \{ leader: "\Q$address\E"/,
        'the default namespace, no id for shard 0, and the authority';
    is raw(GetShardAssignments => { namespace => 'none' }), 'NOT_FOUND',
        'an unknown namespace';
    is raw(List => { start => '/' }), 'INVALID_ARGUMENT', 'no shard';
    is raw(List => { shard => 7 }),   'ABORTED', 'a shard that it lacks';
};

scenario 'notifications' => sub {
    is_deeply raw(GetNotifications => {}), ['offset: -1'], 'a new shard';

    $oxia->put('/n/a', 'secret')->put('/n/a', 'other')->del('/n/a');
    $oxia->call(delete_range => '/a', '/z');

    is_deeply [ map { /change \{ (.*?) \}/ }
            raw(GetNotifications => { after => -1 }, 4)->@* ],
        [ 'version: 0', 'type: 1 version: 1', 'type: 2', 'type: 3 end: "/z"' ],
        'a replay has no first batch, and no values';

    wait_until('the history is trimmed', sub {
        $oxia->put('/n/b', 1);
        return raw(GetNotifications => { after => -1 })->[0] =~ m{/n/b};
    });

    pass 'what is trimmed is skipped without an error';
};

scenario 'sessions' => sub {
    is refusal(open => '/s', 1000), 'INVALID_ARGUMENT', 'a second is too short';

    my $session = $oxia->register('/s/a', 'x', 2);

    eventually sub { $oxia->children('/s') }, {}, 'its records expire';
    is refusal(renew => $session), 'NOT_FOUND', 'it cannot be renewed';
    is $oxia->call(put => '/s/a', 'x', { session => $session }), 3, 'or used';
};

scenario 'the two orders' => sub {
    my %ranges = (
        hierarchical => [ [qw(/a/ /a/b /a/c)], [] ],
        natural      => [ ['/a/'], [qw(/a/ /a/b /a/b/c /a/c)] ],
    );

    for my $order (sort keys %ranges) {
        my $server = oxia(order => $order)
            ->put_many(map { $_ => 'x' } qw(/a /a/ /a/b /a/c /a/b/c /a0 /b/a));

        is_deeply [ map { [ sort keys $server->call(scan => '/a/', $_)->%* ] }
                '/a//', '/a0' ], $ranges{$order}, $order;
    }

    is_deeply raw(RangeScan => { shard => 0, start => '/y', end => '/z' }), [],
        'an empty range sends no message';
    is_deeply raw(Read => { shard => 0, gets => [ { key => '/y' } ] }),
        ['records { status: 1 }'], 'a missing key is a record';
};

done_testing();
