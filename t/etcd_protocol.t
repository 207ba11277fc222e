# Which of etcd's two protocols is used.

use v5.36;

use IO::Socket::INET;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Environment qw(find_program);
use Test::Registry::EtcdProxy qw(etcd_proxy registry_field watch_field);

my ($one, $two, $three) = map {"127.0.0.$_:80"} 2 .. 4;
my $ca = ca();
my $TRUST = 'ssl_trusted_certificate ' . $ca->file . ';';
my $OWN = 'announce /api address=127.0.0.4:80; elect boss /boss address=:1;';

sub uses ($nginx, $protocol, $name) {
    return eventually registry_field($nginx, 'protocol'), $protocol, $name;
}

sub leads ($nginx) {
    return eventually sub { $nginx->registry->{elections}{boss}{role} },
        'active', 'it is elected';
}

sub etcdctl ($etcd, @arguments) {
    my ($status, $output) =
        run_command('etcdctl', '--endpoints', $etcd->url, @arguments);

    return $status ? die "etcdctl: $output\n" : $output;
}

# HAProxy passes a request and its reply at once, as a watch needs.
sub haproxy ($binding, $rest) {
    my $port = free_port();
    my $file = write_file(temp_dir() . '/haproxy.cfg', <<~"END");
        defaults
            timeout connect 1m
            timeout client 1h
            timeout server 1h
        listen etcd
            bind 127.0.0.1:$port $binding
            $rest
        END

    spawn(find_program('haproxy'), '-db', '-f', $file)->wait_ready(
        'HAProxy listens', sub { IO::Socket::INET->new("127.0.0.1:$port") });

    return "127.0.0.1:$port";
}

scenario 'etcd without its gateway' => sub {
    my $etcd = etcd(flags => ['--enable-grpc-gateway=false']);
    my ($lease) = etcdctl($etcd, qw(lease grant 600)) =~ /lease (\w+)/;

    etcdctl($etcd, qw(put /api/a), $one, "--lease=$lease");

    my $nginx = etcd_proxy($etcd->url, registry => "protocol auto; $OWN");
    my $json = etcd_proxy($etcd->url, registry => 'protocol json;');

    $nginx->members_are('api', [ $one, $three ], 'is listed and announced to');
    uses($nginx, 'grpc', 'by gRPC');
    leads($nginx);

    etcdctl($etcd, qw(lease revoke), $lease);
    $nginx->members_are('api', [$three], 'and followed');

    $nginx->stop;
    eventually sub { etcdctl($etcd, qw(get --prefix /)) }, '', 'nothing stays';

    eventually registry_field($json, 'last_error'), qr/HTTP 404/,
        '"json" does not turn to gRPC';
};

my $etcd = etcd();
my $pair = $ca->issue;
my $pem = write_file(temp_dir() . '/both.pem',
    map { read_file($pair->{$_}) } qw(certificate key));

sub http_proxy ($binding, $option = '') {
    return haproxy($binding, <<~"END");
        mode http
        option http-server-close
        $option
        server etcd ${\ $etcd->address }
        END
}

# HTTP/2 goes to the first address, and all else to the second.
sub by_protocol ($grpc, $gateway) {
    return haproxy('', <<~"END");
        retries 0
        tcp-request inspect-delay 1m
        tcp-request content accept if { req.len ge 3 }
        use-server grpc if { req.payload(0,3) -m str PRI }
        server grpc $grpc weight 0
        server gateway $gateway
        END
}

# A proxy that knows gRPC gives its own errors as a status of gRPC's.
sub refusing_proxy ($code) {
    my $port = free_port();

    nginx(stock => 1, http => <<~"END");
        server {
            listen 127.0.0.1:$port http2;
            default_type application/grpc;
            add_header grpc-status $code;
            add_header grpc-message "not on this route";
            return 200 "";
        }
        END

    return "127.0.0.1:$port";
}

my %proxies = (
    'with a path prefix' => sub {
        my $strip = 'http-request replace-path /kv(/.*) \1';

        return 'http://' . http_proxy('', $strip) . '/kv';
    },
    'that forbids gRPC' =>
        sub { 'http://' . by_protocol(refusing_proxy(7), $etcd->address) },
    'with TLS and HTTP/2' =>
        sub { 'https://' . http_proxy("ssl crt $pem alpn h2,http/1.1") },
    'that refuses HTTP/2' =>
        sub { 'http://' . http_proxy('', 'option disable-h2-upgrade') },
    'that converts HTTP/2' => sub { 'http://' . http_proxy('') },
    'with TLS' => sub { 'https://' . http_proxy("ssl crt $pem alpn http/1.1") },
    'that is nginx' => sub {
        'http://127.0.0.1:' . nginx(stock => 1, server => <<~"END")->port;
            location / {
                proxy_pass ${\ $etcd->url };
                proxy_http_version 1.1;
                proxy_buffering off;
                proxy_request_buffering off;
                proxy_set_header Connection close;
            }
            END
    },
);

for my $name (sort keys %proxies) {
    scenario "behind an HTTP/1.1 proxy $name" => sub {
        my $url = $proxies{$name}->();
        my $trust = $url =~ /^https/ ? $TRUST : '';

        $etcd->del_prefix('/');
        $etcd->put('/api/a', $one);

        my $nginx = etcd_proxy($url, registry => "protocol auto; $trust $OWN");
        my $grpc = etcd_proxy($url, registry => "protocol grpc; $trust");

        $nginx->members_are('api', [ $one, $three ], 'it lists and announces');
        uses($nginx, 'json', 'through the gateway');
        leads($nginx);

        $etcd->put('/api/b', $two);
        $nginx->members_are('api', [ $one, $two, $three ], 'and follows');

        is scalar(my @said = $nginx->log_lines(qr/uses the JSON gateway/)), 1,
            'the log says so once';
        is_deeply [ $nginx->log_lines(qr/\[error\]/) ], [], 'with no error';

        eventually registry_field($grpc, 'last_error'), qr/./,
            '"grpc" fails';
        is_deeply $grpc->members('api'), [], 'and does not fall back';
    };
}

scenario 'behind a proxy that passes gRPC, and is reloaded' => sub {
    my $port = free_port();
    my $front = nginx(stock => 1, http => <<~"END");
        server {
            listen 127.0.0.1:$port http2;
            location / { grpc_pass ${\ $etcd->address }; }
        }
        END

    $etcd->del_prefix('/');

    my $nginx = etcd_proxy("http://127.0.0.1:$port",
        registry => "protocol auto; $OWN");

    $nginx->members_are('api', [$three], 'it announces');
    uses($nginx, 'grpc', 'by gRPC');
    leads($nginx);

    my $own = $etcd->list('/boss/');

    # The old workers send GOAWAY, and keep the watches for as long as they can.
    $front->reload;
    stays watch_field($nginx, 'state'), 'connected', 'it stays in contact', 3;

    $etcd->put('/api/a', $one);
    $nginx->members_are('api', [ $one, $three ], 'and follows');

    leads($nginx);
    is_deeply $etcd->list('/boss/'), $own, 'in the same session';
    is_deeply [ $nginx->log_lines(qr/\[error\]/) ], [], 'with no error';
};

for my $outage (qw(cut hang)) {
    scenario "gRPC alone is $outage for a while" => sub {
        my ($grpc, $gateway) = map { link_to($etcd->url) } 1, 2;
        my $address = by_protocol($grpc->address, $gateway->address);
        my $long = '/api/' . 'k' x 5000;

        $etcd->del_prefix('/');
        $etcd->put_many('/api/a' => $one, $long => $two);
        $grpc->$outage;

        my $nginx = etcd_proxy("http://$address",
            timeout => '6s', registry => "protocol auto; $OWN");

        $nginx->members_are('api', [ $one, $three ], 'nginx starts');
        uses($nginx, 'json', 'with the gateway');
        leads($nginx);
        is scalar(keys $nginx->excluded('api')->%*), 1, 'one key is too long';

        my $own = $etcd->list('/boss/');

        $grpc->restore;
        uses($nginx, 'grpc', 'and turns to gRPC');
        eventually sub { $gateway->connections }, 0, 'for everything';

        $etcd->put('/api/b', $two);
        $etcd->del($long);
        $nginx->members_are('api', [ $one, $two, $three ], 'changes arrive');
        $nginx->excluded_are('api', {}, 'the long key is the same entry');

        is_deeply $etcd->list('/boss/'), $own, 'its session went on';
        is registry_field($nginx, 'reconnects')->(), 0, 'and so did the link';
        is_deeply [ $nginx->log_lines(qr/\[error\]/) ], [], 'with no error';
    };
}

scenario 'a password, behind a proxy that finds gRPC invalid' => sub {
    my $secure = etcd();
    my $grpc = link_to('http://' . refusing_proxy(3));
    my $password = write_file(temp_dir() . '/password', 'secret');

    $secure->add_user(nginx => 'secret', '/api')->enable_auth;

    my $nginx = etcd_proxy(
        'http://' . by_protocol($grpc->address, $secure->address),
        registry => "protocol auto; user nginx; password_file $password;");

    $secure->put('/api/a', $one);
    $nginx->members_are('api', [$one], 'it logs in through the gateway');

    eventually sub { $grpc->accepted >= 3 }, 1, 'gRPC is tried again, twice';
    uses($nginx, 'json', 'and the refusal is not taken for an answer');
    is_deeply [ $nginx->log_lines(qr/\[error\]/) ], [], 'with no error';
};

scenario 'a client certificate whose common name is a user' => sub {
    my $secure = etcd(tls => $ca, client_certificates => 1);
    my $named = $ca->issue(cn => 'nginx');

    $secure->put('/api/a', $one);
    $secure->add_user(nginx => 'unused', '/api', '/boss')->enable_auth;

    my $nginx = etcd_proxy($secure->url, paths => ['other'],
        registry => "protocol auto; $TRUST $OWN"
            . "ssl_certificate $named->{certificate};"
            . "ssl_certificate_key $named->{key};");

    $nginx->members_are('api', [ $one, $three ], 'needs no password');
    uses($nginx, 'grpc', 'by gRPC');
    leads($nginx);

    eventually watch_field($nginx, 'last_error', 'other'),
        qr/permission denied/, "it has that user's rights and no more";
};

done_testing();
