# Watches that wait for their turn to be listed, and those that are stuck.

use v5.36;

use Time::HiRes qw(sleep);

use lib 't/lib';
use Test::Registry;
use Test::Registry::Optional qw(needs_type);
use Test::Registry::ZooKeeper qw(zookeeper);

my $address = backends(1)->address;
my ($ip, $port) = split /:/, $address;

my $HOSTS = qq({"hosts":[{"ip":"$ip","port":$port}]});
my $SLICES =
    '{"kind":"EndpointSliceList","metadata":{"resourceVersion":"1"}}';

# An nginx that stands for three registries, and lists so many paths a second.

sub throttled ($rate) {
    return (
        stock   => 1,
        workers => 1,
        http    => "limit_req_zone all zone=all:1m rate=${rate}r/s;"
            . ' limit_req_log_level info; keepalive_requests 10000;',
        log_level => 'error',
        server    => <<~"END",
            add_header X-Consul-Index 1;
            location /readyz     { return 200; }
            location /v1/health/ { return 200; }
            location / {
                limit_req zone=all burst=1000;
                try_files /none /reply\$uri?\$args;
            }
            location /reply/v1/kv/ { return 200 '[]'; }
            location /reply/nacos/ { return 200 '$HOSTS'; }
            location /reply/apis/ {
                if (\$arg_watch) { return 200; }
                return 200 '$SLICES';
            }
            END
    );
}

sub url ($server) {
    return 'http://127.0.0.1:' . $server->port;
}

# A watch for each path.  The last one's upstream is "api".

sub following ($type, $directives, @paths) {
    $directives .= ' protocol json;' if $type eq 'nacos';

    my @names = ((map {"u$_"} 1 .. $#paths), 'api');

    return nginx(
        workers => 1,
        main    => 'registry_state_path off;'
            . " registry main $type { $directives session_timeout 4s; }",
        http => join('',
            map {"upstream $names[$_] { registry_watch main $paths[$_]; }\n"}
                keys @paths),
        server => 'location / { proxy_pass http://api; }'
            . ' location /ready { registry_status ready; }',
    );
}

sub all_listed ($nginx) {
    return wait_until 'all are listed',
        sub { sleep 0.2; $nginx->get('/ready')->{status} == 200 }, 90;
}

sub none_logged ($nginx, $name) {
    all_listed($nginx);

    return is scalar(() = $nginx->log_lines(qr/the watch is/)), 0, $name;
}

# In each case the line is more than half of session_timeout long.

scenario 'a long line' => sub {
    my %cases = (
        consul     => [ 100, map {"/api$_"} 1 .. 300 ],
        kubernetes => [ 200, map {"ns$_/api"} 1 .. 700 ],
        nacos      => [ 40,  map {"api$_"} 1 .. 140 ],
    );

    my %nginx;

    for my $type (sort keys %cases) {
        my ($rate, @paths) = $cases{$type}->@*;
        my $url = url(nginx(throttled($rate)));

        $nginx{$type} = following($type, "server $url;", @paths);
    }

    $nginx{etcd} = following('etcd',
        'server ' . link_to(etcd()->url)->slow->url . ';',
        map {"/api$_"} 1 .. 70);

    none_logged($nginx{$_}, "$_: no watch is logged") for sort keys %nginx;
};

scenario 'a line of 3,000 on ZooKeeper' => sub {
    needs_type('zookeeper');

    my $link = link_to(zookeeper()->address)->slow;

    none_logged(
        following('zookeeper', 'server ' . $link->address . ';',
            map {"/api$_"} 1 .. 3000),
        'no watch is logged');
};

scenario 'a watch that is stuck when its turn has come' => sub {
    my $server = fake_http(sub ($request, $socket) {
        if ($request->{path} !~ /stuck/) {
            sleep 0.8 if $request->{path} =~ /api/;
            return [ 200, $HOSTS ];
        }

        print {$socket} "HTTP/1.1 200 OK\r\n\r\n";

        for (1 .. 600) {
            print {$socket} ' ' or last;
            sleep 0.1;
        }

        return;
    });

    my $nginx = following('nacos',
        'server ' . $server->url . '; poll_interval 1h;',
        (map {"api$_"} 1 .. 32), 'stuck');

    $nginx->logs(qr/"api".* the watch is (?:suspended|disconnected)/,
        'is logged');
    is_deeply [ grep { !/"api"/ } $nginx->log_lines(qr/the watch is/) ], [],
        'and no other';
};

scenario 'disconnected=drop counts the wait' => sub {
    my $server = nginx(throttled(1000));

    my $nginx = following('nacos',
        'server ' . url($server) . '; poll_interval 1h;',
        (map {"api$_"} 1 .. 400), 'api disconnected=drop');

    all_listed($nginx);
    is $nginx->who('/'), $address, 'it serves';

    $server->reload(throttled(10));

    my $mark = $nginx->log_mark;

    $nginx->reload;
    $nginx->logs(qr/"api".* the watch is disconnected/, 'it is logged', $mark);
    is $nginx->who('/'), 'status 502', 'its members are dropped';
    is_deeply $nginx->members('u400'), [$address], 'its neighbour keeps them';
    is scalar(() = $nginx->log_lines(qr/the watch is/, $mark)), 1,
        'and is not logged';
};

done_testing();
