# registry_status: looking up an address, and what its absence means.

use v5.36;

use lib 't/lib';
use Test::Registry;

use URI::Escape qw(uri_escape);

my $etcd = etcd();

sub found ($nginx, $address) {
    my $api = $nginx->upstream('api', '?address=' . uri_escape($address));

    return join ' ', sort map { ($_->{key} // 'static') =~ s{.*/}{}r }
        map { $api->{$_}->@* } qw(members excluded static);
}

sub knowledge ($nginx) {
    my $api = $nginx->upstream('api', '?address=127.0.0.9');

    return [ $api->{complete} ? 1 : 0, $api->{watches}[0]{incomplete},
        $api->@{qw(health reasons)} ];
}

scenario 'what an address finds' => sub {
    my $dns = dns();

    $dns->put('app.test', ['127.0.0.20']);
    $etcd->put_many(
        '/api/short' => '127.0.0.11:80',
        '/api/other' => '127.0.0.11:8080',
        '/api/long'  => '127.0.0.110:80',
        '/api/zero'  => '127.0.0.12:0',
        '/api/bare'  => '127.0.0.13',
        '/api/six'   => '[::1]:80',
        '/api/name'  => 'app.test:80',
        '/api/junk'  => 'swordfish',
    );

    my $nginx = nginx(
        main => sprintf('registry main etcd { server %s; resolver %s; }',
            $etcd->url, $dns->address),
        http => <<~'END',
            upstream api { registry_watch main /api; server 127.0.0.11:81; }
            upstream too { registry_watch main /api; }
            END
        server => 'location /metrics { registry_status prometheus; }',
    );

    eventually sub { $nginx->upstream('api')->{serving} }, 6, 'listed';

    my %cases = (
        '127.0.0.11:80'              => 'short',
        '127.0.0.11'                 => 'other short static',
        '127.0.0.11:81'              => 'static',
        '127.0.0.11:8'               => '',
        '127.0.0.11:0'               => '',
        '127.0.0.12:0'               => 'zero',
        '127.0.0.1'                  => '',
        " 127.0.0.110:80\r\n"        => 'long',
        '::ffff:127.0.0.110'         => 'long',
        'http://127.0.0.11:8080/a?b' => 'other',
        '127.0.0.12'                 => 'zero',
        '127.0.0.12:80'              => 'zero',
        '127.0.0.13:80'              => 'bare',
        '[0:0::1]:80'                => 'six',
        '::1'                        => 'six',
        'APP.test.:80'               => 'name',
        '127.0.0.20:80'              => 'name',
        'pp.test'                    => '',
        'swordfish'                  => '',
    );

    is found($nginx, $_), $cases{$_}, s/\s+//gr for sort keys %cases;

    my $too = $nginx->upstream('too', '?address=127.0.0.110');

    is_deeply [ scalar $too->{members}->@*, $too->@{qw(serving unreadable)} ],
        [ 1, 5, 1 ], 'in every upstream, whose counts stay whole';

    is_deeply [ $nginx->get('/metrics?traffic=1&upstream=api&address=::1')
            ->{body} =~ /address="(.*?)"/g ], [ ('[::1]:80') x 2 ], 'metrics';

    for my $bad ('', ':80', 'a:b', 'a:65536', '[::1', 'a b', '<b>', 'a' x 256) {
        my $reply = $nginx->get('/_status?address=' . uri_escape($bad));

        like "$reply->{status} $reply->{body}", qr/^400 .*HOST:PORT/,
            sprintf '"%.10s" is refused', $bad;
    }
};

scenario 'one of the addresses of a name' => sub {
    my $dns = dns()->put('two.test', [qw(127.0.7.1 127.0.7.2)]);

    $etcd->put('/two/a', 'two.test:80');

    my $nginx = nginx(
        main => sprintf('registry main etcd { server %s; resolver %s; }',
            $etcd->url, $dns->address),
        http => <<~'END',
            upstream api { registry_watch main /two; server 127.0.7.1 down; }
            upstream few { registry_watch main /two allow=127.0.7.2; }
            END
    );

    my $asked = sub ($name, $host) {
        my $u = $nginx->upstream($name, "?address=$host");

        return [ $u->@{qw(serving unsure_names)},
            map { $_->{why} // 'serves' } $u->{members}->@* ];
    };

    eventually sub { $asked->(api => 'two.test') }, [ 1, undef, 'serves' ],
        'the name serves';
    is_deeply $asked->(api => '127.0.7.2'), [ 1, undef, 'serves' ], 'by one';
    is_deeply $asked->(api => '127.0.7.1'), [ 1, undef, 'down' ],
        'and not by the other';
    eventually sub { $asked->(few => '127.0.7.1') }, [ 1, 1 ],
        'one that is not allowed is not known, and status says that';
};

scenario 'the registry is away' => sub {
    $etcd->put('/away/a', '127.0.0.2:80');

    my $link = link_to($etcd->url);

    $link->cut;

    my $nginx = nginx(
        main => 'registry main etcd { session_timeout 2s; server '
            . $link->url . '; }',
        http => 'upstream api { registry_watch main /away; }',
    );

    is_deeply knowledge($nginx),
        [ 0, 'no_listing', 'down', [qw(no_listing not_connected no_members)] ],
        'from the start';

    $link->restore;
    eventually sub { knowledge($nginx) }, [ 1, undef, 'ok', [] ], 'no longer';

    $link->cut;
    eventually sub { knowledge($nginx) },
        [ 0, 'out_of_date', 'degraded', ['not_connected'] ], 'again';
};

scenario 'the zone is full' => sub {
    my $file = write_file(temp_dir() . '/members',
        map {"127.0.0.2:$_\n"} 1 .. 20_000);

    my $nginx = nginx(
        main => 'registry main file { zone_size 1m; }',
        http => "upstream api { registry_watch main $file; }",
    );

    eventually sub { knowledge($nginx) },
        [ 0, 'zone_full', 'degraded', ['zone_full'] ], 'so nginx cannot know';
};

done_testing();
