# Active health checks.

use v5.36;

use lib 't/lib';
use Test::Registry;

my $etcd  = etcd();
my $main  = 'registry main etcd { server ' . $etcd->url . '; }';
my $paths = 0;

# Registers the addresses as 0, 1 and so on, and returns their path.

sub register (@addresses) {
    my $path = '/check' . ++$paths;

    $etcd->put("$path/$_", $addresses[$_]) for keys @addresses;

    return $path;
}

sub upstream ($watch, $check, $name = 'api') {
    return "upstream $name { registry_check timeout=5s $check;"
        . " registry_watch main $watch; }";
}

# With no retry, a client sees each dead member that it is sent to.

sub checking (@upstream) {
    return nginx(
        main   => $main,
        http   => upstream(@upstream),
        server => 'location / { proxy_pass http://api;'
            . ' proxy_next_upstream off; }',
    );
}

sub dead () {
    return '127.0.0.1:' . free_port();
}

scenario 'a dead member never meets a client' => sub {
    my ($live, $late) = (backends(1), backends(1));

    $late->stop;

    my $path  = register($live->address, dead());
    my $nginx = checking($path, 'interval=100ms');

    $nginx->answers_are('/', [ $live->address ], 'the live one serves');

    my $traffic = $nginx->traffic;

    $etcd->put("$path/2", $late->address);
    $nginx->excluded_are('api',
        { "$path/1" => 'check_failed', "$path/2" => 'check_failed' },
        'the dead are excluded');
    $nginx->logs(qr/the check of .* failed: no connection .*refused/,
        'the log has the cause');

    $late->start;
    $nginx->answers_are('/', [ $live->address, $late->address ],
        'one that comes up serves');
    $traffic->none_failed;

    $late->crash;
    $nginx->answers_are('/', [ $live->address ], 'and leaves when it dies');
};

for my $type (qw(http https)) {
    scenario "type=$type" => sub {
        my $backends = backends(2, with => ['tls']);
        my @at       = $backends->addresses;
        my $port     = $backends->port($type eq 'https' ? 'tls' : ());
        my $path     = register(@at);
        my $nginx = checking($path, "type=$type port=$port interval=100ms");
        my $checked = ($backends->hosts)[1] . ":$port";

        $nginx->answers_are('/', \@at, 'both pass');

        $backends->fail($checked);
        $nginx->members_are('api', [ $at[0] ], 'one fails');
        $nginx->logs(qr/failed: status 503/, 'by its status');

        $backends->recover($checked);
        $nginx->members_are('api', \@at, 'and recovers');
    };
}

scenario 'uri, host, status, passes and fails' => sub {
    my $script = temp_dir() . '/statuses';

    # The server takes a status from the list for each check, then hangs.

    write_file($script, '');

    my $fake = fake_http(
        sub ($request, $socket) {
            my $status = wait_until 'a status', sub { read_file($script) }, 60;

            write_file($script, '');
            print {$socket} "HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n";
            return [ $status, 'body' ];
        }
    );

    chmod oct 666, $script;

    my $address = '127.0.0.1:' . $fake->port;
    my $nginx   = checking(register($address),
              'type=http uri=/health?x=1 host=api.test status=204,400-404'
            . ' interval=10ms timeout=60s passes=2 fails=3');

    my $after = sub ($statuses, $members, $name) {
        for my $status (@$statuses) {
            my $seen = wait_until 'a check', sub { scalar $fake->requests };

            write_file($script, $status);
            wait_until 'the next check', sub { $fake->requests > $seen };
        }

        return is_deeply $nginx->members('api'), $members, $name;
    };

    $after->([200], [], 'a status that is not listed fails');
    $after->([204], [$address], 'a newcomer serves after its first pass');
    $after->([ 500, 500, 404, 500, 500 ], [$address], 'two fails in a row');
    $after->([500], [], 'the third excludes');
    $after->([ 204, 500, 204 ], [], 'one pass in a row');
    $after->([400], [$address], 'the second readmits');

    my ($request) = $fake->requests;

    is $request->{path},          '/health?x=1', 'the URI';
    is $request->{headers}{host}, 'api.test',    'the host';
};

scenario 'a server that hangs, or is not HTTP' => sub {
    my $backends = backends(1, with => ['tcp']);
    my $hung     = link_to($backends->address)->hang->address;
    my $nginx    = checking(register($hung, $backends->address(0, 'tcp')),
        'type=http timeout=300ms interval=100ms');

    $nginx->logs(qr/failed: no answer within 300 ms/, 'the timeout');
    $nginx->logs(qr/failed: the (reply is not HTTP|connection ended)/,
        'the other');
    is_deeply $nginx->members('api'), [], 'neither is a member';
};

scenario 'those that serve go on serving' => sub {
    my $link = link_to(backends(1)->address);
    my $path = register(backends(1, hosts => ['127.0.0.1'])->address, dead());
    my $port = $link->address =~ s/.*://r;

    my $nginx = checking($path, "type=http port=$port timeout=60s");

    eventually sub { scalar $nginx->members('api')->@* }, 2, 'checks pass';

    $etcd->del("$path/1");
    eventually sub { scalar $nginx->members('api')->@* }, 1, 'one is left';

    my $members = $nginx->members('api');

    # From here on, no check ends.

    $link->hang;

    my $traffic = $nginx->traffic;

    $nginx->reload->kill_watcher;
    $etcd->put("$path/successor", $members->[0]);

    $nginx->excluded_are('api', { "$path/0" => 'superseded' },
        'a successor at the same address has its verdict');
    $traffic->none_failed('through a reload and a respawn');

    is $nginx->restart->who('/'), $members->[0], 'and from the snapshot';
};

scenario 'two upstreams judge one address apart, in stream too' => sub {
    my $backends = backends(1, with => ['tcp']);
    my $path     = register($backends->address(0, 'tcp'), dead());
    my $port     = free_port();

    my $nginx = nginx(
        main   => $main,
        http   => upstream($path, 'port=' . free_port()),
        stream => upstream($path, '', 'db')
            . "server { listen 127.0.0.1:$port; proxy_pass db;"
            . ' proxy_next_upstream off; }',
    );

    $nginx->answers_are(sub { tcp_who($port) },
        [ $backends->address(0, 'tcp') ], 'it passes in one');
    is_deeply $nginx->members('api'), [], 'and fails in the other';
};

scenario 'fail_open' => sub {
    my $backends = backends(2);
    my @at       = $backends->addresses;
    my ($one, $two) = (register($at[0]), register($at[1]));
    my $nginx = checking("$one; registry_watch main $two",
        'type=http interval=100ms fail_open');

    $backends->fail($at[0]);
    $nginx->members_are('api', [ $at[1] ], 'while one passes, it is alone');

    $backends->fail($at[1]);
    $nginx->members_are('api', \@at, 'when all fail, all serve');

    $backends->recover($at[0]);
    $nginx->members_are('api', [ $at[0] ], 'until one passes again');
};

scenario 'fail_open opens for each service alone' => sub {
    my ($live, $dead) = (backends(1)->address, dead());

    $etcd->put_many('/apps/cart/a' => $live, '/apps/cart/b' => dead(),
        '/apps/shop/a' => $dead);

    my $nginx = checking('/apps select=$arg_to', 'interval=100ms fail_open');

    $nginx->members_are('api', [ $live, $dead ], 'where all fail, they serve');
    $nginx->excluded_are('api', { '/apps/cart/b' => 'check_failed' },
        'but not beside one that passes');
};

scenario 'one that passes again starts slowly' => sub {
    my $backends = backends(2);
    my @at       = $backends->addresses;
    my $nginx    = checking(register(@at) . ' slow_start=1h',
        'type=http interval=100ms');

    my $share = sub { $nginx->spread('/', 40)->{ $at[0] } // 0 };

    $nginx->answers_are('/', \@at, 'both pass');
    cmp_ok $share->(), '>', 15, 'the first check starts no ramp';

    $backends->fail($at[0]);
    $nginx->answers_are('/', [ $at[1] ], 'one fails');

    $backends->recover($at[0]);
    $nginx->members_are('api', \@at, 'and passes again');
    cmp_ok $share->(), '<', 5, 'with a small share';

    $nginx->reload;
    cmp_ok $share->(), '<', 5, 'also after a reload';
};

scenario 'each address of a name is checked' => sub {
    my $backends = backends(2);
    my @at       = $backends->addresses;
    my $dns      = dns()->put('api.test', [ $backends->hosts ], 600);
    my $resolver = $dns->address;

    $backends->fail($at[0]);

    my $nginx = nginx(
        main => $main =~ s/}/resolver $resolver; }/r,
        http => upstream(register('api.test:' . $backends->port),
            'type=http interval=100ms'),
        server => 'location / { proxy_pass http://api; }',
    );

    $nginx->answers_are('/', [ $at[1] ], 'the one that passes serves');

    $backends->recover($at[0]);
    $nginx->answers_are('/', \@at, 'then both');
};

scenario 'checks at once are bounded' => sub {
    my $link = link_to(backends(1)->address)->hang;
    my $port = $link->address =~ s/.*://r;
    my $path = '/check/many';

    for my $batch (0 .. 2) {
        $etcd->put_many(map { ("$path/$batch$_" => "127.0.0.1:$batch$_") }
                100 .. 199);
    }

    checking($path, "type=http port=$port timeout=60s");

    eventually sub { $link->accepted }, 128, 'of 300 newcomers, 128 are asked';
    stays sub { $link->accepted }, 128, 'and no more';
};

scenario 'mistakes' => sub {
    my $nginx = nginx(start => 0, main => $main);

    my %messages = (
        (   map { $_ => "invalid parameter \"$_\"" }
                qw(type=ftp port=0 uri=health status=99 status=200- host=
                interval=0 timeout=soon passes=0 fails=x open)
        ),
        'uri=/'            => 'needs "type=http"',
        '; registry_check' => 'is duplicate',
    );

    for my $check (sort keys %messages) {
        like +($nginx->configure(http => upstream('/api', $check))->check)[1],
            qr/\Q$messages{$check}\E.* in \S+:\d+/, $check;
    }

    $nginx->configure(
        http => 'upstream api { server 127.0.0.1:1; registry_check; }');

    like +($nginx->check)[1], qr/no "registry_watch" in \S+:\d+/,
        'without a watch';
};

done_testing();
