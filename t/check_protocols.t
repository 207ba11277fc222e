# What a check sends and expects, in each protocol, and the causes in status.

use v5.36;

use lib 't/lib';
use Test::Registry;

use Time::HiRes qw(sleep);

use Test::Registry::Environment qw(find_program);

my $etcd  = etcd();
my $main  = 'registry main etcd { server ' . $etcd->url . '; }';
my $paths = 0;

my $HEALTH = <<'END';
import sys, grpc
from concurrent.futures import ThreadPoolExecutor

def check(request, context):
    if request[2:] == b'locked':
        context.abort(grpc.StatusCode.PERMISSION_DENIED, 'not for\nyou')
    return b'\x08\x02' if request[2:] == b'sick' else b'\x08\x01'

server = grpc.server(ThreadPoolExecutor(2))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(
    'grpc.health.v1.Health',
    {'Check': grpc.unary_unary_rpc_method_handler(check)})])
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()
END

# Redis acts on the name that it is run by, which is that of a link.

sub program ($name) {
    my $path = eval { find_program($name) } // missing("no $name");

    return $path =~ s{[^/]+$}{$name}r;
}

sub dead () {
    return '127.0.0.1:' . free_port();
}

sub upstream ($name, $address, $check) {
    my $path = '/check' . ++$paths;

    $etcd->put("$path/a", $address);

    return "upstream $name { registry_watch main $path;"
        . " registry_check interval=500ms timeout=10s fails=1 $check; }\n";
}

# "passes", or the cause.

sub verdict ($nginx, $name) {
    return sub {
        my $upstream = $nginx->upstream($name);

        return 'passes' if $upstream->{members}->@*;
        return $upstream->{excluded}[0]{cause};
    };
}

# A case is an address, parameters and the verdict.  Case N is upstream uN.

sub verdicts_are (@cases) {
    my $http = join '', map { upstream("u$_", $cases[$_]->@[ 0, 1 ]) }
        keys @cases;
    my $nginx = nginx(main => $main, http => $http);

    for my $i (keys @cases) {
        eventually verdict($nginx, "u$i"), $cases[$i][2],
            $cases[$i][1] =~ s{=/\S+[.]pem}{}gr;
    }

    return $nginx;
}

scenario 'gRPC, of etcd' => sub {
    my $server = etcd();
    my $at     = $server->address;
    my $web    = fake_http(sub (@) { [ 200, 'UP' ] });
    my $hung   = link_to($at)->hang->address;

    my $nginx = verdicts_are(
        [ $at, 'type=grpc',                   'passes' ],
        [ $at, 'type=grpc host=api.test:443', 'passes' ],
        [   $at, 'type=grpc service=none',
            'the server does not know the service "none"'
        ],
        [ dead(), 'type=grpc', qr/refused/ ],
        [ dead(), 'type=grpc port=' . $etcd->member(0)->port, 'passes' ],
        [ $hung,         'type=grpc timeout=200ms', 'no answer within 200 ms' ],
        [ $web->address, 'type=grpc', qr/^no gRPC answer: \w/ ],
    );

    $server->crash;
    eventually verdict($nginx, 'u0'), qr/refused/, 'it dies';

    $server->start;
    eventually verdict($nginx, 'u0'), 'passes', 'and comes back';
};

scenario 'gRPC, of a server that is not well' => sub {
    -d '/usr/lib/python3/dist-packages/grpc' or missing('no python3-grpcio');

    my $at = dead();

    spawn('/usr/bin/python3', '-c', $HEALTH, $at);

    verdicts_are(
        [ $at, 'type=grpc service=well', 'passes' ],
        [ $at, 'type=grpc service=sick', 'the service is NOT_SERVING' ],
        [ $at, 'type=grpc service=locked', qr/code 7: not for\\x0ayou/i ],
    );
};

for my $type (qw(https grpcs)) {
    scenario "type=$type" => sub {
        Test::More::plan(skip_all => 'nginx has no TLS')
            if $type eq 'https' && !nginx_has('http_ssl');

        my $ca     = ca();
        my $open   = etcd(tls => $ca)->address;
        my $strict = etcd(tls => $ca, client_certificates => 1)->address;
        my $pair   = $ca->issue;

        my $check = "type=$type" . ($type eq 'https' ? ' uri=/version' : '');
        my $trust = "$check ssl_verify ssl_trusted_certificate=";
        my $good  = $trust . $ca->file;
        my $own   = "ssl_certificate=$pair->{certificate}"
            . " ssl_certificate_key=$pair->{key}";

        verdicts_are(
            [ $open, $check,                       'passes' ],
            [ $open, $good,                        'passes' ],
            [ $open, "$good ssl_name=localhost",   'passes' ],
            [ $open, "$good host=localhost:2379",  'passes' ],
            [ $open, "$good ssl_name=other.test",  qr/mismatch|subject name/ ],
            [ $open, "$good ssl_name=127.0.0.9",   qr/mismatch|subject name/ ],
            [ $open, $trust . ca()->file,          qr/unable to|self.signed/ ],
            [ $strict, "$good $own",               'passes' ],
            [ $strict, $good, qr/alert|reset|pipe|send/i ],
        );
    };
}

scenario 'method and headers' => sub {
    my $fake = fake_http(sub (@) { [ 200, '' ] });

    verdicts_are([
        $fake->address,
        'type=http method=POST "header=X-One: a b" "header=User-Agent: me"',
        'passes'
    ]);

    my ($request) = $fake->requests;

    is $request->{method}, 'POST', 'the method';
    is_deeply [ $request->{headers}->@{qw(x-one user-agent content-length)} ],
        [ 'a b', 'me', 0 ], 'the headers';
};

scenario 'the body' => sub {
    my $ok      = "HTTP/1.1 200 OK\r\nX-State: UP\r\n";
    my $chunked = "${ok}Transfer-Encoding: chunked\r\n\r\n";

    my %replies = (
        '/up'     => ["${ok}Content-Length: 6\r\n\r\nis UP.more"],
        '/down'   => ["${ok}Content-Length: 4\r\n\r\nDOWN"],
        '/closed' => [ "$ok\r\nis U", 'P' ],
        '/short'  => ["${ok}Content-Length: 9\r\n\r\nUP"],
        '/long'   => [ "$ok\r\n" . 'x' x 70_000 . 'UP' ],
        '/broken' => ["${chunked}UP\r\n"],
        '/503'    => ["HTTP/1.1 503 No\r\n\r\nUP"],
        '/chunks' =>
            [ "${chunked}4;a=b\r\nis", " U\r", "\n1", "\r\nP\r\n0\r\n\r\n" ],
    );

    my $at = fake_http(
        sub ($request, $socket) {
            local $SIG{PIPE} = 'IGNORE';

            for my $piece ($replies{ $request->{path} }->@*) {
                print {$socket} $piece;
                sleep 0.02;
            }

            return;
        }
    )->address;

    verdicts_are(
        map { [ $at, "type=http uri=$_->[0]", $_->[1] ] }
            [ '/up expect=UP',           'passes' ],
        [ '/up expect=more',         'no more in the body' ],
        [ '/down expect=UP',         'no UP in the body' ],
        [ '/down expect=~^(UP|OK)$', 'no match of ^(UP|OK)$ in the body' ],
        [ '/closed expect=UP',       'passes' ],
        [ '/chunks "expect=~^is UP$"', 'passes' ],
        [ '/short expect=UP',        'the body is cut short' ],
        [ '/long expect=UP',         'no UP in the first 64k of the body' ],
        [ '/broken expect=UP',       'the body has a malformed chunk' ],
        [ '/503 expect=UP',          'status 503' ],
    );
};

scenario 'TCP, of Redis' => sub {
    my $port = free_port();
    my $at   = "127.0.0.1:$port";

    spawn(program('redis-server'), '--bind', '127.0.0.1', '--port', $port,
        '--save', '', '--dir', temp_dir());

    verdicts_are(
        [ $at, 'send=PING\r\n expect=+PONG',           'passes' ],
        [ $at, 'send=\x50ING\x0d\x0A expect=\x2bPONG', 'passes' ],
        [ $at, 'send=PING\r\n',                        'passes' ],
        [ $at, 'send=INFO\r\n expect=~role:m\w+',      'passes' ],
        [ $at, 'send=QUIT\r\n expect=PONG', 'no PONG in the reply' ],
        [   $at, 'send=INFO\r\n expect=role:slave timeout=500ms',
            'no role:slave in the reply'
        ],
        [ $at, 'expect=hello timeout=200ms', 'no answer within 200 ms' ],
    );
};

scenario 'UDP, of dnsmasq' => sub {
    my $port = free_port();
    my $at   = "127.0.0.1:$port";

    my $server = spawn(
        program('dnsmasq'), "--port=$port",
        qw(--no-daemon --conf-file=/dev/null --no-resolv --no-hosts),
        qw(--bind-interfaces --listen-address=127.0.0.1),
        '--address=/up.test/127.0.0.7',
    );

    my $ask = 'type=udp send=ID\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00'
        . '\x02up\x04test\x00\x00\x01\x00\x01';

    my $nginx = verdicts_are(
        [ $at, "$ask expect=\\x7f\\x00\\x00\\x07", 'passes' ],
        [ $at, "$ask expect=~^ID",                 'passes' ],
        [ $at, "$ask expect=other",                'no other in the reply' ],
        [   $at, 'type=udp send=x expect=x timeout=200ms',
            'no answer within 200 ms'
        ],
    );

    $server->stop;
    eventually verdict($nginx, 'u0'), qr/^no answer .*refused/, 'it has gone';
};

scenario 'the cause follows the failure' => sub {
    my $fake = fake_http(sub ($request, @) { [ $request->{mode}, '' ] });

    $fake->set_mode(503);

    my $nginx = verdicts_are(
        [ $fake->address, 'type=http', 'status 503' ],
        [   link_to($fake->address)->hang->address,
            'type=http timeout=1m', 'not checked yet'
        ],
    );

    $fake->set_mode(404);
    eventually verdict($nginx, 'u0'), 'status 404', 'another cause';

    $nginx->reload;
    is verdict($nginx, 'u0')->(), 'status 404', 'it outlasts a reload';

    $fake->set_mode(200);
    eventually verdict($nginx, 'u0'), 'passes', 'it recovers';
};

scenario 'a snapshot opens though its members had causes' => sub {
    my $own  = etcd();
    my $live = backends(1)->address;

    $own->put('/api/a', dead());

    my $nginx = nginx(
        main => 'registry main etcd { server ' . $own->url . '; }',
        http => 'upstream api { registry_watch main /api;'
            . ' registry_check interval=100ms timeout=10s; }',
    );

    eventually verdict($nginx, 'api'), qr/refused/, 'one fails';

    $own->put('/api/b', $live);
    $nginx->members_are('api', [$live], 'one passes');

    $own->crash;
    $nginx->restart;

    $nginx->members_are('api', [$live], 'and is restored');
    eventually sub { $nginx->upstream('api')->{excluded}[0]{cause} },
        qr/refused/, 'the other has its cause again';
};

scenario 'mistakes' => sub {
    my $nginx = nginx(start => 0, main => $main);
    my $trust = 'ssl_verify ssl_trusted_certificate';

    my %messages = (
        'type=udp send=a'                 => 'needs "send" and "expect"',
        'service=a'                       => 'needs "type=grpc"',
        'method=GET'                      => 'needs "type=http"',
        'type=grpc header=A:b'            => 'needs "type=http"',
        'type=grpc expect=a'              => 'cannot have "expect"',
        'type=http send=a'                => 'needs "type=tcp"',
        'type=http method=HEAD expect=a'  => 'cannot have "expect"',
        'type=http method=get'            => 'in capitals',
        'type=http header=A'              => 'must look like',
        'type=http header=A:b\r\nC:d'     => 'control character',
        'type=http header=Host:a'         => '"host=" sets',
        'send=\x4'                        => 'two hexadecimal digits',
        'expect='                         => 'it is empty',
        'expect=~('                       => 'invalid parameter',
        'type=http ssl_name=a'            => 'needs "type=https"',
        'type=grpcs ssl_verify'           => 'together',
        'type=grpcs ssl_certificate=a'    => 'together',
        'type=grpcs ssl_name=$host'       => 'needs a host name',
        "type=grpcs $trust=none.pem"      => 'cannot read',
    );

    for my $check (sort keys %messages) {
        $nginx->configure(http => upstream('api', dead(), $check));

        like +($nginx->check)[1], qr/\Q$messages{$check}\E.* in \S+:\d+/,
            $check;
    }
};

done_testing;
