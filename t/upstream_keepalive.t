# Idle connections: nginx's limits, and what a change does to them.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(by_address front methods record seed_rand);

use List::Util qw(first);

seed_rand();

my $etcd = etcd();
my $backends = backends(3);
my @live = $backends->addresses;

$etcd->put("/three/$_", $live[$_]) for 0 .. 2;

# For each request, how many its connection has carried.
sub uses_by ($front, $name, $path, @clients) {
    return join ' ', map {
        $front->reply($front->start($name, $path, $_)) =~ /X-Requests: (\d+)/
    } @clients;
}

sub uses ($front, $name, $requests, $path = '/') {
    return uses_by($front, $name, $path, 1 .. $requests);
}

sub twins ($directives, %options) {
    my $servers = join '', map {"server $_;"} @live;

    return front('http', $etcd, {
        api    => "$directives registry_watch main /three;",
        static => "$servers $directives",
    }, %options);
}

sub open_to ($address) {
    my ($host, $port) = split /:/, $address;
    my $remote = sprintf '%08X:%04X',
        unpack('L', pack 'C4', split /[.]/, $host), $port;

    return scalar(() = read_file('/proc/net/tcp') =~ /: \S+ $remote 01 /g);
}

for my $directives (
    '', 'keepalive 1;', 'keepalive 2;', 'keepalive 3;',
    'keepalive 3; keepalive_requests 4;',
    'hash $remote_addr; keepalive 2;',
    'hash $remote_addr consistent; keepalive 2; zone z 64k;',
    nginx_since('1.29.7') ? 'keepalive 0;' : (),
    )
{
    scenario "as nginx with \"$directives\"" => sub {
        my $front = twins($directives);

        is uses($front, 'api', 40), uses($front, 'static', 40), 'the same uses';
    };
}

scenario 'as nginx with random limits and clients' => sub {
    my @many = by_address(backends(12)->addresses);
    my $servers = join '', map {"server $_;"} @many;
    my %upstreams;

    $etcd->put("/many/$_", $_) for @many;

    for my $n (1 .. 5) {
        my $directives = sprintf 'hash $remote_addr consistent;'
            . 'keepalive %d; keepalive_requests %d;', 1 + rand 14, 2 + rand 8;

        $upstreams{"api$n"}    = "$directives registry_watch main /many;";
        $upstreams{"static$n"} = "$servers $directives";
    }

    my $front = front('http', $etcd, \%upstreams);

    for my $n (1 .. 5) {
        my @clients = map { int rand 40 } 1 .. 150;
        my $static = uses_by($front, "static$n", '/', @clients);

        like $static, qr/2/, 'nginx uses connections again';
        is uses_by($front, "api$n", '/', @clients), $static,
            $upstreams{"api$n"};
    }
};

scenario 'any order of directives' => sub {
    my %methods = methods('http');
    my $watch = 'registry_watch main /three;';
    my %upstreams = map {
        (   "first_$_" => "$watch $methods{$_} keepalive 8;",
            "last_$_"  => "keepalive 8; zone z 64k; $methods{$_} $watch",
        )
    } keys %methods;
    my $front = front('http', $etcd, \%upstreams);

    is scalar(grep { $_ == 1 } split ' ', uses($front, $_, 60)), 3,
        "$_: one connection to each"
        for sort keys %upstreams;
};

scenario 'keepalive_timeout' => sub {
    my $front = twins('keepalive 3; keepalive_timeout 1s;');

    for my $name (qw(api static)) {
        uses($front, $name, 3);
        eventually sub { [ map { open_to($_) } @live ] }, [ 0, 0, 0 ],
            "$name: idle connections are closed";
        is uses($front, $name, 1), 1, "$name: the next request has a new one";
    }
};

scenario 'keepalive_timeout counts from a connection\'s last use' => sub {
    my $front = twins('hash $uri; keepalive 3; keepalive_timeout 2s;');
    my $busy = $front->who('api', '/0');
    my $idle = first { $front->who('api', $_) ne $busy } map {"/$_"} 1 .. 50;
    my $uses = uses($front, 'api', 1, '/0');

    stays sub { uses($front, 'api', 1, '/0') - ++$uses }, 0,
        'one that is in use outlasts it', 3;
    is uses($front, 'api', 1, $idle), 1, 'an idle one does not';
};

scenario 'keepalive_time' => sub {
    my $front = twins('keepalive 3; keepalive_time 100ms;');

    is uses($front, $_, 6, '/slow'), '1 1 1 1 1 1', "$_: too old to be kept"
        for qw(api static);
};

scenario 'survivors stay warm, and those who leave are closed' => sub {
    $etcd->put("/warm/$_", $live[$_]) for 0, 1;

    my $front = front('http', $etcd,
        { api => 'registry_watch main /warm; keepalive 8;' });

    is uses($front, 'api', 4), '1 1 2 2', 'both are warm';
    is open_to($live[1]), 1, 'and connected';

    $etcd->put('/warm/renamed', record($live[0], weight => 2));
    $etcd->del("/warm/$_") for 0, 1;
    eventually sub { open_to($live[1]) }, 0, 'closed, with no request';
    is uses($front, 'api', 1), 3, 'the other is warm under its new key';

    my $held = $front->start('api', '/held');

    $backends->wait_held;
    $etcd->put('/warm/renamed', record($live[0], state => 'down'));
    $front->answers_are('api', ['nobody'], 'it goes down during a request');
    $backends->release;

    is $front->finish($held), $live[0], 'which finishes';
    eventually sub { open_to($live[0]) }, 0, 'and its connection is not kept';
};

scenario 'a kept connection that fails is tried again, as in nginx' => sub {
    $etcd->put('/one/a', $live[0]);

    my $front = front('http', $etcd, {
        api    => 'registry_watch main /one; keepalive 8;',
        static => "server $live[0]; keepalive 8;",
    }, proxy => 'proxy_next_upstream_tries 1;');

    for my $name (qw(api static)) {
        $front->who($name, $_) for '/', '/close';

        is $front->attempts($name)->[1], "$live[0], $live[0]", $name;
    }
};

scenario 'a connection that the member closes is dropped' => sub {
    my $front = twins('keepalive 3;');

    uses($front, 'api', 3);
    $backends->stop->start;

    is uses($front, 'api', 3), '1 1 1', 'new connections';
    is_deeply $front->attempts('api'), [ @live, @live ], 'and no retry';
};

scenario 'idle connections do not keep an old worker' => sub {
    my $front = twins('keepalive 3; keepalive_timeout 1h;');
    my ($worker) = $front->instance->workers;

    uses($front, 'api', 3);
    $front->instance->reload;
    eventually sub { alive($worker) ? 'alive' : 'gone' }, 'gone', 'it exits';
};

SKIP: {
    skip '"keepalive ... local" needs nginx 1.29.7', 1
        if !nginx_since('1.29.7');

    scenario 'local' => sub {
        $etcd->put('/local/a', $live[0]);

        my $front = front('http', $etcd, {
            api => 'registry_watch main /local; keepalive 8 local;',
            all => 'registry_watch main /local; keepalive 8;',
        }, proxy => 'location /api { proxy_pass http://api; }'
            . 'location /all { proxy_pass http://all; }');

        is join(' ', map { uses($front, 'api', 2, $_) } '/', '/api'), '1 2 1 2',
            'each location has its own';
        is join(' ', map { uses($front, 'all', 2, $_) } '/', '/all'), '1 2 3 4',
            'and shares them without it';
    };
}

done_testing();
