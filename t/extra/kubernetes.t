# The kubernetes type against a real API server.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::Kubernetes;
use Test::Registry::Watching qw(fields watch_field watching);

use List::Util qw(any);

my $driver = Test::Registry::Driver::Kubernetes->new;
my $cluster = $driver->server;
my $token = write_file(temp_dir() . '/token', $driver->secret);
my $block = $driver->directives($cluster->address, $token);

my @ip = map {"192.0.2.$_"} 21 .. 24;
my ($web, $admin) = map { backends(4, hosts => \@ip) } 1, 2;
my @at = $web->addresses;

sub put ($service, $name, @endpoints) {
    return $cluster->put_slice("shop/$service", $name, \@endpoints,
        port => $web->port);
}

sub ending ($address, $serving = 1) {
    return [ $address, conditions =>
            { ready => \0, serving => \$serving, terminating => \1 } ];
}

# Watches through a proxy that logs each request's end, status, Retry-After and
# query.  Returns nginx, and that log.
sub observed ($timeout, $watch) {
    my $log = temp_dir() . '/requests';

    my $proxy = nginx(stock => 1,
        http   => 'log_format brief'
            . ' "$msec $status $upstream_http_retry_after $args";',
        server => 'location / { proxy_pass https://' . $cluster->address
            . "; proxy_buffering off; access_log $log brief; }");

    return watching(
        kubernetes => 'server http://127.0.0.1:' . $proxy->port
            . "; token_file $token; session_timeout $timeout;",
        api => $watch)->listed, $log;
}

scenario 'conditions' => sub {
    put(states => 'states', $ip[0], ending($ip[1]), ending($ip[2], 0),
        [ $ip[3], conditions => { ready => \0 } ]);

    my $nginx = watching(kubernetes => $block, api => 'shop/states');

    eventually fields($nginx, api => 'state'), {
        $at[0] => 'up',
        $at[1] => 'draining',
        $at[2] => 'down',
        $at[3] => 'down',
    }, 'none is ready, and terminating is draining while it serves';

    $nginx->answers_are('/api', [ $at[0] ], 'the ready one answers');
};

scenario 'only terminating pods are left' => sub {
    put(last => 'last-a', ending($ip[0]), ending($ip[1], 0));
    put(last => 'last-b', [ $ip[2], zone => 'b' ]);

    my $nginx = watching(kubernetes => $block,
        api => 'shop/last', others => 'shop/last match=zone!=b');

    $nginx->answers_are('/api', [ $at[2] ], 'not while any slice has another');
    $nginx->answers_are('/others', [ $at[0] ], 'which the watch takes');

    put(last => 'last-b', ending($ip[2]));
    $nginx->answers_are('/api', [ @at[ 0, 2 ] ], 'those that serve answer');

    put(last => 'last-b', ending($ip[2]), $ip[3]);
    $nginx->answers_are('/api', [ $at[3] ], 'until one is ready');

    put(last => 'last-b');
    $nginx->answers_are('/api', [ $at[0] ], 'and again without it');

    put(last => 'last-a', ending($ip[0], 0));
    $nginx->answers_are('/api', ['status 502'], 'but only while they serve');
};

scenario 'several ports' => sub {
    my ($low, $high) = sort { $a->port <=> $b->port } $web, $admin;

    my @ports = (
        { name => 'dns',  port => 53, protocol => 'UDP' },
        { name => 'high', port => 0 + $high->port },
        { name => 'low',  port => 0 + $low->port },
    );

    my $put = sub (@ports) {
        $cluster->put_slice('shop/ports', 'a', [ $ip[0] ], ports => \@ports);
        $cluster->put_slice('shop/ports', 'b', [ $ip[1] ],
            ports => [ reverse @ports ]);
    };

    $put->(@ports);

    my $nginx = watching(kubernetes => $block,
        api  => 'shop/ports',
        high => 'shop/ports endpoint=high',
        none => 'shop/ports endpoint=absent');

    $nginx->answers_are('/api', [ ($low->addresses)[ 0, 1 ] ],
        'the lowest TCP port, in whichever order they stand');
    $nginx->answers_are('/high', [ ($high->addresses)[ 0, 1 ] ],
        'another by name');
    $nginx->excluded_are('none',
        { map { ("shop/ports/$_" => 'no_address') } "a/$ip[0]", "b/$ip[1]" },
        'an unknown name');

    $ports[1]{name} = 'http';
    $put->(@ports);
    $nginx->answers_are('/api', [ ($high->addresses)[ 0, 1 ] ],
        '"http" comes before the lowest');
};

scenario 'a slice with thousands of ports and endpoints' => sub {
    put(small => 'small', $ip[0]);

    $cluster->put_slice('shop/vast', 'vast',
        [ map { '198.51.100.' . ($_ % 250 + 1) } 1 .. 1000 ],
        ports =>
            [ map { { name => 'p' x 55 . $_, port => 0 + $_ } } 1 .. 5000 ]);

    my $nginx = watching(kubernetes => $block,
        small => 'shop/small', vast => 'shop/vast');

    $nginx->excluded_are(vast => { 'shop/vast/vast' => 'too_large' },
        'is one entry');
    $nginx->answers_are('/small', [ $at[0] ], 'and its namespace is listed');

    $cluster->del_slice('shop', 'vast');
    $nginx->excluded_are(vast => {}, 'until it is deleted');
};

# Only a bookmark can bring a quiet watch the version of another's change.
scenario 'a short session_timeout' => sub {
    put(quiet => 'quiet', $ip[0]);

    my ($nginx, $log) = observed('3s', 'shop/quiet');
    my $version = put(loud => 'loud', $ip[1])->{metadata}{resourceVersion};

    eventually sub {
        any { $_ >= $version } read_file($log) =~ /resourceVersion=(\d+)/g;
    }, 1, 'gets bookmarks';
};

scenario 'one address twice' => sub {
    put(twice => 'twice-a', $ip[0]);
    put(twice => 'twice-b', ending($ip[0]));
    put(twice => 'twice-c', ending($ip[1]), $ip[1], ending($ip[1]));

    my $nginx = watching(kubernetes => $block, api => 'shop/twice');

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'the ready entry counts');

    put(twice => 'twice-b', $ip[0]);
    put(twice => 'twice-a', ending($ip[0]), $ip[2]);
    $nginx->answers_are('/api', [ @at[ 0 .. 2 ] ], 'whichever slice has it');

    $cluster->del_slice('shop', 'twice-a');
    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'it outlives the other');
};

scenario 'slices change' => sub {
    my $nginx = watching(kubernetes => $block,
        map { $_ => "shop/$_ hold=1h" } qw(one two));

    $cluster->put_slice('shop/one', 'empty', [], endpoints => undef);
    put(one => 'moving', @ip[ 0, 1 ]);
    $nginx->answers_are('/one', [ @at[ 0, 1 ] ], 'beside an empty slice');

    put(one => 'moving', @ip[ 1, 2 ]);
    $nginx->answers_are('/one', [ @at[ 1, 2 ] ], 'an endpoint is replaced');

    put(two => 'moving', @ip[ 1, 2 ]);
    $nginx->answers_are('/two', [ @at[ 1, 2 ] ], 'a new label moves it');
    $nginx->answers_are('/one', ['status 502'], 'out of its old service');

    put(unwatched => 'moving', @ip[ 1, 2 ]);
    $nginx->answers_are('/two', ['status 502'], 'or out of sight');
};

scenario 'zones are metadata' => sub {
    put(zoned => 'zoned', [ $ip[1], zone => 'b' ], [ $ip[0],
        zone      => 'a',
        nodeName  => 'n1',
        targetRef => { kind => 'Pod', name => 'p1' } ]);

    my $nginx =
        watching(kubernetes => $block, api => 'shop/zoned prefer=zone=a');

    $nginx->answers_are('/api', [ $at[0] ], 'the preferred zone answers');

    is_deeply fields($nginx, api => 'meta')->()->{ $at[0] },
        { zone => 'a', node => 'n1', pod => 'p1', address_type => 'IPv4' },
        'status shows it';
};

scenario 'many services share a listing and a watch' => sub {
    my $link = link_to($cluster->address);
    my @names = map {"s$_"} 1 .. 120;

    put($_ => $_, $ip[0]) for @names;

    my $nginx = watching(
        kubernetes => $driver->directives($link->address, $token),
        map { $_ => "shop/$_" } @names);

    eventually sub {
        scalar grep { $_->{members}->@* }
            values $nginx->status->{upstreams}->%*;
    }, 120, 'the listing spans pages';

    put(s120 => 's120', $ip[1]);
    $nginx->answers_are('/s120', [ $at[1] ], 'an event reaches its service');
    $nginx->answers_are('/s12', [ $at[0] ], 'and no other');

    cmp_ok $link->connections, '<=', 2, 'the watch and the probe are all';
};

scenario 'a request selects the service' => sub {
    put(red => 'red', $ip[0]);

    my $nginx = watching(kubernetes => $block, api => 'shop select=$arg_s');

    $nginx->answers_are('/api?s=red', [ $at[0] ], 'one that was there');

    put(green => 'green', $ip[1]);
    $nginx->answers_are('/api?s=green', [ $at[1] ], 'and a new one');
};

scenario 'a namespace that the role does not cover' => sub {
    put(allowed => 'allowed', $ip[0]);

    my $nginx = watching(kubernetes => $block,
        allowed => 'shop/allowed', other => 'default/api');

    eventually watch_field($nginx, other => 'last_error'),
        qr/403.*cannot list resource "endpointslices"/, 'its watch says why';

    $nginx->answers_are('/allowed', [ $at[0] ], 'the other works');
};

# Test::Registry::Namespace has made /var/run a folder of this test's own.
scenario 'in a pod, whose token is rotated' => sub {
    my $account = '/var/run/secrets/kubernetes.io/serviceaccount';
    my ($old, $new) = map { $cluster->token('nginx', 'nginx', $_) } qw(old new);

    local @ENV{qw(KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT)} =
        split /:/, $cluster->address;

    write_file("$account/ca.crt", read_file($cluster->authority->file));
    write_file("$account/token", $old);
    put(pod => 'pod', $ip[0]);

    my $nginx = watching(kubernetes => '', api => 'shop/pod');

    $nginx->answers_are('/api', [ $at[0] ], 'an empty block is enough');

    write_file("$account/token", $new);
    $cluster->revoke('nginx', 'old');

    wait_until 'the old token is refused', sub {
        $cluster->request(GET => '/readyz', '', Authorization => "Bearer $old")
            ->{status} == 401;
    };

    my $watches = $cluster->requests('WATCH');

    wait_until 'a watch has begun since then',
        sub { $cluster->requests('WATCH') >= $watches + 2 };

    put(pod => 'pod', $ip[1]);
    $nginx->answers_are('/api', [ $at[1] ], 'the new one is used');
    is_deeply [ $nginx->log_lines(qr/HTTP 401/) ], [], 'and was in time';
};

scenario 'the server sheds load' => sub {
    put(shed => 'shed', $ip[0]);

    my ($nginx, $log) = observed('4s', 'shop/shed hold=0');

    $cluster->throttle('nginx', 'nginx', $driver->secret);

    eventually watch_field($nginx, api => 'last_error'), qr/HTTP 429/,
        'the watch says so';

    my ($first, $delay, $second);

    wait_until 'two requests are rejected', sub {
        ($first, $delay, $second) =
            read_file($log) =~ /^(\S+) 429 (\d+) .*?^(\S+) 429 /ms;
    };

    cmp_ok $second - $first, '>', $delay - 0.1, 'it keeps to Retry-After';
    $nginx->answers_are('/api', [ $at[0] ], 'the member stays');

    $cluster->unthrottle;
    put(shed => 'shed', $ip[1]);
    $nginx->answers_are('/api', [ $at[1] ], 'and the watch recovers');
};

conformance($driver);

# Without its cache, the server forgets what its etcd compacts.
scenario 'a version that is too old' => sub {
    $cluster->crash->set_flags('--watch-cache=false')->start;
    put(old => 'old', $ip[0]);

    my $nginx = watching(kubernetes => $block, api => 'shop/old');

    $nginx->answers_are('/api', [ $at[0] ], 'the first listing');

    my $listings = $cluster->requests('LIST');

    wait_until 'it lists again', sub {
        $cluster->store->put('/elsewhere') for 1 .. 3;
        $cluster->store->compact;
        $cluster->requests('LIST') > $listings;
    };

    put(old => 'old', $ip[1]);
    $nginx->answers_are('/api', [ $at[1] ], 'and goes on watching');
    is_deeply [ $nginx->log_lines(qr/cannot watch/) ], [], 'with no failure';
};

scenario 'the server loses its etcd' => sub {
    my $nginx = watching(kubernetes => "$block session_timeout 4s;",
        api => 'shop/s1');

    $nginx->answers_are('/api', [ $at[0] ], 'a member answers');

    $cluster->store->crash;
    eventually sub { $nginx->registry->{state} }, 'disconnected',
        'open watches do not pass for contact';
    $nginx->answers_are('/api', [ $at[0] ], 'the member stays');
};

done_testing();
