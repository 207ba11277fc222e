# The helpers do what other tests rely on, shown on nginx without the module.

use v5.36;

use lib 't/lib';
use Test::Registry;

sub proxy_to (@addresses) {
    my $servers = join '', map {"server $_;"} @addresses;

    return (
        stock  => 1,
        http   => "upstream api { $servers }",
        server => 'location / { proxy_pass http://api; }',
    );
}

scenario 'backends say who they are' => sub {
    my $backends = backends(2, with => [qw(tls grpc tcp udp)]);
    my %address = map { $_ => $backends->address(1, $_) } qw(tls grpc tcp udp);
    my $ca = $backends->authority->file;

    my $nginx = nginx(stock => 1, server => <<~"END");
        location /grpc { grpc_pass $address{grpc}; }
        END

    is $nginx->who('/grpc'), $address{grpc}, 'gRPC';
    is tcp_who($address{tcp}), $address{tcp}, 'TCP';
    is udp_who($address{udp}), $address{udp}, 'UDP';
    is http_get($address{tls}, '/', tls => { SSL_ca_file => $ca })->{who},
        $address{tls}, 'TLS';

    my $address = $backends->address(0);
    my $request = http_start($address, '/held');

    is http_get($address, '/slow')->{who}, $address, 'a slow reply';
    is_deeply [ $backends->wait_held ], [$address], 'a request is held';
    ok !$request->answered, 'and not answered';

    $backends->release;
    is $request->finish->{who}, $address, 'until it is released';

    $backends->fail($address);
    is http_get($address)->{status}, 503, 'a backend that fails';

    $backends->crash;
    is tcp_who($address{tcp}), 'refused', 'one that is killed';
};

scenario 'nginx is steered under traffic' => sub {
    my ($old, $new) = backends(2)->addresses;
    my $nginx = nginx(proxy_to($old));
    my $traffic = $nginx->traffic;
    my $master = $nginx->master;

    $nginx->reload(proxy_to($new));
    is_deeply $nginx->answering, [$new], 'reloaded';

    like $nginx->reload_fails(main => 'bogus;'), qr/"bogus"/, 'a bad reload';

    $nginx->configure(main => '')->upgrade;
    isnt $nginx->master, $master, 'upgraded';

    is_deeply [ sort keys $traffic->none_failed->{who}->%* ],
        [ sort $old, $new ], 'traffic saw both backends';

    $nginx->kill_worker->restart(proxy_to('127.0.0.1:' . free_port()));

    my $result = $nginx->traffic->stop;

    is_deeply $result->{errors}, { 'status 502' => $result->{requests} },
        'failures are counted';
};

scenario 'etcd keeps, expires and loses keys' => sub {
    my $etcd = etcd();

    $etcd->put_many('/s/a' => 1, '/s/b' => 2, '/t' => 3);
    $etcd->put('/s/leased', 4, $etcd->grant(1));
    $etcd->compact($etcd->del('/s/b'));

    eventually sub { $etcd->list('/s/') }, { '/s/a' => 1 }, 'a lease expires';
    is_deeply $etcd->restart->list('/s/'), { '/s/a' => 1 }, 'restarted';
    is $etcd->wipe->revision, 1, 'wiped';
};

scenario 'an etcd cluster with TLS and users' => sub {
    my $etcd = etcd(members => 3, tls => ca(), client_certificates => 1);

    $etcd->add_user(reader => 'secret', '/s/')->enable_auth;
    $etcd->put('/s/a', 1);
    $etcd->member(0)->crash;

    is_deeply $etcd->list('/s/'), { '/s/a' => 1 }, 'outlives a member';
};

scenario 'a link fails in each way' => sub {
    my $address = backends(1)->address;
    my $link = link_to($address);
    my $open = http_start($link->address);

    is $open->finish->{who}, $address, 'it carries a request';

    $link->silence;
    $open->start('/');
    is http_get($link->address)->{who}, $address, 'silent: a new one works';
    ok !$open->answered, 'silent: the old one has no answer';

    is tcp_who($link->hang->address, timeout => 0.2), 'silent', 'hung';
    is tcp_who($link->cut->address), 'refused', 'cut';
    is http_get($link->restore->address)->{who}, $address, 'restored';
    is $link->accepted, 4, 'connections are counted';
};

scenario 'scripted HTTP and DNS' => sub {
    my $fake = fake_http(sub ($request, $) { [ 200, $request->{mode} ] });
    my $dns = dns()->put('fake.test', ['127.0.0.1']);
    my ($resolver, $port) = ($dns->address, $fake->set_mode('second')->port);

    my $nginx = nginx(stock => 1, server => <<~"END");
        resolver $resolver;
        location / { proxy_pass http://\$arg_host:$port; }
        END

    is $nginx->who('/?host=fake.test'), 'second', 'resolved and answered';
    is $nginx->who('/?host=other.test'), 'status 502', 'an unknown name';
    is scalar $fake->requests, 1, 'requests are recorded';
};

sub run_file ($code) {
    delete local $ENV{TEST_REGISTRY_ONLY};

    return run_command($^X, '-Mlib=t/lib', '-MTest::Registry', '-e', $code);
}

scenario 'a crashed worker fails its file' => sub {
    my ($status, $output) = run_file(<<~'END');
        my $nginx = nginx(stock => 1);
        kill KILL => ($nginx->workers)[0];
        $nginx->logs(qr/exited on signal/, 'logged');
        done_testing();
        END

    isnt $status, 0, 'the file fails';
    like $output, qr/^not ok 2 - nginx has no alert/m, 'for that reason';
};

scenario 'what is missing is skipped, or fails a strict run' => sub {
    my %place = (
        file     => 'missing("no server"); pass;',
        scenario => 'scenario one => sub { missing("no server"); pass };',
    );

    for my $name (sort keys %place) {
        local $ENV{TEST_REGISTRY_STRICT} = 0;

        my ($status, $output) = run_file("$place{$name} done_testing();");

        is $status, 0, "the $name passes";
        like $output, qr/# SKIP no server$/m, 'as a skip';

        local $ENV{TEST_REGISTRY_STRICT} = 1;

        ($status, $output) = run_file("$place{$name} done_testing();");

        isnt $status, 0, "the strict $name fails";
        like $output, qr/no server, and TEST_REGISTRY_STRICT/, 'and says why';
    }
};

scenario 'a killed file leaves nothing running' => sub {
    my (undef, $output) = run_file(<<~'END');
        syswrite STDOUT, join ' ', nginx(stock => 1)->pids;
        kill KILL => $$;
        END

    like $output, qr/^\d+ \d+ \d+$/, 'it had a master and two workers';
    is_deeply [ grep { alive($_) } split ' ', $output ], [], 'they are gone';
};

run_tests();

__DATA__

=== a block has a setup, a scenario and a request
--- setup
my $address = backends(1)->address;
$nginx->configure(stock => 1);
--- config
location / { proxy_pass http://{{ $address }}; }
--- scenario
$nginx->answers_are('/', [$address], 'the scenario sees the setup');
--- request
GET /
--- response_body_like: ^127\.0\.0\.\d+:\d+$

=== a block can expect a configuration error
--- setup
$nginx->configure(stock => 1);
--- main_config
bogus;
--- must_die
--- error_log
unknown directive "bogus"
