# "announce ... check=".  Announcing.pm has what each type must do for it.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Announce qw(announce_to);

my $registry = announce_to('etcd');
my $HERE = '127.0.0.2:8080';

# It answers with its mode as the status.  A mode such as "200 7 9" fails the
# requests with those numbers, and "hang" answers none.
sub service ($mode) {
    return fake_http(sub ($request, @) {
        my ($status, @failing) = split ' ', $request->{mode};

        sleep 30 if $status eq 'hang';

        $status = 500 if grep { $_ == $request->{number} } @failing;

        return [ $status, 'I am UP' ];
    })->set_mode($mode);
}

sub check_of ($nginx, $line = 0) {
    return sub { $nginx->registry->{announcements}[$line]{check} };
}

sub state_is ($nginx, $state) {
    return wait_until("the check is $state",
        sub { check_of($nginx)->()->{state} eq $state });
}

sub more_checks ($service, $count) {
    my $goal = $service->requests + $count;

    return wait_until("$count more checks",
        sub { $service->requests >= $goal });
}

sub times_logged ($nginx, $regex) {
    return scalar $nginx->log_lines($regex);
}

scenario 'nothing is registered before the first pass' => sub {
    my ($service, $path) = (service('hang'), $registry->path);
    my $url = $service->url . '/health?deep=1';
    my $nginx = $registry->nginx("announce $path address=$HERE check=$url "
            . "interval=50ms timeout=2s; announce $path/plain address=:80;");

    $registry->await($path);

    is_deeply [ map { check_of($nginx, $_)->() } 0, 1 ],
        [ { state => 'unchecked', cause => undef }, undef ], 'status waits';

    eventually check_of($nginx),
        { state => 'failing', cause => 'no answer within 2000 ms' },
        'then it has the cause';

    $service->set_mode(503);

    eventually check_of($nginx), { state => 'failing', cause => 'status 503' },
        'and the next one';
    is times_logged($nginx, qr{registered "$path/\w+-}), 0, 'no entry so far';

    $service->set_mode(200);

    eventually sub { $registry->addresses($path) }, [ '127.0.0.1:80', $HERE ],
        'a pass registers it';
    is_deeply check_of($nginx)->(), { state => 'passing', cause => undef },
        'as status says';
    is(($service->requests)[0]{path}, '/health?deep=1', 'the URL is asked');
};

scenario 'fails= and passes=' => sub {
    my ($service, $path) = (service('200 3 5 6'), $registry->path);
    my $nginx = $registry->nginx("announce $path address=$HERE check="
            . $service->url . ' interval=50ms timeout=5s fails=3 passes=4;');

    $registry->await($path);
    more_checks($service, 8);

    is times_logged($nginx, qr/withdrew|failed/), 0, 'flaps change nothing';

    $service->set_mode(503);
    $registry->await($path, 0);

    $nginx->logs(qr/\[warn\] .* check of .* for "$path" failed: status 503/,
        'a run of failures withdraws it');

    my $first = $service->requests + 1;

    $service->set_mode(join ' ', 200, map { $first + 4 * $_ } 0 .. 500);
    more_checks($service, 10);

    is_deeply $registry->keys_at($path), [], 'three passes in a row are few';

    $service->set_mode(200);

    eventually sub { $registry->addresses($path) }, [$HERE], 'four are enough';
};

scenario 'reloads' => sub {
    my ($service, $path) = (service(200), $registry->path);
    my $line = "announce $path address=$HERE";
    my $check = 'check=' . $service->url . ' timeout=5s';
    my $nginx = $registry->nginx("$line;");
    my $edit = sub ($more) {
        $nginx->reload(main => $registry->block("$line $more;"));
    };

    my $entry = $registry->await($path);

    $nginx->logs(qr/registered/, 'it has no check at first');
    $edit->("$check interval=1h");
    state_is($nginx, 'passing');

    # With no check due, only the last result can keep the entry.
    $service->set_mode(503);
    $nginx->reload->kill_watcher;

    is_deeply $registry->entries($path), $entry, 'a healthy entry stays';
    is times_logged($nginx, qr/withdrew/), 0, 'throughout';

    $edit->("$check interval=1h weight=2");
    eventually sub { $nginx->error_log },
        qr/registered .*registered .*withdrew/s,
        'an edited line takes over its health, and leaves no gap';
    is scalar $service->requests, 1, 'reloads add no checks';

    $edit->("$check interval=50ms weight=2 passes=1000");
    $registry->await($path, 0);
    $service->set_mode(200);

    my $mark = $nginx->log_mark;

    $nginx->reload->kill_watcher;
    $edit->("$check interval=50ms weight=3 passes=1000");
    more_checks($service, 5);

    is_deeply [ $nginx->log_lines(qr/registered/, $mark) ], [],
        'a sick one is not revived';

    $edit->('');

    eventually sub { $registry->addresses($path) }, [$HERE],
        'unless its check is removed';
};

scenario 'a new address waits for its check, and the old one for it' => sub {
    my ($service, $path) = (service('hang'), $registry->path);
    my $nginx = $registry->nginx("announce $path address=$HERE;",
        timeout => '2s');

    $registry->await($path);
    $nginx->reload(main => $registry->block("announce $path address=:81 "
                . 'check=' . $service->url . ' timeout=1h;', timeout => '2s'));

    stays sub { $registry->addresses($path) }, [$HERE], 'the old one stays';

    $service->set_mode(200);
    $nginx->reload;

    eventually sub { $registry->addresses($path) }, ['127.0.0.1:81'],
        'until the new one passes';
};

scenario 'a binary upgrade' => sub {
    my ($service, $path) = (service(200), $registry->path);
    my $nginx = $registry->nginx(
        "announce $path address=$HERE check=" . $service->url . ';');

    $registry->await($path);
    $nginx->upgrade;

    eventually sub { $nginx->error_log },
        qr/registered .*registered .*session \w+ has ended/s,
        'the new entry comes before the old one goes';
};

scenario 'what a check may ask' => sub {
    my $backends = backends(1, with => ['tls']);
    my $service = service(418);
    my ($port, $tls, $dead) = ($service->port, $backends->address(0, 'tls'),
        free_port());
    my $ca = $backends->authority->file;

    my @cases = (
        [ ":$port check=tcp",                                 'passing' ],
        [ "localhost:$port check=TCP",                        'passing' ],
        [ ":$dead check=tcp",                                 'refused' ],
        [ "$HERE check=tcp://127.0.0.1:$port",                'passing' ],
        [ ":1 check=http://:$port",                           'status 418' ],
        [ ":2 status=418 check=http://localhost:$port?a",     'passing' ],
        [ ":3 check=http://:$port/ status=418 expect=DOWN",   'no DOWN' ],
        [ ":4 check=grpc://:$dead",                           'connect' ],
        nginx_has('http_ssl')
        ? [ ":5 check=https://$tls/ ssl_verify ssl_trusted_certificate=$ca",
            'passing' ]
        : (),
    );

    my $nginx = $registry->nginx(join '',
        map {"announce /ask address=$_->[0] timeout=5s;"} @cases);

    for my $i (keys @cases) {
        eventually sub {
            my $check = check_of($nginx, $i)->();
            return $check->{cause} // $check->{state};
        }, qr/$cases[$i][1]/i, $cases[$i][0];
    }
};

done_testing();
