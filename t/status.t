# registry_status: the directive, the methods, and what the JSON says.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_protocol);

use JSON::XS qw(decode_json);

my ($TRUE, $FALSE) = (JSON::XS::true, JSON::XS::false);

sub watching ($etcd, $upstreams, %parts) {
    return nginx(
        main   => 'registry main etcd { server ' . $etcd->url . '; }',
        http   => $upstreams,
        server => 'location = /ready { registry_status ready; }',
        %parts,
    );
}

sub column ($entries, $field) {
    return [ map { $_->{$field} } @$entries ];
}

my $etcd = etcd();

scenario 'the fields' => sub {
    $etcd->put('/fields/a', '127.0.0.2:8080', $etcd->grant(600));
    $etcd->put_many('/fields/b' => '127.0.0.3:0', '/fields/c' => 'swordfish');

    my $nginx = watching($etcd,
        'upstream api { registry_watch main /fields; }');

    $nginx->members_are('api', ['127.0.0.2:8080'], 'listed');

    my $status = $nginx->status;
    my $registry = $status->{registries}{main};
    my $zone = delete $registry->{zone};

    like delete $_->{last_contact_ms}, qr/^\d+$/, 'contact has an age'
        for $registry, $status->{upstreams}{api}{watches}[0];

    is_deeply [ $zone->@{qw(size full)} ], [ 32 * 1024 * 1024, $FALSE ],
        'the zone';
    ok 0 < $zone->{used} && $zone->{used} < $zone->{size}, 'is partly used';

    delete $registry->{changes};

    is_deeply $status, {
        registries => { main => {
            type => 'etcd', state => 'connected', server => $etcd->url,
            protocol => etcd_protocol(), reconnects => 0, last_error => undef,
        } },
        upstreams => { api => {
            ready => $TRUE, health => 'ok', reasons => [], serving => 1,
            complete => $TRUE, unreadable => 1, static => [],
            watches => [ {
                registry => 'main', path => '/fields', state => 'connected',
                holding => $FALSE, from_snapshot => $FALSE,
                last_error => undef, unwritten => 0,
                revision => $etcd->revision,
            } ],
            rules   => [], rules_watch => undef,
            members => [ {
                registry => 'main', key => '/fields/a',
                address => '127.0.0.2:8080', weight => 1, state => 'up',
                ephemeral => $TRUE, serving => $TRUE, why => undef,
                ejection => undef, meta => {},
            } ],
            excluded => [
                {   registry => 'main', key => '/fields/b',
                    address => '127.0.0.3:0', reason => 'port_zero' },
                {   registry => 'main', key => '/fields/c',
                    address => undef, reason => 'no_address' },
            ],
        } },
        stream_upstreams => {},
    }, 'the rest';

    unlike $nginx->get('/_status')->{body}, qr/swordfish/, 'no raw value';

    my $revision = $etcd->del('/fields/a');

    eventually sub { $nginx->upstream('api')->{watches}[0]{revision} },
        $revision, 'the revision follows';
    is_deeply $nginx->members('api'), [], 'and its change is applied';

    eventually sub { $nginx->registry->{changes}[0]{text} },
        qr/127\.0\.0\.2:8080/, 'the latest change comes first';

    my $change = $nginx->registry->{changes}[0];

    is $change->{upstream}, 'api', 'it names its upstream';
    cmp_ok $change->{time_ms} / 1000, '>=', $^T, 'and has a time';
};

scenario 'methods and headers' => sub {
    my $nginx = watching($etcd, 'upstream api { registry_watch main /none; }',
        server => <<~'END');
        location /json       { registry_status json; }
        location /prometheus { registry_status prometheus; }
        location /html       { registry_status html; }
        location /ready      { registry_status ready; }
        location /if         { registry_status ready; if ($arg_x) { } }
        END

    my %types = (
        json       => 'application/json',
        prometheus => 'text/plain; version=0.0.4; charset=utf-8',
        html       => 'text/html; charset=utf-8',
        ready      => 'text/plain',
    );

    eventually sub { $nginx->who('/ready') }, 'ready', 'ready';

    for my $format (sort keys %types) {
        my $client = $nginx->start_request("/$format", method => 'HEAD');
        my $head = $client->finish;
        my $get = $client->get("/$format", body => 'ignored');
        my $post = $client->get("/$format", method => 'POST');

        is_deeply [
            $_->{status}, $_->{headers}->@{qw(content-type cache-control)}
        ], [ 200, $types{$format}, 'no-store' ], "$format: the headers"
            for $head, $get;

        is $get->{headers}{'content-length'}, length $get->{body},
            "$format: a short reply has a length";
        is_deeply [ $post->{status}, $post->{headers}{allow} ],
            [ 405, 'GET, HEAD' ], "$format: POST";
        is $nginx->who("/$format?upstream=$_"), 'status 404',
            "$format: no upstream \"$_\"" for 'ap', 'apis', 'api%00', '';
    }

    is $nginx->who('/if?x=1'), 'ready', 'inside "if"';
};

scenario 'one upstream is asked for' => sub {
    $etcd->put_many('/one/a' => '127.0.0.2:1', '/two/a' => '127.0.0.3:1');

    my $nginx = watching($etcd, <<~'END',
        upstream one  { registry_watch main /one; }
        upstream two  { registry_watch main /two; }
        upstream late { registry_watch away /late; }
        END
        main => sprintf(<<~'END', $etcd->url, free_port()));
        registry main etcd { server %s; }
        registry away etcd { server http://127.0.0.1:%d; }
        END

    $nginx->members_are('one', ['127.0.0.2:1'], 'one is listed');
    $nginx->members_are('two', ['127.0.0.3:1'], 'two is listed');

    my $body = $nginx->get('/_status?upstream=%4Fne')->{body};
    my $status = decode_json($body);

    is_deeply [ keys $status->{upstreams}->%* ], ['one'], 'that upstream';
    is_deeply [ keys $status->{registries}->%* ], ['main'], 'its registry';
    unlike $body, qr/two/, 'and nothing of the others';

    is $nginx->who('/ready?upstream=one'), 'ready', 'it is ready';
    is_deeply [ $nginx->get('/ready')->@{qw(status body)} ],
        [ 503, "not ready\n" ], 'though not all are';

    eventually sub { $nginx->registry('away')->{last_error} }, qr/\w/,
        'the error is shown';
    is $_->{last_contact_ms}, undef, 'no contact has no age'
        for $nginx->registry('away'), $nginx->upstream('late')->{watches}[0];
};

scenario 'http and stream share a name' => sub {
    $etcd->put_many('/http/a' => '127.0.0.2:1', '/tcp/a' => '127.0.0.3:1');

    my $nginx = watching($etcd, 'upstream api { registry_watch main /http; }',
        stream => <<~'END');
        upstream api { registry_watch main /tcp; }
        upstream db  { registry_watch main /tcp; }
        END

    $nginx->members_are('api', ['127.0.0.2:1'], 'in http');
    $nginx->members_are("stream:$_", ['127.0.0.3:1'], 'in stream')
        for qw(api db);

    for my $case ([ api => 'api', 'api' ], [ db => '', 'db' ]) {
        my ($name, @expected) = @$case;
        my $body = $nginx->get("/_status?upstream=$name")->{body};

        is_deeply [ map { join ' ', keys %$_ }
                decode_json($body)->@{qw(upstreams stream_upstreams)} ],
            \@expected, "asking for $name";
    }
};

scenario 'weights and states are the effective ones' => sub {
    $etcd->put_many(
        '/w/a' => '127.0.0.2:1',
        '/w/b' => '{"address": "127.0.0.2:2", "weight": 0.05}',
        '/w/c' => '{"address": "127.0.0.2:3", "weight": 2.5}',
        '/w/d' => '{"address": "127.0.0.2:4", "weight": 10, "down": true}',
    );

    my $nginx = watching($etcd,
        'upstream api { registry_watch main /w weight=7 backup; }');

    eventually sub { column($nginx->upstream('api')->{members}, 'weight') },
        [ 7, 0.05, 2.5, 10 ], 'weights';
    is_deeply column($nginx->upstream('api')->{members}, 'state'),
        [qw(backup backup backup down)], 'states';
};

scenario 'a name has its addresses' => sub {
    my $dns = dns();

    $dns->put('a.test', [ '127.0.0.2', '::1' ]);
    $etcd->put('/named/a', 'a.test:81');

    my $nginx = watching($etcd, 'upstream api { registry_watch main /named; }',
        main => sprintf('registry main etcd { server %s; resolver %s; }',
            $etcd->url, $dns->address));

    $nginx->members_are('api', ['a.test:81'], 'the name');
    eventually
        sub { [ sort $nginx->upstream('api')->{members}[0]{resolved}->@* ] },
        [ '127.0.0.2:81', '[::1]:81' ], 'what it resolves to';
};

scenario 'keys are sorted, safe and without credentials' => sub {
    my @keys =
        ('b', 'ab', "q\"\\\n\xff", 'a', 'x://u:hunter2@h/?token=hunter2');

    $etcd->put("/keys/$keys[$_]", "127.0.0.2:100$_") for keys @keys;

    my $nginx = watching($etcd, <<~'END');
        upstream api  { registry_watch main /keys; }
        upstream path { registry_watch main /p?password=hunter2; }
        END

    eventually sub { column($nginx->upstream('api')->{members}, 'key') },
        [ map {"/keys/$_"} 'a', 'ab', 'b', 'q"\\\x0A\xFF',
            'x://***@h/?token=***' ], 'the keys';
    unlike $nginx->get('/_status')->{body}, qr/hunter2/, 'no secret anywhere';
};

scenario 'two watches list one address' => sub {
    $etcd->put('/old/a', '127.0.0.2:1');
    $etcd->put('/new/a', '127.0.0.2:1');
    $etcd->put('/new/b', '127.0.0.2:2');

    my $nginx = watching($etcd,
        'upstream api { registry_watch main /old; registry_watch main /new; }');

    $nginx->excluded_are('api', { '/old/a' => 'superseded' }, 'the older');
    $nginx->members_are('api', [qw(127.0.0.2:1 127.0.0.2:2)], 'one peer each');

    $etcd->put('/old/b', '127.0.0.2:2');
    $etcd->del('/new/a');

    $nginx->excluded_are('api', { '/new/b' => 'superseded' }, 'either way');
};

scenario 'the watcher is frozen' => sub {
    $etcd->put('/frozen/a', '127.0.0.2:1');

    my $nginx = watching($etcd, <<~'END',
        upstream keep { registry_watch main /frozen; }
        upstream drop { registry_watch main /frozen disconnected=drop; }
        END
        main => 'registry main etcd { session_timeout 2s; server '
            . $etcd->url . '; }');

    $nginx->members_are($_, ['127.0.0.2:1'], "$_: listed") for qw(keep drop);

    my $watcher = $nginx->watcher;

    kill STOP => $watcher;

    eventually sub { $nginx->registry->{state} }, 'disconnected', 'it shows';
    cmp_ok $nginx->registry->{last_contact_ms}, '>=', 2000, 'with the age';

    $nginx->excluded_are('drop', { '/frozen/a' => 'stale' }, 'dropped');
    is_deeply $nginx->members('drop'), [], 'and no member';
    is_deeply $nginx->members('keep'), ['127.0.0.2:1'], 'kept';

    kill CONT => $watcher;

    $nginx->members_are('drop', ['127.0.0.2:1'], 'back');
};

scenario 'no registry at all' => sub {
    my $nginx = nginx(server => 'location /ready { registry_status ready; }');

    is_deeply $nginx->status,
        { registries => {}, upstreams => {}, stream_upstreams => {} }, 'JSON';
    is $nginx->who('/ready'), 'ready', 'nothing to wait for';
};

run_tests();

__DATA__

=== an unknown format
--- config
location / { registry_status xml; }
--- must_die
--- error_log
invalid status format "xml"

=== the directive twice
--- config
location / { registry_status; registry_status ready; }
--- must_die
--- error_log
"registry_status" directive is duplicate
