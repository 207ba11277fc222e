# registry_status: who serves, why the others do not, and an upstream's health.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds record);

my $etcd = etcd();
my $backends = backends(4);
my @at = $backends->addresses;
my $dead = '127.0.0.1:' . free_port();

sub health ($upstream) {
    return join ' ', $upstream->{health}, $upstream->{reasons}->@*;
}

# The health, and for each server why it does not serve.
sub summary ($upstream) {
    my @servers = map { $upstream->{$_}->@* } qw(members static);

    return {
        health => health($upstream),
        map {
            $_->{address} => $_->{why} // ($_->{failing} ? 'failing' : 'serves')
        } @servers
    };
}

sub shows ($front, $name, $expected, $test) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually sub { summary($front->upstream($name)) }, $expected,
        $test;
}

sub list ($path, @records) {
    $etcd->del_prefix("$path/");

    return $etcd->put_many(map { ("$path/$_" => $records[$_]) } keys @records);
}

for my $kind (kinds()) {
    scenario "$kind: failures" => sub {
        list '/pair', $dead, $at[0];
        list '/lone', $dead;
        list '/both', $dead, $dead =~ s/\.1:/.2:/r;

        my $watch = 'registry_watch main';
        my $front = front($kind, $etcd, {
            pair    => "$watch /pair fail_timeout=1h;",
            shared  => "$watch /pair fail_timeout=1h; zone shared 64k;",
            backup  => "$watch /lone fail_timeout=1h; server $at[1] backup;",
            retried => "$watch /lone max_fails=0; server $at[1] backup;",
            lone    => "$watch /lone fail_timeout=1h;",
            both    => "$watch /both fail_timeout=1h;",
        }, workers => 4);

        shows $front, 'backup',
            { health => 'ok', $dead => 'serves', $at[1] => 'waiting' },
            'nothing is known before a request';

        # One request each: three workers know nothing of it.
        $front->who($_) for qw(pair shared backup retried lone both);

        for my $case ([ pair => 1 ], [ shared => 4 ]) {
            my ($name, $workers) = @$case;

            shows $front, $name, { health => 'degraded failed',
                $dead => 'failed', $at[0] => 'serves' }, "$name: held back";
            is $front->upstream($name)->{members}[0]{failed_in_workers},
                $workers, "$name: in so many workers";
        }

        shows $front, 'backup', { health => 'degraded failed backup',
            $dead => 'failed', $at[1] => 'serves' }, 'a backup in use';
        shows $front, 'retried', { health => 'degraded failing backup',
            $dead => 'failing', $at[1] => 'serves' }, 'one that gets retries';
        shows $front, 'lone',
            { health => 'degraded failing', $dead => 'failing' }, 'an only one';
        is health($front->upstream('both')), 'down failed', 'nobody is left';
    };

    scenario "$kind: a member comes back" => sub {
        my $flaky = backends(1)->stop;
        my $address = $flaky->address;

        list '/back', $address, $at[0];

        my $front = front($kind, $etcd, {
            long  => 'registry_watch main /back fail_timeout=1h;',
            short => 'registry_watch main /back fail_timeout=2s;',
        }, workers => 3);

        for my $name (qw(long short)) {
            wait_until "$name has failed", sub {
                $front->who($name);
                summary($front->upstream($name))->{$address} eq 'failed';
            };
        }

        $flaky->start;

        $front->answers_are('long', [ $address, $at[0] ], 'in other workers');
        shows $front, 'long', { health => 'degraded failed',
            $address => 'serves', $at[0] => 'serves' }, 'so it serves';
        shows $front, 'short',
            { health => 'ok', $address => 'serves', $at[0] => 'serves' },
            'in all after fail_timeout';
    };

    scenario "$kind: max_conns" => sub {
        list '/full', $at[0];

        my $watch = 'registry_watch main /full max_conns=1;';
        my $front = front($kind, $etcd, {
            shared => "$watch zone shared 64k;",
            own    => "$watch server $at[1] backup;",
        }, workers => 2);

        my @held = map { $front->start($_, '/held') } qw(shared own);

        $backends->wait_held(2);

        shows $front, 'shared', { health => 'down full', $at[0] => 'full' },
            'full in all workers';
        shows $front, 'own', { health => 'degraded backup',
            $at[0] => 'serves', $at[1] => 'serves' }, 'full in one of two';
        $front->answers_are('own', [ @at[ 0, 1 ] ], 'and so it is');

        $backends->release;

        shows $front, 'own',
            { health => 'ok', $at[0] => 'serves', $at[1] => 'waiting' }, 'free';
    };
}

scenario 'tiers, subsets and rules' => sub {
    list '/tiers', record($at[0], meta => { zone => 'east' }), $at[1],
        record($at[2], state => 'backup', meta => { version => 'v2' }),
        record($at[3], state => 'draining');
    list '/rules', "$at[0] drain", "$at[1] share=0%";
    list '/shares', "$at[1] share=100%";

    my $watch = 'registry_watch main /tiers';
    my %cases = (
        prefer => [ "$watch prefer=zone=east;", 'ok',
            qw(serves waiting waiting) ],
        spill => [ "$watch prefer=zone=east prefer_min=2;", 'ok',
            qw(serves serves waiting) ],
        subset => [ "$watch; registry_subset version \$arg_v;", 'ok',
            qw(serves serves serves) ],
        fixed => [ "$watch; registry_subset zone east;", 'ok',
            qw(serves waiting waiting) ],
        nobody => [ "$watch; registry_subset zone west strict;",
            'down taken_out', qw(waiting waiting waiting) ],
        rules => [ "$watch; registry_rules main /rules;", 'ok',
            qw(rule serves waiting) ],
        shares => [ "$watch; registry_rules main /shares;", 'ok',
            qw(rule serves waiting) ],
    );

    my $front =
        front(http => $etcd, { map { $_ => $cases{$_}[0] } keys %cases });

    for my $name (sort keys %cases) {
        my (undef, $health, @whys) = $cases{$name}->@*;
        my %whys = map { $at[$_] => $whys[$_] // 'draining' } keys @at;

        shows $front, $name, { health => $health, %whys }, $name;
    }
};

scenario 'an ejected member' => sub {
    list '/sick', @at[ 0, 1 ];

    my $front = front(http => $etcd,
        { api => 'registry_watch main /sick; registry_outliers eject=1h;' },
        workers => 2);

    $backends->fail($at[0]);
    on_leave sub { $backends->recover($at[0]) };

    eventually sub { $front->who('api'); summary($front->upstream('api')) },
        { health => 'degraded ejected', $at[0] => 'ejected',
            $at[1] => 'serves' }, 'gets no requests';

    $etcd->put('/sick/1', record($at[1], state => 'down'));

    shows $front, 'api', { health => 'degraded failing ejected',
        $at[0] => 'failing', $at[1] => 'down' }, 'unless nobody else can serve';
    is $front->who('api'), 'status 503', 'and so it is';
};

scenario 'servers that answer only 5xx' => sub {
    list '/errors', $at[0];

    my $front = front(http => $etcd,
        { api => "registry_watch main /errors; server $at[1];" });
    my $fine = { health => 'ok', map { $_ => 'serves' } @at[ 0, 1 ] };

    $backends->fail(@at);
    on_leave sub { $backends->recover(@at) };

    $front->spread('api', 4);
    is_deeply summary($front->upstream('api')), $fine, 'two each are too few';

    $front->spread('api', 2);
    shows $front, 'api',
        { health => 'degraded failing', map { $_ => 'failing' } @at[ 0, 1 ] },
        'three are not';

    $backends->recover(@at);
    $front->spread('api', 2);
    shows $front, 'api', $fine, 'one good answer ends that';
};

scenario 'static servers' => sub {
    my $port = $backends->port;
    my $front = front(http => $etcd, {
        api => "registry_watch main /none; server $at[0] weight=3;"
            . "server $at[1] down; server unix:/nowhere backup;",
        empty => 'registry_watch main /none;',
    });

    my $api = $front->upstream('api');

    is_deeply [ map { [ $_->@{qw(server address weight state why)} ] }
            $api->{static}->@* ],
        [   [ $at[0], $at[0], 3, 'up', undef ],
            [ $at[1], $at[1], 1, 'down', 'down' ],
            [ ('unix:/nowhere') x 2, 1, 'backup', 'waiting' ],
        ], 'are listed';
    is_deeply [ health($api), $api->{serving} ], [ 'ok', 1 ], 'and count';
    is health($front->upstream('empty')), 'down no_members', 'without any';
};

scenario 'a name and its address are one member' => sub {
    my ($dns, $port) = (dns(), $backends->port);

    $dns->put('a.test', [ ($backends->hosts)[0] ]);
    $dns->put('b.test', [ ($backends->hosts)[ 1, 2 ] ]);
    list '/names', "a.test:$port", "b.test:$port";
    $etcd->put("/names/ip$_", $at[$_]) for 0, 1;

    my $front = front(http => $etcd, { api => 'registry_watch main /names;' },
        registry => 'resolver ' . $dns->address . ';');
    my $nginx = $front->instance;

    $nginx->excluded_are('api', { '/names/0' => 'superseded' }, 'the earlier');
    $nginx->members_are('api', [ "b.test:$port", @at[ 0, 1 ] ],
        'a name that has another address stays');

    $front->spread('api', 9);

    my @members = $front->upstream('api', '?traffic=1')->{members}->@*;

    is_deeply [ map { $_->{requests} } @members ], [ 3, 3, 3 ],
        'no request is counted twice';
    is_deeply $members[0]{responses},
        { '1xx' => 0, '2xx' => 3, '3xx' => 0, '4xx' => 0, '5xx' => 0 },
        'responses';
    like $members[0]{latency_ms}, qr/^\d+(?:\.\d)?$/, 'latency';
};

scenario 'all fail their check under fail_open' => sub {
    list '/open', @at[ 0, 1 ];

    my $front = front(http => $etcd, { api => 'registry_watch main /open;'
        . 'registry_check type=http interval=100ms fail_open;' });

    shows $front, 'api', { health => 'ok', map { $_ => 'serves' } @at[ 0, 1 ] },
        'at first';

    $backends->fail(@at);
    on_leave sub { $backends->recover(@at) };

    shows $front, 'api',
        { health => 'degraded fail_open', map { $_ => 'serves' } @at[ 0, 1 ] },
        'they serve on';
    is_deeply [ map { $_->{fail_open} && $_->{cause} }
            $front->upstream('api')->{members}->@* ],
        [ ('status 503') x 2 ], 'with the cause';
};

scenario 'a leader' => sub {
    $etcd->put("/boss/$_", $at[$_], $etcd->grant(600)) for 0, 1;

    my $front = front(http => $etcd,
        { api => 'registry_watch main /boss leader;' });

    shows $front, 'api', { health => 'ok', $at[0] => 'serves' }, 'the first';
    $etcd->del('/boss/0');
    shows $front, 'api', { health => 'ok', $at[1] => 'serves' }, 'the next';
};

scenario 'services' => sub {
    $etcd->put_many('/all/cart/a' => $at[0], '/all/cart/b' => $at[1],
        '/all/shop/a' => $at[2], '/all/test/a' => "$at[3] env=test");

    my $watch = 'registry_watch main /all select=$arg_s';
    my $front = front(http => $etcd, {
        all   => "$watch;",
        test  => "$watch match=env=test;",
        spare => "$watch; server $at[3] backup;",
    }, workers => 2, server => 'location /m { registry_status prometheus; }');

    my $nginx = $front->instance;
    my $services = sub ($name = 'all') {
        my $upstream = $front->upstream($name);

        return { health => health($upstream), $upstream->{services}->%* };
    };

    is_deeply $services->(),
        { health => 'ok', cart => 2, shop => 1, test => 1 }, 'are counted';
    is_deeply $services->('test'), { health => 'ok', test => 1 },
        'but for those that do not match';
    is $services->('spare')->{health}, 'ok', 'a backup for unknown names';

    $etcd->del('/all/shop/a');

    my $vanished =
        { health => 'degraded empty_service', cart => 2, shop => 0, test => 1 };

    eventually $services, $vanished, 'one that has vanished stays';
    is_deeply $services->('test'), { health => 'ok', test => 1 },
        'in its own upstreams';

    my $metrics = $nginx->get('/m?upstream=all')->{body};

    like $metrics, qr/^nginx_registry_\Q$_\E$/m, $_
        for map {s/\{/{context="http",upstream="all"/r}
        'service_serving{,service="shop"} 0',
        'service_serving{,service="cart"} 2', 'upstream_serving{} 3',
        'upstream_health{,health="degraded"} 1',
        'upstream_health_reason{,reason="empty_service"} 1';

    $nginx->reload;
    eventually $services, $vanished, 'through a reload';

    $etcd->put('/all/shop/a', $at[2]);
    eventually $services, { health => 'ok', cart => 2, shop => 1, test => 1 },
        'until it is back';
};

scenario 'names of services never look alike' => sub {
    my @names = ("\xff", '\xFF', "\n", '\x0A', 'u:one@h', 'u:two@h', '***@h',
        map { 'x' x 400 . $_ } 1, 2);

    $etcd->put_many(map { ("/alike/$_/a" => $at[0]) } @names);

    my $front = front(http => $etcd,
        { all => 'registry_watch main /alike select=$arg_s;' },
        server => 'location /m { registry_status prometheus; }');

    my $all = $front->upstream('all');
    my @shown = sort keys $all->{services}->%*;
    my $metrics = $front->instance->get('/m?traffic=1')->{body};
    my %series;

    $series{$_}++ for $metrics =~ /^(\w.*) \S+$/mg;

    is scalar @shown, scalar @names, 'in the JSON';
    is_deeply [ sort map { $_->{service} } $all->{members}->@* ], \@shown,
        'where members have the same names';
    is_deeply [ grep { $series{$_} > 1 } keys %series ], [], 'in the metrics';
    unlike "@shown $metrics", qr/:(?:one|two)@/, 'passwords stay hidden';

    $etcd->del_prefix('/alike/');

    eventually sub { $front->upstream('all')->{services} },
        { map { $_ => 0 } @shown }, 'or once they have vanished';
};

scenario 'vanished services have a ceiling' => sub {
    my @keys = map {"/many/s$_/a"} 1 .. 1100;

    $etcd->put_many(map { $_ => $at[0] } @keys);

    my $front = front(http => $etcd,
        { all => 'registry_watch main /many select=$arg_s;' });

    $etcd->del_prefix('/many/');

    eventually sub { [ values $front->upstream('all')->{services}->%* ] },
        [ (0) x 1024 ], 'the latest are kept';
};

done_testing();
