# The kubernetes type's configuration, and replies that the real API server of
# t/extra/kubernetes.t cannot be made to give on cue.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Files qw(append_file);
use Test::Registry::Watching qw(rejects watch_field watching);

use JSON::XS qw(encode_json);
use Time::HiRes qw(time);
use URI;

# A block with no server must not find the cluster that this test may run in.
delete @ENV{ grep {/^KUBERNETES_/} keys %ENV };

my @at = backends(3)->addresses;

sub slice ($number, $version = 1) {
    my ($host, $port) = split /:/, $at[$number];

    return {
        metadata => {
            name            => "web-$number",
            resourceVersion => "$version",
            labels          => { 'kubernetes.io/service-name' => 'web' },
        },
        endpoints => [ { addresses => [$host], conditions => {} } ],
        ports     => [ { port => 0 + $port } ],
    };
}

sub page ($metadata, @slices) {
    my %list = (metadata => $metadata, items => \@slices);

    return [ 200, { kind => 'EndpointSliceList', %list } ];
}

sub event ($type, $object) {
    return encode_json({ type => $type, object => $object }) . "\n";
}

# The script gets the query, mode and socket of each request but the probes.
sub scripted ($script, $timeout = '2s') {
    my $server = fake_http(sub ($request, $socket) {
        return [ 200, 'ok' ] if $request->{path} eq '/readyz';

        return $script->({ URI->new($request->{path})->query_form },
            $request->{mode}, $socket);
    });

    return $server, watching(
        kubernetes => 'server ' . $server->url . "; session_timeout $timeout;",
        api        => 'shop/web hold=0');
}

scenario 'mistakes in the configuration' => sub {
    my $server = 'server https://127.0.0.1:1;';

    rejects qr{expected "namespace/service"}, kubernetes => $server, api => $_
        for 'web', '/shop/web', 'shop/Web', 'shop/web/a', 'shop/a,b', 'shop/-';
    rejects qr/expected a namespace/,
        kubernetes => $server, api => 'shop/web select=$host';
    rejects qr/$_/, kubernetes => $server, api => "shop/web $_"
        for qw(leader ephemeral_only);
    rejects qr/KUBERNETES_SERVICE_HOST/, kubernetes => '', api => 'shop/web';
};

scenario 'a bookmark' => sub {
    my %events = (
        1 => event(BOOKMARK =>
                { metadata => { resourceVersion => '8' }, endpoints => undef }),
        8 => event(ADDED => slice(1, 9)),
    );

    my (undef, $nginx) = scripted(sub ($query, $mode, $socket) {
        return page({ resourceVersion => '1' }, slice(0)) if !$query->{watch};
        return [ 200, $events{ $query->{resourceVersion} } // '' ];
    });

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ],
        'moves the version on, and removes nobody');
    eventually sub { $nginx->upstream('api')->{watches}[0]{revision} }, 9,
        'status has the version';
};

scenario 'a listing whose second page has expired' => sub {
    my ($server, $nginx) = scripted(sub ($query, $mode, $socket) {
        return [ 200, '' ] if $query->{watch};
        return page({ resourceVersion => '1', continue => 'a+/=' }, slice(0))
            if ($query->{continue} // '') ne 'a+/=';
        return $mode ? page({ resourceVersion => '1' }, slice(1)) : [ 410, {} ];
    });

    wait_until 'it has started over',
        sub { 2 <= grep { $_->{path} =~ /continue=/ } $server->requests };

    is_deeply $nginx->members('api'), [], 'is not applied in part';

    $server->set_mode('whole');
    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'but when it is whole');
};

scenario 'an event that is cut short' => sub {
    my ($server, $nginx) = scripted(sub ($query, $mode, $socket) {
        my $event = event(ADDED => slice(1, 2));

        return page({ resourceVersion => '1' }, slice(0)) if !$query->{watch};
        return [ 200, '' ] if $query->{resourceVersion} ne '1';
        return [ 200, $mode ? $event : substr $event, 0, 40 ];
    });

    wait_until 'it has watched again',
        sub { 2 <= grep { $_->{path} =~ /watch=1/ } $server->requests };

    $server->set_mode('whole');
    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'is asked for again');
    is_deeply [ $nginx->log_lines(qr/cannot watch/) ], [], 'with no failure';
};

scenario 'a watch that dies while probes are answered' => sub {
    my ($server, $nginx) = scripted(sub ($query, $mode, $socket) {
        return page({ resourceVersion => '1' }, slice($mode ? 1 : 0))
            if !$query->{watch};

        print {$socket} "HTTP/1.1 200 OK\r\n\r\n";
        sysread $socket, my $byte, 1;

        return;
    });

    $nginx->answers_are('/api', [ $at[0] ], 'the first listing');
    $server->set_mode('changed');
    $nginx->answers_are('/api', [ $at[1] ], 'is given up for a new listing');
};

scenario 'events that make no sense' => sub {
    my %events = (
        'no JSON'          => "{]\n",
        'unknown type'     => event(RENAMED => slice(2, 2)),
        'resourceVersion'  => event(DELETED => {}),
        'error 500: busy'  =>
            event(ERROR => { code => 500, message => 'busy' }),
        'no EndpointSlice' =>
            event(MODIFIED => { slice(0, 2)->%*, endpoints => 'none' }),
    );

    my ($server, $nginx) = scripted(sub ($query, $mode, $socket) {
        return page({ resourceVersion => '1' }, slice(0)) if !$query->{watch};
        return [ 200, $events{$mode} // '' ];
    });

    for my $cause (sort keys %events) {
        $server->set_mode($cause);
        $nginx->logs(qr/cannot watch "shop\/web": .*$cause/, $cause);
        is_deeply $nginx->members('api'), [ $at[0] ], 'the member stays';
    }
};

scenario 'another document in place of a listing' => sub {
    my (undef, $nginx) = scripted(sub (@) { [ 200, { kind => 'Status' } ] });

    eventually watch_field($nginx, api => 'last_error'), qr/no listing/,
        'is an error';
};

# Notes the time of a request, for gaps() to give the seconds between them.
sub stamp ($file) {
    append_file($file, time . "\n");

    return scalar(() = read_file($file) =~ /\n/g);
}

sub gaps ($file, $count) {
    my @times;

    wait_until "$count requests have followed the first",
        sub { (@times = split /\n/, read_file($file)) > $count };

    return map { $times[$_] - $times[ $_ - 1 ] } 1 .. $count;
}

sub busy ($seconds) {
    return [ 429, 'Too many requests', 'Retry-After' => $seconds ];
}

scenario 'a page and a watch that are told to wait' => sub {
    my $dir = temp_dir();
    my $status = { code => 429, details => { retryAfterSeconds => 1 } };

    my ($server, $nginx) = scripted(sub ($query, $mode, $socket) {
        if ($query->{continue}) {
            return busy(2) if stamp("$dir/page") == 1;
            return page({ resourceVersion => '1' }, slice(1));
        }

        return page({ resourceVersion => '1', continue => 'a' }, slice(0))
            if !$query->{watch};
        return [ 200, '' ] if $query->{resourceVersion} ne '1';

        return (busy(1), [ 200, event(ERROR => $status) ],
            [ 200, event(ADDED => slice(2, 2)) ])[ stamp("$dir/watch") - 1 ];
    }, '10s');

    cmp_ok $_, '>', 1.9, 'the page waits' for gaps("$dir/page", 1);
    cmp_ok $_, '>', 0.9, 'the watch waits' for gaps("$dir/watch", 2);

    $nginx->answers_are('/api', \@at, 'then both go on');
    is scalar(grep { $_->{path} =~ /limit=\d+$/ } $server->requests), 1,
        'with no other listing';
    is_deeply [ $nginx->log_lines(qr/cannot watch/) ], [], 'and no failure';
};

scenario 'a watch that is told to wait for long' => sub {
    my $file = temp_dir() . '/times';

    my (undef, $nginx) = scripted(sub ($query, $mode, $socket) {
        return page({ resourceVersion => '1' }, slice(0))
            if !$query->{watch} && !-e $file;
        return busy(3) if stamp($file) == 1;
        return [ 200, '' ] if $query->{watch};
        return page({ resourceVersion => '2' }, slice(1));
    });

    $nginx->logs(qr/cannot watch "shop\/web": HTTP 429/, 'is not current');
    cmp_ok $_, '>', 2.9, 'but waits all the same' for gaps($file, 1);
    $nginx->answers_are('/api', [ $at[1] ], 'and recovers');
};

scenario 'a probe that is told to wait' => sub {
    for my $seconds (1, 2) {
        my $file = temp_dir() . '/times';

        my $server = fake_http(sub ($request, $socket) {
            return [ 200, '' ] if $request->{path} =~ /watch=1/;
            return page({ resourceVersion => '1' }, slice(0))
                if $request->{path} ne '/readyz';
            return stamp($file) == 1 ? busy($seconds) : [ 200, 'ok' ];
        });

        my $nginx = watching(
            kubernetes => 'server ' . $server->url . '; session_timeout 6s;',
            api        => 'shop/web');

        cmp_ok $_, '>', $seconds - 0.1, "for $seconds s" for gaps($file, 1);
        $nginx->answers_are('/api', [ $at[0] ], 'the member is listed');
        is !!$nginx->log_lines(qr/failed on .*429/), $seconds > 1,
            'only a long wait fails the server';
    }
};

scenario 'something huge in a slice' => sub {
    my $huge = 'x' x 20_000_000;
    my $host = slice(1)->{endpoints}[0]{addresses}[0];
    my $many = join ',', (qq({"addresses":["$host"],"zone":"${\ ('z' x 999)}"}))
        x 20_000;

    # What is replaced in the slice's text, by what, and whose key is reported.
    my %cases = (
        name      => [ '"web-1"', qq("$huge"), qr{^shop/web/xxx} ],
        address   => [ qq("$host"), qq("$huge"), qr{^shop/web/web-1/xxx} ],
        zone      => [ '"conditions"', qq("zone":"$huge","conditions"),
            qr{^shop/web/web-1/$host$} ],
        port      => [ '"port"', qq("name":"$huge","port"),
            qr{^shop/web/web-1$} ],
        endpoints => [ '"endpoints":[', qq("endpoints":[$many,),
            qr{^shop/web/web-1$} ],
        unread    => [ '"labels"', qq("annotations":{"a":"$huge"},"labels") ],
    );

    for my $case (sort keys %cases) {
        my ($from, $to, $key) = $cases{$case}->@*;

        my $swell = sub ($text) { $text =~ s/\Q$from/$to/r };
        my $slice = encode_json(slice(1, 2));

        my ($server, $nginx) = scripted(sub ($query, $mode, $socket) {
            my $version = $query->{resourceVersion} // '';

            if (!$query->{watch}) {
                my $list = page({ resourceVersion => '1' }, 'HUGE', slice(0));

                return [ 200,
                    encode_json($list->[1]) =~ s/"HUGE"/$swell->($slice)/er ];
            }

            return [ 200, '' ] if $mode ne $version;

            my $type = $version == 1 ? 'MODIFIED' : 'DELETED';

            return [ 200, qq({"type":"$type","object":${\ $swell->($slice)}}\n)
                    . event(($version == 1 ? 'ADDED' : 'DELETED'),
                        slice(2, $version + 2)) ];
        }, '10s');

        my @serving = $key ? $at[0] : @at[ 0, 1 ];

        $nginx->members_are(api => \@serving, "$case: the listing is read");

        $server->set_mode(1);
        $nginx->members_are(api => [ @serving, $at[2] ], 'and the watch');

        my %excluded = $nginx->excluded('api')->%*;

        is_deeply [ values %excluded ], [ $key ? 'too_large' : () ],
            $key ? 'it is one entry' : 'it costs nobody';
        like((keys %excluded)[0], $key, 'with its key') if $key;

        $server->set_mode(3);
        $nginx->members_are(api => [ $at[0] ], 'it is deleted');
        $nginx->excluded_are(api => {}, 'and leaves nothing');
        is_deeply [ $nginx->log_lines(qr/cannot watch/) ], [], 'no failure';
        $nginx->stop;
    }
};

scenario 'a token under fsGroup' => sub {
    plan skip_all => 'only root hands over to another user' if $>;

    my $group = getgrnam 'daemon';
    my $dir = temp_dir();

    # As the kubelet lays it out.
    my $rotate = sub ($token) {
        write_file("$dir/..$token/token", $token);
        chown 0, $group, "$dir/..$token/token";
        chmod 0640, "$dir/..$token/token";
        symlink "..$token", "$dir/..new";
        rename "$dir/..new", "$dir/..data" or die "$dir: $!\n";
    };

    $rotate->('old');
    symlink '..data/token', "$dir/token";

    my $server = fake_http(sub (@) { [ 200, 'ok' ] });
    my $main = sub ($user, $file = "$dir/token") {
        return main => "user $user; registry main kubernetes { server "
            . $server->url . "; token_file $file; session_timeout 2s; }";
    };

    my $said = sub (@main) { (nginx($main->(@main), start => 0)->check)[1] };
    my ($own, $name) = map { ($_, scalar getgrgid $_) } (getpwnam 'nobody')[3];

    like $said->("nobody $name"),
        qr/\[warn\].*"nobody" cannot read "\Q$dir\E\/token".*fsGroup to $own,/,
        'nginx -t warns, and names the group that would do';
    unlike $said->("nobody $name", "$dir/..old/token"), qr/\[warn\]/,
        'but not of a file that is simply root\'s';
    unlike $said->('nobody daemon'), qr/\[warn\]/, 'nor with the right group';

    my $nginx = nginx($main->('nobody daemon'));

    $rotate->('fresh');
    eventually sub { ($server->requests)[-1]{headers}{authorization} },
        'Bearer fresh', 'with which the next token is used';
};

done_testing();
