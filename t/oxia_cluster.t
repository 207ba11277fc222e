# The type oxia against a scripted cluster, whose shards move.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Oxia qw(needs_script oxia);

needs_script();

my @at = map {"127.0.0.2:$_"} 1 .. 9;

# Shard N is on node N, and has member N.  nginx is told only of node 0.
sub cluster ($timeout = '60s') {
    my $oxia = oxia(nodes => 3);
    my @keys = map { $oxia->key_in($_, '/api') } 0 .. 2;

    $oxia->put_many(map { $keys[$_] => $at[$_] } 0 .. 2);

    my $nginx = nginx(
        workers => 1,
        main    => 'registry main oxia { server '
            . $oxia->link_of(0)->address
            . "; session_timeout $timeout; }",
        http => 'upstream api { registry_watch main /api; }',
    );

    $nginx->members_are(api => [ @at[ 0 .. 2 ] ], 'each leader is asked');

    return $oxia, $nginx, @keys;
}

sub move ($oxia, $shard, $node) {
    $oxia->script(lead => $shard, $node);
    $oxia->script('publish');

    return;
}

sub error_is ($nginx, $error, $name) {
    return eventually sub { $nginx->registry->{last_error} }, $error, $name;
}

sub unbroken ($nginx) {
    my $trouble = qr/\[error\](?!.* no member is left)|is suspended/;

    return is_deeply [ $nginx->log_lines($trouble) ], [],
        'with no error, and no change of state';
}

scenario 'leaders move' => sub {
    my ($oxia, $nginx, @keys) = cluster();

    $oxia->link_of(1)->hang;
    $oxia->put($keys[1], $at[3]);
    move($oxia, 1, 2);

    $nginx->members_are(api => [ @at[ 0, 2, 3 ] ],
        'a change that a hung leader never told of is found');
    eventually sub { $oxia->link_of(1)->connections }, 0, 'that one is left';

    my $attempts = $oxia->script(calls => 'GetNotifications');

    $oxia->script(lead => 2, 0);
    wait_until('the old leader refuses',
        sub { $oxia->script(calls => 'GetNotifications') > $attempts + 1 });
    $oxia->script('publish');
    $oxia->put($keys[2], $at[4]);

    $nginx->members_are(api => [ @at[ 0, 3, 4 ] ], 'assignments may come late');

    $oxia->script(stop_node => 2);
    move($oxia, 1, undef);
    $oxia->script(lead => 1, 0);
    $oxia->script('publish');
    $oxia->del($keys[1]);

    $nginx->members_are(api => [ @at[ 0, 4 ] ], 'a leader may die');

    $oxia->link_of(1)->restore;
    $oxia->script(lead => 0, 1);
    $oxia->script('cut_off');
    $oxia->put($keys[0], $at[5]);

    $nginx->members_are(api => [ @at[ 4, 5 ] ], 'or the assignments break off');
    unbroken($nginx);
};

scenario 'a gap in the notifications, and a split' => sub {
    my ($oxia, $nginx, @keys) = cluster();

    $oxia->link_of(2)->cut;
    $oxia->del($keys[2])->put($oxia->key_in(2, '/api'), $at[3]);
    $oxia->link_of(2)->restore;

    $nginx->members_are(api => [ @at[ 0, 1, 3 ] ], 'the path is listed again');

    $oxia->script(split => 1);
    $oxia->put($oxia->key_in($_, '/api'), $at[ $_ + 1 ]) for 3, 4;

    $nginx->members_are(api => [ @at[ 0, 1, 3 .. 5 ] ], 'both halves count');

    $oxia->call(delete_range => $oxia->range_of('/api'));
    $nginx->members_are(api => [], 'and are followed');
    unbroken($nginx);
};

scenario 'changes during a listing' => sub {
    my ($oxia, $nginx, @keys) = cluster();

    $oxia->script(hold => 'List');
    move($oxia, 2, 1);
    wait_until('it lists', sub { $oxia->script(waiting => 'List') == 3 });

    # Each change is read while the listing waits.
    for my $change (
        sub { $oxia->put($keys[0], $at[3]) },
        sub { $oxia->put($keys[1], $at[4]) },
        sub { $oxia->del($keys[1]) },
        sub { $oxia->del($keys[0]) },
        sub { $oxia->put($keys[0], $at[5]) },
        )
    {
        my $reads = $oxia->script(calls => 'Read');

        $change->();
        wait_until('it reads', sub { $oxia->script(calls => 'Read') > $reads });
    }

    $oxia->script('hold');
    $nginx->members_are(api => [ @at[ 2, 5 ] ], 'the last of them count');
};

scenario 'silence' => sub {
    my ($oxia, $nginx, @keys) = cluster('4s');

    $oxia->link_of(2)->silence;
    $oxia->put($keys[2], $at[3]);

    $nginx->members_are(api => [ @at[ 0, 1, 3 ] ], 'of one leader is noticed');

    move($oxia, 0, 1);
    $oxia->put($keys[0], $at[4]);
    $nginx->members_are(api => [ @at[ 1, 3, 4 ] ], 'the seed leads no shard');

    my $mark = $nginx->log_mark;

    $oxia->link_of(0)->silence;
    $nginx->logs(qr/is suspended/, 'and its silence is noticed too', $mark);
};

scenario 'a shard that stays away' => sub {
    my ($oxia, $nginx, @keys) = cluster('4s');

    move($oxia, 1, undef);
    error_is($nginx, 'shard 1: it has no leader', 'is named');

    $oxia->link_of(2)->cut;
    move($oxia, 1, 2);
    error_is($nginx, qr/^shard [12] on [\d.:]+: connect\(\) failed/,
        'with a leader that cannot be reached');

    $oxia->link_of(2)->restore;
    $oxia->script(refuse => 'GetNotifications', 'FAILED_PRECONDITION',
        'oxia: notifications not enabled on namespace');
    error_is($nginx, qr/notifications not enabled/, 'or with its refusal');

    $oxia->script(refuse => 'List', 'INTERNAL', 'broken disk');
    $oxia->script(refuse => 'GetNotifications', undef, undef);
    error_is($nginx, qr/broken disk/, 'of a listing too');

    is_deeply [ $nginx->log_lines(qr/ left, key/) ], [], 'the members stay';

    $oxia->script(refuse => 'List', undef, undef);
    $oxia->del($keys[1]);
    $nginx->members_are(api => [ @at[ 0, 2 ] ], 'and it recovers');
};

scenario 'a server by a name that the cluster does not know' => sub {
    my $link = link_to(oxia(nodes => 1)->address);
    my $nginx = nginx(
        main => 'registry main oxia { server ' . $link->address . '; }',
        http => 'upstream api { registry_watch main /api; }',
    );

    error_is($nginx, qr/unexpected authority/, 'is refused');
};

done_testing();
