# The nacos type's configuration, and HTTP replies that the servers of t/extra/
# do not give on cue.  The scripts follow Nacos's source.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Watching qw(fields rejects watch_field watching);

use JSON::XS ();
use URI;

my @at = backends(3)->addresses;
my $password = write_file(temp_dir() . '/password', 'right');
my $login = "user nginx; password_file $password;";

sub instance ($address, $healthy = 1) {
    my ($ip, $port) = split /:/, $address;

    return {
        ip          => $ip,
        port        => 0 + $port,
        weight      => 1,
        healthy     => \$healthy,
        enabled     => \1,
        ephemeral   => \1,
        clusterName => 'DEFAULT',
    };
}

sub v1 (@numbers) {
    return [ 200, { hosts => [ map { instance($at[$_]) } @numbers ] } ];
}

sub v3 (@numbers) {
    my @data = map { instance($at[$_]) } @numbers;

    return [ 200, { code => 0, message => 'success', data => \@data } ];
}

# The script gets the request, with its path and its query apart.
sub scripted ($script, $directives = '', %watches) {
    my $server = fake_http(sub ($request, $socket) {
        my $uri = URI->new($request->{path});

        return $script->(
            { %$request, path => $uri->path, $uri->query_form });
    });

    my $block = 'server ' . $server->url
        . "; protocol json; poll_interval 50ms; $directives";

    return $server,
        watching(nacos => $block, %watches ? %watches : (api => 'cart'));
}

sub logins ($server) {
    return scalar grep { $_->{path} =~ /login/ } $server->requests;
}

scenario 'mistakes in the configuration' => sub {
    my $server = 'server http://127.0.0.1:1;';

    rejects qr/invalid service "\Q$_\E"/, nacos => $server, api => $_
        for '@@cart', 'blue@@', 'a@@b@@c';
    rejects qr/leader/, nacos => $server, api => 'cart leader';
    rejects qr/invalid group "\Q$_\E"/, nacos => $server,
        api => "$_ select=\$host" for 'blue@@cart', 'a/b';
    rejects qr/invalid service "a\@\@"/,
        nacos => "$server announce a\@\@ address=:80;", api => 'cart';
    rejects qr/"announce" needs gRPC/,
        nacos => "$server announce a address=:80; protocol json;", api => 'a';
    rejects qr/datacenter/, nacos => "$server datacenter a;", api => 'cart';
    rejects qr/"token_file"/,
        nacos => "$server $login token_file $password;", api => 'cart';
};

scenario 'a server with v3 alone' => sub {
    my (undef, $nginx) = scripted(sub ($request) {
        return [ 200, { accessToken => 't', tokenTtl => 18_000 } ]
            if $request->{path} eq '/nacos/v3/auth/user/login'
            && $request->{body} eq 'username=nginx&password=right';

        return [ 404, '' ]
            if $request->{path} ne '/nacos/v3/client/ns/instance/list';
        return [ 403, '' ] if $request->{headers}{authorization} ne 'Bearer t';

        my $name = join '/', $request->@{qw(namespaceId groupName serviceName)};

        return $name eq 'staging/blue/cart' ? v3(0, 1) : v3();
    }, "$login namespace staging;", api => 'blue@@cart');

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'its members answer');
};

scenario 'a server with both, until it loses v1' => sub {
    my ($server, $nginx) = scripted(sub ($request) {
        return v3(2) if $request->{path} =~ /v3/;
        return $request->{mode} ? [ 410, 'gone' ] : v1(0, 1);
    });

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'v1 has all the clusters');
    $server->set_mode('upgraded');
    $nginx->answers_are('/api', [ $at[2] ], 'v3 takes over');
    is_deeply [ $nginx->log_lines(qr/HTTP 410/) ], [], 'with no failure';
};

scenario 'v3 lists every cluster' => sub {
    my (undef, $nginx) = scripted(sub ($request) {
        return [ 410, 'gone' ] if $request->{path} !~ /v3/;

        my @named = split /,/, $request->{clusterName} || 'DEFAULT';

        return @named ? v3(0) : v3(0, 1);
    });

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'and not DEFAULT alone');
};

scenario 'v1 comes back' => sub {
    my ($server, $nginx) = scripted(sub ($request) {
        return v3(2) if $request->{path} =~ /v3/;
        return [ 500, '' ] if $request->{mode} eq 'broken';
        return $request->{mode} ? v1(0) : [ 410, 'gone' ];
    }, 'session_timeout 4s;', api => 'cart', other => 'shop');

    my $trials = sub {
        scalar grep { $_->{path} =~ /v1.*(cart|shop)/ } $server->requests;
    };

    $nginx->answers_are('/api', [ $at[2] ], 'v3 stands in');

    $server->set_mode('broken');

    my $before = $trials->();

    wait_until 'v1 has been tried again', sub { $trials->() > $before };
    stays $trials, $before + 1, 'v1 is not tried at each poll';

    $server->set_mode('restored');
    $nginx->answers_are("/$_", [ $at[0] ], "$_ is on v1") for qw(api other);

    is_deeply [ $nginx->log_lines(qr/HTTP (410|500)/) ], [], 'nothing failed';
    is scalar $nginx->log_lines(qr/has no v1 listing/), 1, 'one warning';
    is scalar $nginx->log_lines(qr/v1 listing is back/), 1, 'one notice';
};

scenario 'the context path is "/"' => sub {
    for my $case ([ v1 => '' ], [ v1 => $login ], [ v3 => $login ]) {
        my ($version, $directives) = @$case;

        my (undef, $nginx) = scripted(sub ($request) {
            return [ 404, '' ] if $request->{path} !~ m{^/$version/};
            return [ 200, { accessToken => 't' } ]
                if $request->{path} =~ /login/;
            return $version eq 'v1' ? v1(0) : v3(0);
        }, $directives);

        $nginx->answers_are('/api', [ $at[0] ], "$version is found");
        is_deeply [ $nginx->log_lines(qr/HTTP 404/) ], [], 'with no failure';
    }
};

scenario 'the root is not Nacos' => sub {
    my $gateway = fake_http(sub ($request, $socket) {
        $request->{path} =~ m{^/nacos/} ? [ 404, '' ] : [ 200, '<html>' ];
    });
    my $server = fake_http(sub ($request, $socket) { v1(0) });
    my $urls = join ' ', $gateway->url, $server->url;

    watching(nacos => "server $urls; protocol json;", api => 'cart')
        ->answers_are('/api', [ $at[0] ], 'the next server is asked');
};

scenario 'credentials that are wrong or missing' => sub {
    my $script = sub ($request) {
        return [ 500, 'not right', 'Content-Type' => 'text/plain' ]
            if $request->{path} =~ /login/;
        return [ 403, '' ];
    };

    my (undef, $wrong) = scripted($script, $login);
    my (undef, $missing) = scripted($script);

    eventually sub { $wrong->registry->{last_error} },
        qr/HTTP 500; the user or the password may be wrong$/, 'a wrong one';
    eventually sub { $missing->registry->{last_error} },
        qr/HTTP 403.*; the server wants a "user" or a token$/, 'none';
};

scenario 'huge instances' => sub {
    my $huge = 'x' x (20 << 20);

    my $listing = JSON::XS::encode_json({ hosts => [
        +{ instance($at[1])->%*, metadata => { note => $huge } },
        +{ instance($at[2])->%*, ip => $huge },
        instance($at[0]),
    ] });

    my $server = fake_http(sub ($request, $socket) {
        $request->{path} =~ /cart/ ? [ 200, $listing ] : v1();
    });
    my $nginx = watching(
        nacos => 'server ' . $server->url . '; protocol json;'
            . ' poll_interval 1m;',
        api   => 'cart');

    $nginx->answers_are('/api', [ $at[0] ], 'their neighbour answers');
    is_deeply [ values $nginx->excluded('api')->%* ], [ ('too_large') x 2 ],
        'each is one entry';
};

scenario 'the protect threshold' => sub {
    my ($server, $nginx) = scripted(sub ($request) {
        my $mode = $request->{mode};

        return [ 200, {
            hosts => [ instance($at[0]), instance($at[1], $mode ? 1 : 0) ],
            reachProtectionThreshold => $mode eq 'reached' ? \1 : \0,
        } ];
    });

    my $states = fields($nginx, api => 'state');

    eventually $states, { $at[0] => 'up', $at[1] => 'down' }, 'one is down';

    $server->set_mode('reached');
    eventually $states, { $at[0] => 'up', $at[1] => 'backup' },
        'its claim to health is doubted';
    $nginx->answers_are('/api', [ $at[0] ], 'so it gets no requests');
    $nginx->logs(qr/"cart" has reached its protect threshold/, 'a warning');

    $server->set_mode('recovered');
    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'until it is true');
};

scenario 'the protect threshold of 1.x, which has no flag' => sub {
    my %health = (
        ''        => [qw(true false true)],
        reached   => [qw(true false false)],
        recovered => [qw(true true true)],
    );

    my ($server, $nginx) = scripted(sub ($request) {
        my $mode = $request->{mode};

        if ($request->{path} =~ /statuses/) {
            my @ips = map {"$at[$_]_$health{$mode}[$_]"} 0 .. 2;

            return [ 404, '' ] if $request->{key} ne 'staging##blue@@cart';

            # The last is disabled, and so in no listing.
            return [ 200, { ips => [ @ips, '127.0.0.1:1_false' ] } ];
        }

        return $mode ? v1(0 .. 2) : [ 200, { hosts =>
            [ instance($at[0]), instance($at[1], 0), instance($at[2]) ] } ];
    }, 'namespace staging;', api => 'blue@@cart');

    my $states = sub { [ fields($nginx, api => 'state')->()->@{@at} ] };
    my $warnings = sub { scalar $nginx->log_lines(qr/reached its protect/) };

    eventually $states, [qw(up down up)], 'one is down';

    $server->set_mode('recovered');
    eventually $states, [qw(up up up)], 'it recovers';
    is $warnings->(), 0, 'which is no threshold';

    $server->set_mode('');
    eventually $states, [qw(up down up)], 'it is down again';

    $server->set_mode('reached');
    eventually $states, [qw(up backup backup)], 'the true health is asked for';
    $nginx->answers_are('/api', [ $at[0] ], 'the healthy one gets all');

    $server->set_mode('recovered');
    eventually $states, [qw(up up up)], 'until they recover';
    is $warnings->(), 1, 'one warning';
};

scenario 'a server with neither the flag nor statuses' => sub {
    my ($server, $nginx) = scripted(sub ($request) {
        my $instance = instance($at[0], $request->{mode} ? 1 : 0);

        return [ 404, '' ] if $request->{path} =~ /statuses/;
        return [ 200, { hosts => [$instance] } ];
    });

    my $states = fields($nginx, api => 'state');

    eventually $states, { $at[0] => 'down' }, 'an instance is down';

    $server->set_mode('healthy');
    eventually $states, { $at[0] => 'up' }, 'it is taken at its word';
};

scenario 'a token that ends early, and a right that is missing' => sub {
    my ($server, $nginx) = scripted(sub ($request) {
        my $token = "token-$request->{mode}";

        return [ 200, { accessToken => $token } ]
            if $request->{path} =~ /login/;

        return [ 403, { message => 'authorization failed!' } ]
            if $request->{headers}{authorization} ne "Bearer $token"
            || $request->{serviceName} ne 'DEFAULT_GROUP@@cart';

        return $request->{mode} ? v1(1) : v1(0);
    }, $login, api => 'cart', other => 'secret');

    $nginx->answers_are('/api', [ $at[0] ], 'one service may be read');
    eventually watch_field($nginx, other => 'last_error'),
        qr/HTTP 403.*authorization failed/, 'the other may not';
    stays sub { logins($server) }, 2, 'which costs one more login';

    $server->set_mode('new-key');
    $nginx->answers_are('/api', [ $at[1] ], 'a refused token is replaced');
};

scenario 'replies that are no listing' => sub {
    my %replies = (
        starting => [ 503, 'server is STARTING now' ],
        page     => [ 200, '<html></html>' ],
        cut      => [ 200, '{"hosts":[' ],
        other    => [ 200, { name => 'cart' } ],
        code     => [ 200, { code => 30_000, data => [] } ],
        neither  => [ 404, '' ],
    );

    my ($server, $nginx) = scripted(
        sub ($request) { $replies{ $request->{mode} } // v1(0) },
        'session_timeout 2s;', api => 'cart hold=0');

    my $state = watch_field($nginx, api => 'state');

    for my $mode (sort keys %replies) {
        $server->set_mode('');
        eventually $state, 'connected', 'the watch works';

        $server->set_mode($mode);
        eventually $state, qr/suspended|disconnected/, "$mode is an error";
        is_deeply $nginx->members('api'), [ $at[0] ], 'the member stays';
    }
};

scenario 'the services of a group' => sub {
    my ($server, $nginx) = scripted(sub ($request) {
        my $mode = $request->{mode};

        return [ 200, { count => 10_001, doms => ['cart'] } ]
            if $request->{path} =~ /service/ && $mode eq 'many';
        return [ 200, { count => 3, doms => [qw(cart cart/old shop)] } ]
            if $request->{path} =~ /service/;
        return v1() if $mode eq 'restarted';
        return v1($request->{serviceName} eq 'blue@@cart' ? 0 : 1);
    }, '', api => 'blue select=$arg_s');

    $nginx->answers_are('/api?s=cart', [ $at[0] ], 'a slash makes no member');
    $nginx->answers_are('/api?s=shop', [ $at[1] ], 'each has its own');

    $server->set_mode('restarted');
    eventually sub { 0 + watch_field($nginx, api => 'holding')->() }, 1,
        'an empty group is doubted';

    $server->set_mode('many');
    eventually watch_field($nginx, api => 'last_error'),
        qr/more than 10000 services/, 'a part of one is not taken';
};

scenario 'a server that repeats the token' => sub {
    my (undef, $nginx) = scripted(
        sub ($request) { [ 500, "bad $request->{headers}{authorization}" ] },
        'token_file ' . write_file(temp_dir() . '/token', 'hush-hush') . ';');

    eventually sub { $nginx->registry->{last_error} }, qr/500/, 'fails';
    unlike $nginx->get('/_status')->{body} . $nginx->error_log, qr/hush/,
        'and is not quoted';
};

done_testing();
