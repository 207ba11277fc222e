# The eureka type's configuration, and replies that the real server of
# t/extra/eureka.t cannot be made to give.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Eureka qw(instance);
use Test::Registry::Watching qw(fields rejects watch_field watching);

use IO::Compress::Gzip qw(gzip);
use JSON::XS qw(decode_json encode_json);
use POSIX qw(LC_TIME setlocale strftime);

setlocale(LC_TIME, 'C');

# The server's clock stands still, and is decades from nginx's.
my $NOW = 1_000_000_000;
my $DATE = strftime('%a, %d %b %Y %T GMT', gmtime $NOW);

my @at = backends(4)->addresses;

# Its last heartbeat was so many seconds ago, which Eureka dates a lease ahead.
sub heard ($number, $ago, %fields) {
    my $since = 1000 * ($NOW - (delete $fields{age} // 9000));

    return instance(delete $fields{in} // 'api', "m$number",
        $at[$number] // "192.0.2.1:$number",
        leaseInfo => {
            durationInSecs        => 90,
            renewalIntervalInSecs => 30,
            registrationTimestamp => $since,
            serviceUpTimestamp    => $since,
            lastRenewalTimestamp  => 1000 * ($NOW - $ago + 90),
        },
        %fields);
}

sub applications ($instances, $code = '') {
    return { applications => { apps__hashcode => $code,
        application => [ map { +{ instance => [$_] } } @$instances ] } };
}

# The state has "listed", and may have "live" (what lookups find), "delta" with
# "code", and the "status" or "body" of listings.
sub answer ($request, $) {
    my ($state, $path) = (decode_json($request->{mode}), $request->{path});
    my $listed = $state->{listed} // [];

    my $reply = sub ($body) {
        return [ defined $body ? (200, $body) : (404, ''), Date => $DATE ];
    };

    return [ 404, '' ] if $path !~ s{^/eureka/}{};
    return $reply->(applications([])) if $path =~ m{^vips/};

    if (my ($id) = $path =~ m{^apps/API/(.+)}) {
        my ($found) = grep { $_->{instanceId} eq $id }
            ($state->{live} // [])->@*, @$listed;

        return $state->{lookups}
            ? [ $state->{lookups}, '' ]
            : $reply->($found && { instance => $found });
    }

    return [ $state->{status} // 200, $state->{body} // '' ]
        if $state->{status} || defined $state->{body};

    if ($path eq 'apps/delta') {
        return $state->{delta}
            ? $reply->(applications($state->@{qw(delta code)})) : [ 403, '' ];
    }

    return $reply->(applications($listed)) if $path eq 'apps/';
    return $reply->(undef) if $path ne 'apps/API' || !@$listed;
    return $reply->({ application => { name => 'API', instance => $listed } });
}

sub change ($server, %state) {
    return $server->set_mode(encode_json(\%state));
}

sub server (%state) {
    return change(fake_http(\&answer), %state);
}

sub block (@servers) {
    return join('', map { 'server ' . $_->url . '/eureka/;' } @servers)
        . 'poll_interval 100ms;';
}

sub count ($server, $path) {
    return scalar grep { $_->{path} eq "/eureka/$path" } $server->requests;
}

# Waits until the next poll of that path has been dealt with.
sub polled ($server, $path = 'apps/API') {
    my $before = count($server, $path);

    return wait_until 'polls', sub { count($server, $path) > $before + 1 };
}

sub serve ($nginx, $numbers, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return $nginx->answers_are('/api', [ @at[@$numbers] ], $name);
}

scenario 'the configuration' => sub {
    my $server = 'server http://127.0.0.1:1/eureka;';

    rejects($_->[0], eureka => $server . $_->[1], api => $_->[2]) for (
        [ qr/only a watch with "select" takes/, '', '/' ],
        [ qr/invalid application name "a.b"/,   '', 'a/b' ],
        [ qr/"select" needs the path "."/,      '', 'api select=$host' ],
        [ qr/"leader"/,                         '', 'api leader' ],
        [ qr/password belongs in "password_file"/, 'user a:b;', 'api' ],
        [ qr/must be "on" or "off"/, 'prefer_ip_address true;', 'api' ],
        [ qr/"elect" directive does not apply/, 'elect a b address=:1;', 'a' ],
        [ qr/invalid application name/, 'announce /a address=:1;',       'a' ],
        [
            qr/\*\*\*\@h.*belong in "user" and "password_file"/,
            'server http://user:secret@h:8761/eureka/;', 'api',
        ],
    );
};

scenario 'what an instance says' => sub {
    my ($secure) = $at[1] =~ /:(\d+)/;
    my %secure = (securePort => { q{$} => $secure, '@enabled' => 'true' });
    my %off = (port => { q{$} => 1, '@enabled' => 'false' });
    my %amazon = (metadata => { 'availability-zone' => 'east' });

    my $server = server(listed => [
        heard(0, 0, metadata => { weight => '2.5', zone => 'east', rpc => 7 }),
        heard(1, 0, %secure, %off, metadata => { weight => 'heavy' },
            hostName => '127.0.0.9'),
        heard(2, 0, dataCenterInfo => \%amazon,
            metadata => { '@class' => 'java.util.Collections$EmptyMap' }),
        heard(3, 0, status => 'OUT_OF_SERVICE'),
        heard(4, 0, status => 'STARTING', overriddenStatus => 'UP'),
        heard(5, 0, status => 'NEWS'),
        heard(6, 0, %off),
    ]);

    my $nginx = watching(
        eureka => block($server),
        api    => 'Api ephemeral_only',
        near   => 'API prefer=zone=east',
        secure => 'api endpoint=https',
        plain  => 'api endpoint=http',
        rpc    => 'api port_field=metadata.rpc match=zone=east',
    );

    serve($nginx, [ 0 .. 2 ], 'only those that are UP serve');

    $nginx->excluded_are('api', { 'api/m6' => 'no_port' }, 'a port is off');
    $nginx->answers_are('/near', [ @at[ 0, 2 ] ], 'zones, Amazon\'s too');
    $nginx->answers_are('/secure', [ $at[1] ], 'the secure port');
    $nginx->answers_are('/plain', [ @at[ 0, 2 ] ], 'the plain one');
    $nginx->members_are('rpc', [ $at[0] =~ s/\d+$/7/r, $at[2] ],
        'one in the metadata, where there is one');

    watching(eureka => block($server) . 'prefer_ip_address off;',
        api => 'api endpoint=https')
        ->members_are('api', ["127.0.0.9:$secure"], 'the host name');

    is_deeply [ fields($nginx, api => 'weight')->()->@{ @at[ 0, 1 ] } ],
        [ 2.5, 1 ], 'a weight, and one that is none';

    my $meta = fields($nginx, api => 'meta')->();

    is $meta->{ $at[3] }{'eureka.status'}, 'OUT_OF_SERVICE', 'why one is down';
    is_deeply [ sort keys $meta->{ $at[2] }->%* ],
        [qw(eureka.hostName eureka.status zone)], 'no "@class" in the metadata';

    change($server, body =>
            encode_json({ application => { instance => heard(3, 0) } }));
    serve($nginx, [3], 'one instance that is not in an array');
};

scenario 'stream' => sub {
    plan skip_all => 'nginx has no stream module' if !nginx_has('stream');

    my ($port, $tcp) = (free_port(), backends(1, with => ['tcp']));
    my $address = $tcp->address(0, 'tcp');
    my $server = server(listed => [ instance(a => 1, $address) ]);

    nginx(
        main   => 'registry main eureka {' . block($server) . '}',
        stream => 'upstream s { registry_watch main / select=A; }'
            . "server { listen 127.0.0.1:$port; proxy_pass s; }",
    )->answers_are(sub { tcp_who($port) }, [$address],
        'an application by its name, in any case');
};

scenario 'outliers are judged by application, in any case' => sub {
    my $backends = backends(5);
    my @own = $backends->addresses;
    my $server = server(listed =>
            [ map { instance($_ < 2 ? 'a' : 'b', $_, $own[$_]) } keys @own ]);
    my $nginx = watching(eureka => block($server),
        all => '/ select=$arg_s; registry_outliers')->listed('all');
    my $ejected = sub { [ $nginx->error_log =~ /(\S+) is ejected/g ] };

    $backends->fail(@own[ 0 .. 2 ]);

    my $load = $nginx->traffic(
        sub ($n) { $nginx->who('/all?s=' . qw(A B) [ $n % 2 ]) });

    $nginx->logs(qr/$own[2] is ejected/, 'one among healthy peers is ejected');
    $load->wait_for(200)->stop;
    is_deeply $ejected->(), [ $own[2] ], 'an application that fails is not';
};

scenario 'self-preservation' => sub {
    my $server = server(
        listed  => [ heard(0, 0), heard(1, 200), heard(2, 220) ],
        lookups => 401);
    my $nginx = watching(eureka => block($server), api => 'api');

    $nginx->excluded_are('api', { 'api/m2' => 'stale' },
        'dead after two leases and a heartbeat, by the listing alone');
    serve($nginx, [ 0, 1 ], 'the others serve');

    change($server, listed => [ heard(0, 0), heard(1, 200), heard(2, 1) ]);
    serve($nginx, [ 0 .. 2 ], 'it is heard again');
};

scenario 'a listing from the cache' => sub {
    my $server = server(
        listed => [ map { heard($_, 230) } 0 .. 3 ],
        live   => [ heard(0, 1), heard(1, 20), heard(2, 9) ]);
    my $nginx = watching(eureka => block($server), api => 'api');

    $nginx->excluded_are('api', { 'api/m3' => 'stale' }, 'lookups find one');
    polled($server);
    serve($nginx, [ 0 .. 2 ], 'and clear the others');

    is_deeply [ map { count($server, "apps/API/m$_") } 0 .. 3 ], [ (1) x 4 ],
        'each was looked up once';
    is_deeply [ $nginx->log_lines(qr/\Q$at[3]\E joined/) ], [],
        'the dead one never served';
};

scenario 'lookups that are refused prove nothing' => sub {
    my $server =
        server(listed => [ heard(0, 100), heard(1, 230) ], lookups => 401);
    my $nginx = watching(eureka => block($server), api => 'api');

    polled($server);
    serve($nginx, [ 0, 1 ], 'both serve');

    is count($server, 'apps/API/m1'), 1, 'one was tried';
    is $nginx->registry->{last_error}, undef, 'which is no error';
};

scenario 'an outage stops every heartbeat' => sub {
    my @silent = (heard(1, 600), heard(2, 620), heard(3, 5000));
    my $server = server(listed =>
            [ heard(0, 610), @silent, heard(4, 0, status => 'STARTING') ]);
    my $nginx = watching(eureka => block($server), api => 'api',
        all => '/ select=$arg_s', brief => 'api hold=300ms');

    serve($nginx, [ 0 .. 2 ], 'all serve, but one that had died before');

    $nginx->listed('all')->listed('brief');

    change($server, listed => [ heard(0, 0), @silent,
        map { heard($_, 0, in => 'other') } 5 .. 9 ]);

    eventually watch_field($nginx, $_ => 'holding'), JSON::XS::true,
        "$_: the first one back casts doubt" for qw(api all);

    serve($nginx, [ 0 .. 2 ], 'and is not left alone');

    $nginx->answers_are('/all?s=api', [ @at[ 0 .. 2 ] ], 'nor under select');
    $nginx->answers_are('/brief', [ $at[0] ], 'until the hold is over');
};

scenario 'a server restarts unseen' => sub {
    my $server = server(listed => [ map { heard($_, 9) } 0 .. 3 ]);
    my $nginx = watching(eureka => block($server), api => 'api');
    my $holding = watch_field($nginx, api => 'holding');
    my @back = map { heard($_, 1, age => 5) } 0 .. 3;

    serve($nginx, [ 0 .. 3 ], 'all serve');

    change($server, listed => []);
    eventually $holding, JSON::XS::true, 'its 404 is doubted';

    for my $last (0 .. 2) {
        polled(change($server, listed => [ @back[ 0 .. $last ] ]));
        serve($nginx, [ 0 .. 3 ], "all serve while 0 to $last are back");
    }

    change($server, listed => \@back);
    eventually $holding, JSON::XS::false, 'all are back';

    change($server, listed => [ $back[0] ]);
    serve($nginx, [0], 'the same loss is believed of a server that lasts');
};

scenario 'the same, with most of the registry back at once' => sub {
    my @others = map { [ $_, 1, in => 'other' ] } 5 .. 9;
    my $server = server(listed => [ map { heard(@$_) } [ 0, 9 ], @others ]);
    my $nginx = watching(eureka => block($server), api => '/ select=api');

    serve($nginx, [0], 'it serves');

    change($server, listed => [ map { heard(@$_, age => 5) } @others ]);
    eventually watch_field($nginx, api => 'holding'), JSON::XS::true,
        'an application that is not back yet is held';

    serve($nginx, [0], 'and serves');
};

scenario 'the same, with only a newcomer listed' => sub {
    my $server = server(listed => [ heard(0, 9) ]);
    my $nginx = watching(eureka => block($server), api => '/ select=$arg_s');

    $nginx->answers_are('/api?s=api', [ $at[0] ], 'it serves');

    change($server, listed => [ heard(1, 0) ]);
    $nginx->answers_are('/api?s=api', [ $at[1] ], 'a successor is believed');

    change($server, listed => [ heard(2, 0, in => 'eureka') ]);
    $nginx->answers_are('/api?s=eureka', [ $at[2] ], 'the server lists itself');
    $nginx->answers_are('/api?s=api', [ $at[1] ], 'which empties nobody else');
};

scenario 'errors are no listings' => sub {
    my $server = server(listed => [ heard(0, 0) ]);
    my $nginx = watching(eureka => block($server) . 'session_timeout 2s;',
        api => 'api hold=0');
    my $half = '{"application":{"instance":[' . encode_json(heard(1, 0));

    my $errors = sub {
        return join ' ', map { $_->{last_error} // () } $nginx->registry,
            $nginx->upstream('api')->{watches}->@*;
    };

    for (
        [ qr/no listing/,                body   => $half ],
        [ qr/HTTP 500/,                  status => 500 ],
        [ qr/no listing/,                body   => '<application/>' ],
        [ qr/403.*refuses listings/,     status => 403 ],
        [ qr/no listing/,                body   => '{"message":"hello"}' ],
        [ qr/401.*wants "user" and "pa/, status => 401 ],
        )
    {
        my ($error, @state) = @$_;

        serve($nginx, [0], 'it serves');
        change($server, @state);
        eventually $errors, $error, "$state[0]: $error";
    }

    serve($nginx, [0], 'it still serves');

    watching(eureka => block($server, server(listed => [ heard(2, 0) ])),
        api => 'api')->answers_are('/api', [ $at[2] ], 'another server');
};

scenario 'deltas' => sub {
    my @rest = map { heard($_, 0, in => 'other') } 10 .. 109;
    my @whole = (heard(0, 0, lastUpdatedTimestamp => '5'), @rest);
    my $server = server(listed => \@whole, delta => [], code => 'UP_101_');
    my $nginx = watching(eureka => block($server), api => '/ select=api');

    serve($nginx, [0], 'a listing');

    change($server, listed => \@whole, code => 'DOWN_1_UP_102_', delta => [
        heard(0, 0, actionType => 'DELETED', lastUpdatedTimestamp => '4'),
        heard(1, 0), heard(2, 0), heard(3, 0, status => 'DOWN'),
        heard(10, 0, in => 'other', actionType => 'DELETED'),
    ]);
    serve($nginx, [ 0 .. 2 ], 'a delta, but for what is older than that');

    change($server, listed => [ heard(1, 0), @rest ], delta => [],
        code => 'UP_101_');
    serve($nginx, [1], 'a hash that differs brings a listing');

    my $listings = count($server, 'apps/');

    polled($server, 'apps/delta');
    is count($server, 'apps/'), $listings, 'then deltas go on';

    change($server, listed => [ heard(2, 0), @rest ], delta => [],
        code => 'UP_101_');
    serve($nginx, [2], 'a swap is found by the next listing');

    change($server, listed => [ heard(3, 0), @rest ]);
    serve($nginx, [3], 'a server with no deltas');
};

scenario 'a registry too large to be kept whole' => sub {
    my $one = encode_json(heard(0, 0, in => 'APP', instanceId => 'ID',
        homePageUrl => 'x' x 40_000, ipAddr => '192.0.2.1'));
    my @instances = map { $one =~ s/APP/A$_/r =~ s/ID/i$_/r } 1 .. 2000;
    my $huge = heard(2, 0, metadata => { instance => { a => 'x' x 4e6 } });

    my $text = '{"applications":{"application":[{"instance":['
        . join(',', @instances, map { encode_json($_) } heard(1, 0), $huge)
        . ']}]}}';

    gzip(\$text, \my $packed) or die "gzip failed\n";

    my $server = fake_http(sub ($request, $) {
        return [ 200, applications([]) ] if $request->{path} =~ /vips/;
        return [ 406, '' ] if $request->{headers}{'accept-encoding'} ne 'gzip';
        return [ 200, $packed, 'Content-Encoding' => 'gzip' ];
    });

    my $nginx = watching(eureka => 'server ' . $server->url
            . '; poll_interval 1h; session_timeout 1m;', api => '/ select=api');

    serve($nginx, [1], 'the instance after 80 MB');
    $nginx->excluded_are('api', { '/api/m2' => 'too_large' }, 'a huge one');
};

scenario 'TLS' => sub {
    plan skip_all => 'this nginx has no TLS' if !nginx_has('http_ssl');

    # Compressed, the listing still fills many records of a kept connection.
    my @rest = map {
        heard($_, 0, in => 'other', homePageUrl => join '', map {rand} 1 .. 200)
    } 10 .. 99;

    my $server = server(listed => [ heard(0, 0), @rest ]);
    my ($ca, $port, $plain) = (ca(), free_port(), $server->url);
    my $pair = $ca->issue;

    nginx(http => <<~"END");
        server {
            listen 127.0.0.1:$port ssl;
            ssl_certificate $pair->{certificate};
            ssl_certificate_key $pair->{key};
            gzip on;
            gzip_types *;
            location / {
                proxy_pass $plain;
                proxy_max_temp_file_size 0;
            }
        }
        END

    my $trusting = sub ($authority) {
        return watching(eureka => "server https://127.0.0.1:$port/eureka;"
                . 'ssl_trusted_certificate ' . $authority->file . ';',
            api => '/ select=api');
    };

    my ($nginx, $stranger) = map { $trusting->($_) } $ca, ca();

    serve($nginx, [0], 'a listing');

    change($server, listed => [ @rest, heard(1, 0) ]);
    serve($nginx, [1], 'and the next');

    eventually sub { $stranger->registry->{last_error} // '' },
        qr/certificate/, 'a server that is not trusted is not asked';
};

done_testing();
