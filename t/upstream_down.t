# A static "server ADDRESS down;" takes out the member at that address.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds methods);

use IO::Socket::IP;

my $etcd = etcd();
my $backends = backends(3);
my @live = $backends->addresses;

# Returns a line for upstreams, and a function that makes it stand for a
# "down" line for each address.
sub down_lines (@first) {
    my $file = temp_dir('down') . '/down.conf';
    my $write = sub (@addresses) {
        write_file($file, join '', map {"server $_ down;\n"} @addresses);
    };

    $write->(@first);

    return "include $file;", $write;
}

# Who answers now, with no wait.
sub serving ($front, $name, $path = '/') {
    return [ sort keys $front->spread($name, 30, $path)->%* ];
}

sub excluded_are ($front, $name, $reasons, $test) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually sub {
        return { map { $_->{address} => $_->{reason} }
            $front->upstream($name)->{excluded}->@* };
    }, $reasons, $test;
}

sub each_method ($kind) {
    my %methods = methods($kind);
    my @names = sort keys %methods;
    my ($include, $write) = down_lines();
    my $body = "registry_watch main /$kind/one; registry_watch main /$kind/two;"
        . ($kind eq 'http' ? 'keepalive 8;' : '');

    $etcd->put_many(
        "/$kind/one/a" => $live[0], "/$kind/one/b" => $live[1],
        "/$kind/two/a" => $live[0], "/$kind/two/c" => $live[2],
    );

    my $front = front($kind, $etcd, {
        other => $body,
        map { $_ => "$methods{$_} $body $include" } @names
    });

    $front->answers_are($_, \@live, "$_: all serve") for @names;

    $write->(@live[ 0, 2 ]);
    $front->instance->reload;

    is_deeply serving($front, $_), [ $live[1] ], "$_: two are out" for @names;
    is_deeply serving($front, 'other'), \@live, 'but not in another upstream';

    is_deeply [ map {"$_->{key} $_->{reason}"}
            $front->upstream('hash')->{excluded}->@* ],
        [ map {"/$kind/$_ static_down"} qw(one/a two/a two/c) ],
        'status says why, for each watch';

    $etcd->put("/$kind/two/again", $live[2]);
    $etcd->del("/$kind/one/b");
    $front->wait_members($_) for @names;
    is_deeply serving($front, $_), ['nobody'], "$_: even as the last ones"
        for @names;

    $write->();
    $front->instance->reload;

    is_deeply serving($front, 'round_robin'), [ @live[ 0, 2 ] ],
        'they are back once the lines are gone';
}

sub selected ($kind) {
    my $path = "/$kind-apps";

    $etcd->put_many(
        "$path/cart/a" => $live[0], "$path/cart/b" => $live[1],
        "$path/shop/a" => $live[0], "$path/shop/c" => $live[2],
    );

    my $front = front($kind, $etcd, {
        api => "registry_watch main $path select=\$to; server $live[0] down;",
    }, top => 'map $remote_addr $to { default cart; 127.100.1.1 shop; }');

    is_deeply [ map { $front->who('api', '/', 0) } 1 .. 4 ],
        [ ($live[1]) x 4 ], 'in one service';
    is_deeply [ map { $front->who('api', '/', 1) } 1 .. 4 ],
        [ ($live[2]) x 4 ], 'and in another';
}

for my $kind (kinds()) {
    scenario "$kind: each method" => sub { each_method($kind) };
    scenario "$kind: select" => sub { selected($kind) };
}

scenario 'a member that is registered by name' => sub {
    my ($port, @hosts) = ($backends->port, $backends->hosts);
    my $dns = dns()->put('both.test', [ @hosts[ 0, 1 ] ]);

    $etcd->put('/named/a', "both.test:$port");

    my $watch = 'registry_watch main /named;';
    my $front = front('http', $etcd, {
        one  => "$watch server $live[0] down;",
        both => "$watch server $live[0] down; server $live[1] down;",
    }, registry => 'resolver ' . $dns->address . ';');

    $front->wait_members('one', "both.test:$port");
    is_deeply serving($front, 'one'), [ $live[1] ], 'loses that address';
    is_deeply [ $front->upstream('one')->{members}[0]
            ->@{qw(resolved static_down)} ],
        [ [ $live[1] ], [ $live[0] ] ], 'as status shows';

    excluded_are($front, 'both', { "both.test:$port" => 'static_down' },
        'with none left it is excluded');
    is_deeply $front->upstream('both')->{excluded}[0]{static_down},
        [ @live[ 0, 1 ] ], 'for those addresses';
    is $front->who('both'), 'nobody', 'and gets nothing';
};

scenario 'other spellings' => sub {
    my $local = backends(1, hosts => ['127.0.0.1']);
    my ($host) = $backends->hosts;
    my $port = $backends->port;

    $etcd->put_many(
        '/spelt/ip'    => $local->address,
        '/spelt/bare'  => $host,
        '/spelt/other' => $live[1],
    );

    my $watch = "registry_watch main /spelt default_port=$port;";
    my %lines = (
        name   => [ 'LocalHost:' . $local->port, $local->address ],
        mapped => [ "[::ffff:$host]:$port", $live[0] ],
        port   => [ $live[0], $live[0] ],
    );
    my $front = front('http', $etcd, {
        (map { $_ => "$watch server $lines{$_}[0] down;" } keys %lines),
        none => "$watch server $host down; server unix:/none down;",
        http => 'registry_watch main /spelt default_port=80;'
            . "server $host down;",
    });
    my @all = sort $local->address, @live[ 0, 1 ];

    for my $name (sort keys %lines) {
        is_deeply serving($front, $name),
            [ grep { $_ ne $lines{$name}[1] } @all ], "server $lines{$name}[0]";
    }

    excluded_are($front, 'http', { "$host:80" => 'static_down' },
        'a line without a port means port 80');
    is_deeply serving($front, 'none'), \@all, 'and no other';
};

SKIP: {
    skip 'there is no IPv6 loopback', 1
        if !IO::Socket::IP->new(LocalHost => '::1', Listen => 1);

    scenario 'IPv6' => sub {
        my @six = map { backends(1, hosts => ['[::1]']) } 1, 2;
        my $line = 'server [0:0:0:0:0:0:0:0001]:' . $six[0]->port . ' down;';

        $etcd->put("/six/$_", $six[$_]->address) for 0, 1;

        for my $kind (kinds()) {
            my $front = front($kind, $etcd,
                { api => "$line registry_watch main /six;" });

            is_deeply serving($front, 'api'), [ $six[1]->address ], $kind;
        }
    };
}

scenario 'the leader has no stand-in' => sub {
    $etcd->put("/election/$_", $live[$_]) for 0, 1;

    my $front = front('http', $etcd,
        { api => "registry_watch main /election leader; server $live[0] down;" }
    );

    is $front->who('api'), 'nobody', 'while it leads';

    $etcd->del('/election/0');
    $front->answers_are('api', [ $live[1] ], 'its successor serves');
};

scenario 'it does not keep fail_open shut' => sub {
    my $checked = backends(2);
    my @at = $checked->addresses;

    $etcd->put("/open/$_", $at[$_]) for 0, 1;
    $checked->fail($at[1]);

    my $front = front('http', $etcd, {
        api => "registry_watch main /open; server $at[0] down;"
            . 'registry_check type=http interval=100ms fail_open;',
    });

    $front->answers_are('api', ['status 503'], 'the one that fails serves');
};

scenario 'moving the line fails no request, with the registry down' => sub {
    my ($own, $include, $write) = (etcd(), down_lines($live[0]));

    $own->put("/api/$_", $live[$_]) for 0, 1;

    my $nginx = nginx(
        main => 'registry main etcd { server ' . $own->url . '; }',
        http => "upstream api { registry_watch main /api; $include"
            . 'registry_check interval=1h; }',
        server => 'location / { proxy_pass http://api; }'
            . 'location /metrics { registry_status prometheus; }',
    );

    $nginx->answers_are('/', [ $live[1] ], 'one serves');
    $nginx->logs(qr/\[notice\].* member \Q$live[0]\E excluded: static_down/,
        'the log says why the other does not');

    my $metrics = $nginx->get('/metrics')->{body};

    like $metrics, qr/^nginx_registry_members\{.*state="up"\} 1$/m, 'metrics';
    like $metrics, qr/^nginx_registry_excluded\{.*reason="static_down"\} 1$/m,
        'count both';

    # The log tells of it only once it has passed its first check.
    $own->stop;

    my $traffic = $nginx->traffic;

    for my $out (1, 0, 1) {
        $write->($live[$out]);
        $nginx->reload;

        is_deeply $nginx->spread('/', 10), { $live[ 1 - $out ] => 10 },
            "$live[$out] is out";
    }

    $traffic->none_failed('under load');

    $write->($live[0]);
    $nginx->restart;

    is_deeply $nginx->spread('/', 10), { $live[1] => 10 },
        'the snapshot has the members, and not the line';

    $write->($live[1]);
    $nginx->reload(http => "upstream api { registry_watch main /b; $include }");

    is_deeply $nginx->spread('/', 10), { $live[0] => 10 },
        'so have the old members, after an edit of the path';
};

SKIP: {
    skip 'this nginx has no stream', 1 if !nginx_has('stream');

    scenario 'close_removed ends its sessions in the old workers' => sub {
        my ($include, $write) = down_lines();

        $etcd->put("/sessions/$_", $live[$_]) for 0, 1;

        my $front = front('stream', $etcd,
            { api => "registry_watch main /sessions close_removed; $include" });
        my %session = map { $_->finish->{who} => $_ }
            map { http_start($front->port('api')) } 0, 1;

        $write->($live[0]);
        $front->instance->reload;

        eventually sub { $session{ $live[0] }->answered }, 1, 'one is closed';
        is $session{ $live[1] }->get('/')->{who}, $live[1], 'the other goes on';
    };
}

done_testing();
