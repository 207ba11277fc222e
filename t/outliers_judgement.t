# What "registry_outliers" holds against a member, and what it does not.

use v5.36;

use IO::Socket::INET;
use Time::HiRes ();

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(kinds record);
use Test::Registry::Sick qw(fleet);

my $etcd = etcd();

my $LONG = 'registry_outliers eject=1h;';

# Runs for longer than any window must last.
sub spares ($fleet, $name, %options) {
    my $load = $fleet->load(%options)->wait_for(150);

    stays sub { $fleet->ejected }, [], $name;

    return $load->stop;
}

sub ejects ($fleet, $indexes, $name, %options) {
    my $load = $fleet->load(%options);

    $fleet->ejected_are($indexes, $name);
    $load->wait_for(100)->stop;
    is_deeply $fleet->ejected, $indexes, 'and nobody else';
}

scenario 'a fault that all share' => sub {
    my $fleet = fleet('http', $etcd, 4, "least_conn; $LONG", workers => 2);

    $fleet->reached(50);
    spares($fleet->fault('flaky', 0 .. 3), 'all fail a third');
    spares($fleet->fault('fail', 0 .. 3), 'all fail');
    spares($fleet->recover(0 .. 3)->fault('slow', 0 .. 3), 'all are slow',
        clients => 12);
};

for my $kind (kinds()) {
    scenario "$kind: an endpoint that is slow on every member" => sub {
        spares(fleet($kind, $etcd, 4, "random; $LONG"), 'nobody is ejected',
            clients => 8, path => sub ($n) { $n % 4 ? '/' : '/slow' });
    };

    scenario "$kind: connections are refused" => sub {
        my $fleet = fleet($kind, $etcd, 2, $LONG);
        my $nobody = '127.0.0.1:' . free_port();

        $etcd->put($fleet->path . '/nobody', $nobody);

        my $load = $fleet->load;

        $fleet->instance->logs(qr/$nobody is ejected/, 'it is ejected');
        $load->none_failed('though retries hid it');
    };
}

scenario 'a third of the requests fail' => sub {
    ejects(fleet('http', $etcd, 3, $LONG)->fault('flaky', 2), [2],
        'it is ejected', pause => 0.002);
};

scenario 'low traffic' => sub {
    my $fleet = fleet('http', $etcd, 5, $LONG)->fault('fail', 3);
    my $load = $fleet->load(clients => 1, pause => 0.05);

    $fleet->ejected_are([3], 'it is ejected');
    cmp_ok $load->stop->{failures}, '<=', 10, 'after a few failures';
};

scenario 'clients that give up' => sub {
    my $fleet = fleet('http', $etcd, 3, 'registry_outliers latency=off;');

    cmp_ok spares($fleet->fault('hang', 0), 'are no failures', patience => 0.05)
        ->{errors}{'gave up'}, '>', 30, 'however many they are';
};

scenario 'timeouts' => sub {
    my $fleet = fleet('http', $etcd, 5, 'registry_outliers latency=off;',
        proxy => 'proxy_read_timeout 300ms;');

    ejects($fleet->fault('hang', 0), [0], 'are failures', clients => 6);
};

scenario 'latency=' => sub {
    spares(fleet('http', $etcd, 3, 'registry_outliers latency=500;')
        ->fault('slow', 0), 'a member within the factor stays', clients => 8);
};

scenario 'status=' => sub {
    my $fleet = fleet('http', $etcd, 6, 'registry_outliers status=404,429;');

    ejects($fleet->fault('fail', 0)->fault('missing', 1), [1],
        'the listed statuses count');
};

scenario 'max_ejected=' => sub {
    my $fleet = fleet('http', $etcd, 8,
        'registry_outliers eject=1h max_ejected=25%;', workers => 2);
    my $load = $fleet->fault('fail', 0 .. 2)->load(pause => 0.002);

    eventually sub { scalar $fleet->ejected->@* }, 2, 'two of eight go';
    $load->wait_for(400);
    is scalar $fleet->ejected->@*, 2, 'the third stays';

    $etcd->del($fleet->path . '/' . $_) for $fleet->ejected->@*;
    $fleet->ejected_are([ 0 .. 2 ], 'until those have left');
    $load->stop;
};

scenario 'gRPC' => sub {
    my $fleet = fleet('http', $etcd, 5, $LONG, protocol => 'grpc',
        proxy => 'location /call { grpc_pass grpc://api; }');

    ejects($fleet->fault('grpc5', 0)->fault('grpc14', 1), [1],
        'UNAVAILABLE counts, and NOT_FOUND does not',
        path => sub ($) {'/call'});
};

for my $buffering (qw(on off)) {
    scenario "a body that is cut short, buffering $buffering" => sub {
        my $fleet = fleet('http', $etcd, 3, $LONG,
            proxy => "proxy_buffering $buffering;");
        my $cuts = fake_http(sub ($, $socket) {
            print {$socket} "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf";
            shutdown $socket, 2;
            return;
        });

        $etcd->put($fleet->path . '/cuts', $cuts->url);

        my $load = $fleet->load;

        $fleet->instance->logs(qr/127.0.0.1:\d+ is ejected .* failed 100%/,
            'is a failure');
        $load->stop;
    };
}

scenario 'a status that a stale reply hides' => sub {
    my $fleet = fleet('http', $etcd, 3, $LONG,
        top   => 'proxy_cache_path ' . temp_dir() . '/cache keys_zone=one:1m;',
        proxy => 'proxy_cache one; proxy_cache_use_stale http_503;'
            . 'proxy_cache_valid 1s; proxy_no_cache $arg_again;'
            . 'proxy_cache_key $uri;');

    $fleet->reached(1);

    my $load = $fleet->fault('fail', 1)->load(path => sub ($) {'/?again=1'});

    $fleet->ejected_are([1], 'is a failure');
    $load->none_failed;

    my %responses = map { $_->{address} => $_->{responses} }
        $fleet->front_of->upstream('api', '?traffic=1')->{members}->@*;

    ok $responses{ $fleet->member(1) }{'5xx'}, 'and status counts it';
};

scenario 'a trial with little traffic before it' => sub {
    my $fleet = fleet('http', $etcd, 2, 'registry_outliers eject=500ms;');
    my $front = $fleet->front_of;
    my $ejections = sub { scalar $fleet->instance->log_lines(qr/is ejected/) };
    my $failures = 0;

    $fleet->fault('fail', 0);
    wait_until 'it is ejected', sub { $front->who('api'); $ejections->() };

    wait_until 'it is ejected again', sub {
        $failures++ if $front->who('api') eq 'status 503';
        $ejections->() == 2;
    };

    is $failures, 1, 'its own failures have not become what is usual';
};

# Members 0 to 2 are slow by nature, and 3 to 7 are quick.
my %GROUPS = (
    subsets => [
        'registry_subset pool $arg_pool;',
        entry => sub ($n, $address) {
            $n => record($address, meta => { pool => $n < 3 ? 'a' : 'b' });
        },
    ],
    services => [
        '',
        watch => 'select=$arg_pool',
        entry => sub ($n, $address) { ($n < 3 ? "a/$n" : "b/$n") => $address },
    ],
);

for my $name (sort keys %GROUPS) {
    scenario "$name are judged apart" => sub {
        my ($line, %options) = $GROUPS{$name}->@*;
        my $fleet = fleet('http', $etcd, 8, "$line $LONG", %options,
            slow => '300ms');

        ejects($fleet->fault('slow', 0 .. 3), [3], 'slow among the quick',
            clients => 16, path => sub ($n) { '/?pool=' . qw(a b) [ $n % 2 ] });
    };
}

scenario 'a canary that fails' => sub {
    $etcd->put('/rules/canary', 'version=v2 share=25%');

    my $fleet = fleet('http', $etcd, 4, "registry_rules main /rules; $LONG",
        entry => sub ($n, $at) { $n => "$at version=v" . ($n ? 1 : 2) });

    ejects($fleet->fault('fail', 0), [0], 'is compared with the rest');
    is_deeply $fleet->reached(30), [ 1 .. 3 ], 'which gets its share';
};

scenario 'stream: a static server on UDP' => sub {
    plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

    my ($port, $nobody) = (free_port(), '127.0.0.1:' . free_port());

    $etcd->put("/udp/$_", $_)
        for backends(4, with => ['udp'])->addresses('udp');

    my $nginx = nginx(
        main   => 'registry main etcd { server ' . $etcd->url . '; }',
        stream => <<~"END",
            upstream api {
                registry_watch main /udp;
                server $nobody max_fails=0;
                $LONG
            }
            server {
                listen 127.0.0.1:$port udp;
                proxy_responses 1;
                proxy_pass api;
            }
            END
    );

    $nginx->listed('stream:api');

    wait_until 'it is ejected', sub {
        IO::Socket::INET->new(PeerAddr => "127.0.0.1:$port", Proto => 'udp')
            ->send('who') for 1 .. 5;

        $nginx->log_lines(qr/$nobody is ejected/);
    };

    like udp_who("127.0.0.1:$port"), qr/:\d+$/, 'a member answers' for 1 .. 6;
};

scenario 'stream: all that the client says is preread' => sub {
    plan skip_all => 'this nginx has no ssl_preread'
        if !nginx_has('stream') || !nginx_has('stream_ssl_preread');

    my $fleet = fleet('stream', $etcd, 5, $LONG, proxy => 'ssl_preread on;');
    my $load = $fleet->fault('hang', 0)->load(clients => 12, patience => 1.5);

    $fleet->ejected_are([0], 'a member that hangs is ejected');
    $load->stop;
};

scenario 'stream: clients that are slow to speak' => sub {
    plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

    my $fleet = fleet('stream', $etcd, 4, "hash \$remote_addr; $LONG");
    my $port = $fleet->front_of->port('api');
    my $silent = traffic(sub ($) {
        my $socket = IO::Socket::INET->new("127.0.0.1:$port");

        Time::HiRes::sleep(0.3);

        return 'silent';
    }, clients => 12);

    # Only one member gets those, and the peers answer at once.
    my $load = $fleet->load(clients => 1, pause => 0.05);

    $silent->wait_for(70)->stop;
    $load->stop;
    is_deeply $fleet->ejected, [], 'do not make their member slow';
};

done_testing();
