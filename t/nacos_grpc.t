# Nacos's gRPC protocol, in what the servers of t/extra/ do not do on cue.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::FakeNacos qw(fake_nacos);
use Test::Registry::Nacos qw($GRPC_OFFSET);
use Test::Registry::Ports qw(listen_on port_pair);
use Test::Registry::Watching qw(watch_field watching);

my @at = backends(3)->addresses;
my $password = write_file(temp_dir() . '/password', 'right');

sub info ($name, @numbers) {
    my @hosts = map { +{ ip => $_->[0], port => 0 + $_->[1],
            clusterName => 'DEFAULT', healthy => \1, ephemeral => \1 } }
        map { [ split /:/, $at[$_] ] } @numbers;

    return { name => $name, groupName => 'DEFAULT_GROUP', hosts => \@hosts };
}

sub notify ($server, @info) {
    return $server->tell_clients(NotifySubscriberRequest =>
            { requestId => '7', serviceInfo => info(@info) });
}

# A subscription has member 0, or none in the mode "empty".
sub ordinary ($request, @) {
    return if $request->{type} ne 'SubscribeServiceRequest';

    return { serviceInfo =>
            info($request->{serviceName}, $request->{mode} eq 'empty' ? () : 0)
    };
}

sub failure ($code, $message) {
    return { resultCode => 500, errorCode => $code, message => $message };
}

sub following ($server, $directives = 'protocol grpc;', $watch = 'cart') {
    return watching(nacos => 'server ' . $server->url . "; $directives",
        api => $watch);
}

# The HTTP API of a server whose gRPC port may be served later.
sub polled () {
    return fake_http(sub ($request, $socket) {
        return [ 200, { accessToken => "token-$request->{number}" } ]
            if $request->{path} =~ /login/;
        return [ 200, info('cart', 2) ];
    }, port_pair($GRPC_OFFSET));
}

sub field ($nginx, $name) {
    return sub { $nginx->registry->{$name} };
}

sub count ($server, $type) {
    return sub { scalar $server->requests($type) };
}

scenario 'the last member' => sub {
    my $server = fake_nacos(\&ordinary);
    my $nginx = following($server, 'protocol grpc;', 'cart hold=1h');

    $nginx->answers_are('/api', [ $at[0] ], 'it is listed');

    notify($server, 'cart');
    $nginx->answers_are('/api', ['status 502'], 'a push removes it at once');

    notify($server, 'cart', 1);
    $nginx->answers_are('/api', [ $at[1] ], 'another joins');

    $server->set_mode('empty')->hang_up;
    eventually sub { 0 + watch_field($nginx, api => 'holding')->() }, 1,
        'the first list after a reconnect is doubted';

    notify($server, 'cart');
    eventually count($server, 'NotifySubscriberResponse'), 3, 'it is pushed';
    stays sub { $nginx->answering('/api') }, [ $at[1] ], 'and still doubted';
};

scenario "the server's requests are answered" => sub {
    my $server = fake_nacos(sub ($request, @) {
        return { connectionId => '1700000000_192.0.2.7_40000' }
            if $request->{type} eq 'ServerCheckRequest';
        return ordinary($request);
    });

    my $nginx = following($server)->listed;

    $server->tell_clients(FutureRequest => { requestId => '1' });
    $server->tell_clients(ClientDetectionRequest => { requestId => '2' });
    notify($server, 'unknown', 1);

    my $ids = sub {
        [ map { $_->{requestId} } map { $server->requests("${_}Response") }
                qw(ClientDetection NotifySubscriber) ];
    };

    eventually $ids, [ 2, 7 ], 'each with its id';
    is_deeply $nginx->members('api'), [ $at[0] ], 'other services are ignored';
    is +($server->requests('ConnectionSetupRequest'))[0]{ip}, '192.0.2.7',
        'the client has the address that the server sees';
};

scenario 'a push overtakes the response' => sub {
    my $server = fake_nacos(sub ($request, $self) {
        if ($request->{type} eq 'SubscribeServiceRequest') {
            notify($self, 'cart', 1)->await_answer;
        }

        return ordinary($request);
    });

    following($server)->answers_are('/api', [ $at[1] ], 'and counts');
};

scenario 'long lists share the connection with pings' => sub {
    my $long = sub ($number) {
        my $info = info('cart', $number);

        $info->{padding} = 'x' x (2 << 20);

        return $info;
    };

    my $server = fake_nacos(sub ($request, $self) {
        return { serviceInfo => $long->(0) } if $request->{type} =~ /Subscribe/;

        $self->tell_clients(NotifySubscriberRequest =>
                { requestId => '1', serviceInfo => $long->(1) })->relay
            if $request->{type} =~ /Health/ && $request->{mode};

        return;
    });

    my $nginx = following($server);

    $nginx->answers_are('/api', [ $at[0] ], 'a response');

    $server->set_mode('push');
    wait_until 'three pushes are answered',
        sub { count($server, 'NotifySubscriberResponse')->() >= 3 };

    $nginx->answers_are('/api', [ $at[1] ], "pushes before a ping's response");
    is_deeply [ $nginx->log_lines(qr/failed on/) ], [], 'with no failure';
};

scenario 'a request to reconnect' => sub {
    my @servers = map { fake_nacos(\&ordinary) } 0 .. 3;
    my $stranger = pop @servers;
    my $urls = join ' ', map { $_->url } @servers;

    my $nginx = watching(nacos => "server $urls; protocol grpc;"
            . " announce self address=$at[2];", api => 'cart')->listed;

    my $move = sub ($from, $to) {
        wait_until 'nginx is announced', count($from, 'InstanceRequest');

        $from->tell_clients(ConnectResetRequest => { requestId => '1',
                serverIp => '127.0.0.1', serverPort => '' . $to->port });
    };

    my $traffic = $nginx->traffic('/api');

    $move->(@servers[ 0, 2 ]);
    eventually field($nginx, 'server'), $servers[2]->url, 'is followed';
    eventually count($servers[2], 'InstanceRequest'), 1, 'by announce too';
    is count($servers[0], 'ConnectResetResponse')->(), 2, 'and answered';
    is count($servers[1], 'ServerCheckRequest')->(), 0, 'with no detour';

    wait_until 'nginx subscribes',
        count($servers[2], 'SubscribeServiceRequest');

    $move->($servers[2], $stranger);
    eventually count($servers[0], 'InstanceRequest'), 2, 'or the next is used';
    eventually field($nginx, 'server'), $servers[0]->url, 'by the watches too';
    is count($stranger, 'ServerCheckRequest')->(), 0, 'and never a stranger';

    $traffic->none_failed;
};

scenario 'auto polls until gRPC gets through' => sub {
    my $http = polled();
    my $nginx = following($http, 'poll_interval 50ms; session_timeout 4s;');

    $nginx->answers_are('/api', [ $at[2] ], 'a closed port, as on 1.x');
    is field($nginx, 'protocol')->(), 'json', 'status says so';
    $nginx->logs(qr/polls .* until gRPC .*refused/, 'and the log');

    my $server = fake_nacos(\&ordinary, $http->port);

    $nginx->answers_are('/api', [ $at[0] ], 'the port opens');
    is field($nginx, 'protocol')->(), 'grpc', 'status says so';
    is_deeply [ $nginx->log_lines(qr/failed on/) ], [], 'nothing has failed';

    my $requests = $http->requests;

    notify($server, 'cart', 1);
    $nginx->answers_are('/api', [ $at[1] ], 'changes are pushed');
    stays sub { $http->requests <= $requests + 1 }, 1, 'and not polled for';
};

scenario 'auto polls where that port has something else' => sub {
    my %others = (
        silence => sub ($port) { listen_on($port + $GRPC_OFFSET) },
        http    => sub ($port) {
            fake_http(sub (@) { [ 200, 'hello' ] }, $port + $GRPC_OFFSET);
        },
        'a proxy that splits the session' => sub ($port) {
            fake_nacos(sub ($request, @) {
                $request->{type} =~ /Query/ && failure(301, 'unregistered');
            }, $port);
        },
    );

    for my $name (sort keys %others) {
        my $http = polled();
        my $other = $others{$name}->($http->port);
        my $nginx = following($http, '');

        $nginx->answers_are('/api', [ $at[2] ], $name);
        is_deeply [ $nginx->log_lines(qr/failed on/) ], [], 'with no failure';
    }
};

scenario 'auto, where gRPC refuses a token' => sub {
    my $block = 'token_file ' . write_file(temp_dir() . '/token', 't') . ';';
    my $gateway = polled();

    my $server = fake_nacos(sub ($request, @) {
        $request->{type} !~ /Check/ && failure(403, 'token invalid!');
    }, $gateway->port);

    my $nginx = following($gateway, $block);

    wait_until 'gRPC is tried again, or is in use', sub {
        count($server, 'ServiceQueryRequest')->() > 1
            || count($server, 'SubscribeServiceRequest')->();
    };

    $nginx->answers_are('/api', [ $at[2] ], 'it polls if HTTP takes it');
    is_deeply [ $nginx->log_lines(qr/\[error\] .* registry "/) ], [],
        'with no failure';

    my $strict = fake_http(sub ($request, $socket) {
        $request->{path} =~ /cart/ ? [ 200, info('cart', 2) ] : [ 403, '' ];
    }, port_pair($GRPC_OFFSET));

    fake_nacos(sub ($request, @) {
        return failure(403, 'no right') if $request->{type} =~ /Query/;
        return ordinary($request);
    }, $strict->port);

    following($strict, $block)->answers_are('/api', [ $at[0] ],
        'one that is good for the service alone is used by gRPC');
};

scenario 'protocol grpc does not poll' => sub {
    my $http = polled();

    eventually field(following($http), 'last_error'),
        qr/^gRPC port \d+: .*refused/, 'the error names the port';
    is scalar $http->requests, 0, 'HTTP is not asked';
};

scenario 'a setup that takes a while, and an eviction' => sub {
    my $queries = 0;

    my $server = fake_nacos(sub ($request, @) {
        return failure(301, 'Connection is unregistered.')
            if $request->{type} =~ /Query/ && $queries++ < 2
            || $request->{type} =~ /Health/ && $request->{mode};
        return ordinary($request);
    });

    my $nginx = following($server, 'protocol grpc; session_timeout 4s;');

    $nginx->answers_are('/api', [ $at[0] ], 'it is waited for');
    is count($server, 'ServerCheckRequest')->(), 1, 'on one connection';

    $server->set_mode('evicted');
    $nginx->logs(qr/error 301: Connection is unregistered/, 'a ping notices');
};

scenario 'a token that ends early, and a right that is missing' => sub {
    my $http = polled();

    my $server = fake_nacos(sub ($request, @) {
        return if $request->{type} =~ /Check/;
        return failure(403, "bad $request->{token}")
            if $request->{token} eq 'token-1';
        return failure(403, 'authorization failed!')
            if $request->{serviceName} ne 'cart';
        return ordinary($request);
    }, $http->port);

    my $nginx = watching(nacos => 'server ' . $http->url
            . "; protocol grpc; user nginx; password_file $password;",
        api => 'cart', other => 'secret');

    $nginx->answers_are('/api', [ $at[0] ], 'a refused token is replaced');
    eventually watch_field($nginx, other => 'last_error'),
        'error 403: authorization failed!', 'one watch alone fails';
    is +($server->requests('ServerCheckRequest'))[0]{token}, '',
        'an unknown server gets no token';

    my $file = write_file(temp_dir() . '/token', 'token-1');

    $nginx = following($http, "protocol grpc; token_file $file;");

    eventually watch_field($nginx, api => 'last_error'), 'error 403',
        'words that hold the token are not quoted';
};

scenario 'replies and pushes that are no listing' => sub {
    my %replies = (cut => '{"resultCode":2', bare => { serviceInfo => {} });

    my $server = fake_nacos(sub ($request, @) {
        my $reply = ordinary($request);

        return $reply && ($replies{ $request->{mode} } // $reply);
    });

    my $nginx = following($server, 'protocol grpc; session_timeout 4s;',
        'cart hold=0')->listed;
    my $traffic = $nginx->traffic('/api');

    $server->set_mode('cut')->tell_clients(NotifySubscriberRequest => '[');
    $nginx->logs(qr/a push cannot be read/, 'a push that is cut');
    $nginx->logs(qr/the reply is not Nacos's/, 'a reply that is');

    $server->set_mode('bare');
    $nginx->logs(qr/the reply is no listing/, 'a reply with no hosts');

    $server->set_mode('');
    eventually watch_field($nginx, api => 'state'), 'connected', 'it recovers';
    $traffic->none_failed;
};

scenario 'a service leaves its group' => sub {
    my $server = fake_nacos(sub ($request, @) {
        return ordinary($request) if $request->{type} !~ /List/;
        return { serviceNames => $request->{mode} ? [] : [qw(cart shop till)] };
    });

    my $nginx = watching(
        nacos => 'server ' . $server->url
            . '; protocol grpc; poll_interval 50ms;',
        api  => 'DEFAULT_GROUP select=$arg_s',
        shop => 'shop');

    $nginx->answers_are('/api?s=cart', [ $at[0] ], 'it answers');

    notify($server, $_) for qw(cart shop);
    $server->set_mode('none');

    my $ended = sub {
        [ map { $_->{serviceName} } grep { !$_->{subscribe} }
                $server->requests('SubscribeServiceRequest') ];
    };

    eventually $ended, ['cart'], 'its subscription is ended';
    stays $ended, ['cart'], 'but none that has members or another watch';
    $nginx->answers_are('/api?s=till', [ $at[0] ], 'those members stay');

    $server->set_mode('');
    $nginx->answers_are('/api?s=cart', [ $at[0] ], 'it comes back');
};

scenario 'a reload registers again where it last could' => sub {
    my $broken = fake_nacos(sub (@) { failure(500, 'starting') });
    my $server = fake_nacos(\&ordinary);
    my $urls = join ' ', $broken->url, $server->url;

    my $nginx = watching(nacos => "server $urls; protocol grpc;"
            . " announce self address=$at[2];", api => 'cart')->listed;

    $nginx->logs(qr/registered "self/, 'the second server has it');

    my $tries = count($broken, 'ServerCheckRequest')->();

    $nginx->reload;
    eventually count($server, 'InstanceRequest'), 2, 'and has it again';
    is count($broken, 'ServerCheckRequest')->(), $tries, 'with no detour';
};

scenario 'a registration is refused' => sub {
    my $server = fake_nacos(sub ($request, @) {
        $request->{type} eq 'InstanceRequest' && !$request->{mode}
            && failure(400, 'Current service is persistent service');
    });

    my $nginx = nginx(main => 'registry main nacos { server ' . $server->url
            . "; session_timeout 2s; announce self address=$at[0]; }");

    $nginx->logs(qr/error 400: Current service is persistent/, 'with a cause');

    $server->set_mode('willing');
    $nginx->logs(qr{registered "self/DEFAULT/\Q$at[0]\E"}, 'and tried again');
};

done_testing();
