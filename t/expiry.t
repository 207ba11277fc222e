# Leases that run out together after an outage of etcd, and "hold=healthy".
# The conformance suite has the same for the other types.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_proxy watch_field);

my @at = backends(4)->addresses;
my $etcd = etcd();

sub holding ($nginx) {
    return sub { 0 + watch_field($nginx, 'holding')->() };
}

sub state_is ($nginx, $pattern) {
    return wait_until("the watch is $pattern",
        sub { watch_field($nginx, 'state')->() =~ /^(?:$pattern)$/ });
}

sub lose ($nginx, $link) {
    $link->cut;

    return state_is($nginx, 'suspended|disconnected');
}

sub regain ($nginx, $link) {
    $link->restore;

    return state_is($nginx, 'connected');
}

# Makes those addresses the only members, and returns their leases.
sub lease (@addresses) {
    my @leases = map { $etcd->grant(600) } @addresses;

    $etcd->del_prefix('/api/');
    $etcd->put("/api/$_", $addresses[$_], $leases[$_]) for keys @addresses;

    return @leases;
}

scenario 'etcd is down until "etcdctl lease keep-alive" gives up' => sub {
    my $server = etcd();
    my $nginx = etcd_proxy($server->url, watch => 'hold=1h');
    my @keepers;

    for my $address (@at[ 0 .. 2 ]) {
        my $lease = $server->grant(5);

        $server->put("/api/$address", $address, $lease);

        push @keepers, spawn(qw(etcdctl --endpoints), $server->url,
            qw(lease keep-alive), sprintf '%x', $lease);
    }

    $_->wait_ready('a renewal', sub { $_->output =~ /TTL/ }) for @keepers;
    $nginx->answers_are('/', [ @at[ 0 .. 2 ] ], 'all answer');

    my $traffic = $nginx->traffic('/', pause => 0.01);

    $server->crash;
    $_->finish for @keepers;
    $server->start;

    wait_until('the leases run out', sub { !$server->list('/api/')->%* });

    eventually holding($nginx), 1, 'status shows the hold';
    $nginx->answers_are('/', [ @at[ 0 .. 2 ] ], 'all still answer');
    $nginx->logs(qr/most leases have ended after lost contact, holding \d/,
        'the log says why');

    is scalar(grep { $_->{held} } $nginx->upstream('api')->{members}->@*), 3,
        'each is marked';

    $server->put("/api/$_", $_, $server->grant(600)) for @at[ 0 .. 2 ];
    eventually holding($nginx), 0, 'all have registered again';
    $traffic->none_failed;

    $server->del("/api/$_") for @at[ 0 .. 2 ];
    $nginx->answers_are('/', ['status 502'], 'and can leave at once');
};

scenario 'etcd hangs for longer than its leases' => sub {
    my $server = etcd();
    my $nginx = etcd_proxy($server->url, watch => 'hold=1h')->listed;
    my @leases = map { $server->grant(5) } 0 .. 2;

    $server->put("/api/$_", $at[$_], $leases[$_]) for 0 .. 2;
    $nginx->answers_are('/', [ @at[ 0 .. 2 ] ], 'all answer');

    my $traffic = $nginx->traffic('/', pause => 0.02);

    $server->renew($_) for @leases;
    $server->member(0)->freeze;
    state_is($nginx, 'disconnected');
    $server->member(0)->thaw;

    wait_until('the leases run out', sub { !$server->list('/api/')->%* });

    eventually holding($nginx), 1, 'status shows the hold';
    $nginx->answers_are('/', [ @at[ 0 .. 2 ] ], 'all still answer');
    $traffic->none_failed;
};

scenario 'the count outlives a reload, the watcher and a restart' => sub {
    my @leases = lease(@at);
    my $link = link_to($etcd->url);
    my $nginx = etcd_proxy($link->url, watch => 'hold=1h')->listed;

    lose($nginx, $link);
    $nginx->reload;
    regain($nginx, $link);

    $etcd->revoke($leases[0]);
    $nginx->members_are('api', [ @at[ 1 .. 3 ] ], 'the first is believed');
    is_deeply $nginx->excluded('api'), {}, 'and is shown nowhere';

    $nginx->reload->kill_watcher;
    $etcd->revoke($leases[1]);
    $nginx->answers_are('/', [ @at[ 2, 3 ] ], 'so is half');

    $nginx->restart->listed;
    $nginx->answers_are('/', [ @at[ 2, 3 ] ], 'also by the snapshot');

    $etcd->revoke($leases[2]);
    $nginx->answers_are('/', \@at, 'the third brings them back');

    $etcd->put('/api/3', "$at[3] down", $leases[3]);
    $nginx->answers_are('/', [ @at[ 0 .. 2 ] ], '"down" applies at once');
};

scenario 'nginx is stopped in the outage, and started after it' => sub {
    my @leases = lease(@at[ 0 .. 2 ]);
    my $link = link_to($etcd->url);
    my $nginx = etcd_proxy($link->url, watch => 'hold=1h')->listed;

    lose($nginx, $link);
    $nginx->stop;

    $etcd->revoke($_) for @leases[ 0, 1 ];
    $link->restore;
    $nginx->start;

    eventually holding($nginx), 1, 'the first listing is doubted';
    $nginx->answers_are('/', [ @at[ 0 .. 2 ] ], 'all answer');
};

scenario 'a member that a "down" line takes out is not counted' => sub {
    my @leases = lease(@at[ 0, 1 ]);
    my $link = link_to($etcd->url);
    my $nginx = nginx(
        main => 'registry main etcd { server ' . $link->url . '; }',
        http => 'upstream api { registry_watch main /api hold=1h;'
            . "server $at[0] down; }",
        server => 'location / { proxy_pass http://api; }',
    )->listed;

    lose($nginx, $link);
    regain($nginx, $link);
    $etcd->revoke($leases[1]);

    eventually holding($nginx), 1, 'the only one that served is held';
    is_deeply $nginx->answering, [ $at[1] ], 'and answers';
};

scenario 'a leader is never held' => sub {
    my ($lease) = lease($at[0]);
    my $link = link_to($etcd->url);
    my $nginx = etcd_proxy($link->url, watch => 'leader')->listed;

    lose($nginx, $link);
    regain($nginx, $link);
    $nginx->answers_are('/', [ $at[0] ], 'it leads');

    $etcd->revoke($lease);
    $nginx->answers_are('/', ['status 502'], 'until its lease ends');
};

for my $when ('in the outage', 'after it') {
    scenario "hold=healthy, with leases that end $when" => sub {
        my $backends = backends(2);
        my @both = $backends->addresses;
        my @leases = lease(@both);
        my $link = link_to($etcd->url);

        my $nginx = etcd_proxy($link->url, watch => 'hold=healthy;'
                . 'registry_check type=http interval=200ms fails=2')->listed;

        $nginx->answers_are('/', \@both, 'both answer');

        lose($nginx, $link);
        regain($nginx, $link) if $when eq 'after it';
        $etcd->revoke($_) for @leases;
        regain($nginx, $link) if $when ne 'after it';

        $nginx->logs(qr/holding \d missing entries while they pass/, 'held');
        $nginx->answers_are('/', \@both, 'both still answer');

        $nginx->reload;
        $backends->fail($both[0]);
        $nginx->members_are('api', [ $both[1] ], 'one fails its check');
        $nginx->excluded_are('api', {}, 'and is gone for good');

        $etcd->put('/api/new', $both[1], $etcd->grant(600));
        eventually holding($nginx), 0, 'the other is back under a new key';
        $nginx->answers_are('/', [ $both[1] ], 'and answers');
    };
}

done_testing;
