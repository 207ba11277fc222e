# The consul type's configuration, and replies that the real Consul of
# t/extra/consul.t cannot be made to give.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Watching qw(rejects watch_field watching);

use MIME::Base64 qw(encode_base64);
use URI;

my @FILTERED = ('X-Consul-Results-Filtered-By-ACLs' => 'true');

my @at = backends(2)->addresses;

sub pair ($name, $value) {
    return { Key => "api/$name", Value => encode_base64($value, '') };
}

sub listing ($index, @numbers) {
    my @pairs = map { pair($_, $at[$_]) } @numbers;

    return [ 200, \@pairs, 'X-Consul-Index' => $index ];
}

# The script gets the mode, index and socket of each query but the probes.
sub scripted ($script, $directives) {
    my $server = fake_http(sub ($request, $socket) {
        my %query = URI->new($request->{path})->query_form;

        return listing(1) if $request->{path} !~ m{^/v1/kv/api\b};
        return $script->($request->{mode}, $query{index} // 0, $socket);
    });

    return $server, watching(
        consul => 'server ' . $server->url . "; $directives",
        api    => '/api hold=0');
}

sub instance ($id, $address, %fields) {
    my ($host, $port) = split /:/, $address;
    my %service = (ID => $id, Address => $host, Port => 0 + $port, %fields);
    my %check = (Status => 'passing', ServiceTags => $service{Tags});

    return {
        Node    => { Node => 'n' },
        Service => \%service,
        Checks  => [ (\%check) x 3 ],
    };
}

# The script gets the mode, path and parameters of each query but the probes.
sub agent ($script) {
    return fake_http(sub ($request, $) {
        my $uri = URI->new($request->{path});
        my %query = map { (split(/=/), '')[ 0, 1 ] } split /&/,
            $uri->query // '';

        return listing(1) if $uri->path eq '/v1/health/service/consul';
        return $script->($request->{mode}, $uri->path, %query);
    });
}

# Lists KV as Consul does from 1.11.  The mode is the keys that exist and,
# after a semicolon, a pattern for those that the token may read.
sub guarded_keys ($mode, $path, %query) {
    my ($keys, $readable) = split /;/, $mode;
    my $name = $path =~ s{^/v1/kv/}{}r;
    my $recurse = exists $query{recurse};

    return [ 403, 'Permission denied' ] if !$recurse && $name !~ $readable;

    my @all = grep { $recurse ? /^\Q$name/ : $_ eq $name } split ' ', $keys;

    my @pairs = map { +{ Key => $_, Value => encode_base64($at[0], '') } }
        grep {/$readable/} @all;

    return [
        @pairs ? (200, \@pairs) : (404, ''),
        'X-Consul-Index' => 5,
        @pairs < @all ? (@FILTERED) : (),
    ];
}

sub indexes ($server) {
    return [
        map  { /index=(\d+)/ ? $1 : 'none' }
        grep {m{/kv/}} map { $_->{path} } $server->requests
    ];
}

scenario 'status has the index' => sub {
    my ($server, $nginx) = scripted(
        sub ($mode, $, $) { $mode ? listing(8, 0) : listing(7, 0) },
        'poll_interval 100ms;');
    my $index = sub { $nginx->upstream('api')->{watches}[0]{revision} };

    eventually $index, 7, 'of the listing';
    $server->set_mode('later');
    eventually $index, 8, 'also if the listing is the same';
};

scenario 'mistakes in the configuration' => sub {
    my $server = 'server http://127.0.0.1:1;';

    rejects qr/needs a KV path/, consul => $server, api => "web $_"
        for 'leader', 'ephemeral_only', 'select=$host';
    rejects qr/invalid KV path/, consul => $server, api => $_
        for '/a//b', '/a/../b';
    rejects qr/a KV path starts with/, consul => $server, api => 'upstreams/a';
    rejects qr/namespace/, consul => "$server namespace a;", api => 'web';
};

scenario 'an index that goes backwards' => sub {
    my %next = (0 => 900, 900 => 7);

    my ($server, $nginx) = scripted(sub ($mode, $index, $) {
        return listing($next{$index}, $index ? 1 : 0) if $next{$index};
        return listing(7, 1);
    }, 'poll_interval 50ms;');

    eventually sub { [ indexes($server)->@[ 0 .. 2 ] ] },
        [qw(none 900 none)], 'is not waited on';
    $nginx->logs(qr/\Q$at[1]\E joined/, 'and its listing counts');
};

scenario 'an index of 0, from a server that never blocks' => sub {
    my ($server) = scripted(sub (@) { listing(0, 0) },
        'poll_interval 1h; session_timeout 1h;');

    my $indexes = sub { indexes($server) };

    eventually $indexes, [qw(none 1)], 'becomes 1';
    stays $indexes, [qw(none 1)], 'and is not asked again at once';
};

scenario 'a query that dies while probes are answered' => sub {
    my ($server, $nginx) = scripted(sub ($mode, $index, $socket) {
        return listing(5, $mode ? 1 : 0) if !$index;

        sysread $socket, my $byte, 1;

        return;
    }, 'session_timeout 2s;');

    $nginx->answers_are('/api', [ $at[0] ], 'the first listing');
    $server->set_mode('changed');
    $nginx->answers_are('/api', [ $at[1] ], 'is given up for a new listing');
};

scenario 'a bad value beside a good one' => sub {
    my (undef, $nginx) = scripted(sub (@) {
        my @pairs = (pair(big => 'x' x 1_100_000), pair(good => $at[0]));

        return [ 200, \@pairs, 'X-Consul-Index' => 1 ];
    }, '');

    $nginx->excluded_are('api', { '/api/big' => 'too_large' }, 'is listed');
    $nginx->answers_are('/api', [ $at[0] ], 'and harms nobody');
};

scenario 'huge entries beside a good one' => sub {
    my $server = agent(sub ($, $path, %query) {
        my $huge = 'x' x 20_000_000;

        sleep 600 if $query{index};

        my @entries = $path =~ /kv/
            ? (pair("${huge}1", $at[1]), pair("${huge}2", $at[1]),
            pair(value => $huge), pair(zz => $at[0]))
            : (instance('"' x 10_000_000, $at[1]),
            instance(tag  => $at[1], Tags => [$huge]),
            instance(tags => $at[1], Tags => [ ('x' x 1_000_000) x 20 ]),
            instance(zz   => $at[0], Tags => ['say "hi"'], Meta => undef));

        return [ 200, \@entries, 'X-Consul-Index' => 1 ];
    });

    my $nginx = watching(
        consul => 'server ' . $server->url . '; session_timeout 10m;',
        keys   => '/api', service => 'web');

    for my $name (qw(keys service)) {
        eventually sub { [ values $nginx->excluded($name)->%* ] },
            [ ('too_large') x 3 ], "$name: each is one entry";
        is $nginx->who("/$name"), $at[0], 'and harms nobody';
    }
};

scenario 'a reply that is too large without a huge entry' => sub {
    my (undef, $nginx) = scripted(sub (@) {
        return [ 200, [ (pair(a => 'x' x 1_000_000)) x 55 ],
            'X-Consul-Index' => 1 ];
    }, 'session_timeout 10m;');

    eventually watch_field($nginx, api => 'last_error'), qr/too large/,
        'is an error';
};

scenario 'an agent with a streamed view' => sub {
    my $server = agent(sub ($mode, $, %query) {
        my @index = ('X-Consul-Index' => 5);
        my $view = $query{index} && !$query{near};

        return [ 200, [], @index, $view ? () : @FILTERED ] if $mode eq 'hidden';

        my $fresh = $mode && !$view && exists $query{leader};

        return [ 200, [ instance(a => $at[ $fresh ? 1 : 0 ]) ], @index ];
    });

    my $nginx = watching(
        consul => 'server ' . $server->url . '; poll_interval 50ms;',
        api    => 'web hold=0');

    $nginx->answers_are('/api', [ $at[0] ], 'the first listing');

    $server->set_mode('behind');
    $nginx->answers_are('/api', [ $at[1] ], 'a stale view is not believed');

    $server->set_mode('hidden');
    eventually watch_field($nginx, api => 'last_error'), qr/ACLs hide/,
        'nor one that ACLs have emptied';
    is $nginx->who('/api'), $at[1], 'the member stays';
};

# The keys and the right at first, the same later, and the outcome.
for my $case (
    [ 'api/a api-x;^api/', 'api-x;^api/',        'deleted' ],
    [ 'api api-x;^api$',   'api-x;^api$',        'deleted' ],
    [ 'api/a api-x;.',     'api/a api-x;^api-x', 'hidden' ],
    [ 'api api-x;.',       'api api-x;^api/',    'hidden' ],
    [ undef,               'api-x;^api/',        'deleted' ],
    [ undef,               'api api-x;^none',    'hidden' ],
    )
{
    my ($before, $after, $outcome) = @$case;

    scenario "the last key is $outcome: $after"
        . ($before ? '' : ', from the start') => sub {
        my $server = agent(\&guarded_keys)->set_mode($before // $after);

        my $nginx = watching(
            consul => 'server ' . $server->url . '; poll_interval 50ms;',
            api    => '/api hold=0');

        $nginx->members_are('api', [ $at[0] ], 'it is known') if $before;
        $server->set_mode($after);

        if ($outcome eq 'hidden') {
            eventually watch_field($nginx, api => 'last_error'), qr/ACLs hide/,
                'the watch fails';
            is $nginx->who('/api'), $at[0], 'the member stays' if $before;

            return;
        }

        $nginx->members_are('api', [], 'there is no member');
        eventually watch_field($nginx, api => 'state'), 'connected',
            'and no error';

        $server->set_mode($after =~ s/^/api api\/b /r);
        $nginx->answers_are('/api', [ $at[0] ], 'a new key joins');
    };
}

scenario 'a service with several ports' => sub {
    my ($host, $port) = split /:/, $at[0];

    my $server = agent(sub (@) {
        my @ports = (
            { Name => 'admin', Port => 9,         Default => \0 },
            { Name => 'web',   Port => 0 + $port, Default => \1 },
        );

        return [ 200, [ instance(a => "$host:0", Ports => \@ports) ],
            'X-Consul-Index' => 1 ];
    });

    my $nginx = watching(
        consul => 'server ' . $server->url . ';',
        api    => 'web',
        map { $_ => "web endpoint=$_" } qw(admin other));

    $nginx->answers_are('/api', [ $at[0] ], 'the default port counts');
    $nginx->members_are('admin', ["$host:9"], 'endpoint= names another');
    $nginx->excluded_are('other', { 'web/n/a' => 'no_address' },
        'which the instance must have');
};

scenario 'replies that are no listing' => sub {
    my @index = ('X-Consul-Index' => 5);

    my %replies = (
        'HTTP 404'          => [ 404, 'a proxy has no such page' ],
        'No cluster leader' => [ 500, 'No cluster leader' ],
        'no X-Consul-Index' => [ 200, [] ],
        'no listing'        => [ 200, [ { Key => 'api/0', Value => '!' } ],
            @index ],
        'ACLs hide' => [ 404, '', @index, @FILTERED ],
    );

    my ($server, $nginx) =
        scripted(sub ($mode, @) { $replies{$mode} // listing(5, 0) },
        'poll_interval 50ms; session_timeout 2s;');

    $nginx->members_are('api', [ $at[0] ], 'the member is known');

    for my $cause (sort keys %replies) {
        $server->set_mode($cause);
        eventually watch_field($nginx, api => 'last_error'), qr/$cause/, $cause;
        is_deeply $nginx->members('api'), [ $at[0] ], 'the member stays';
    }
};

scenario 'so many polled paths that a probe waits its turn' => sub {
    my $log = temp_dir() . '/polls';

    my $server = nginx(
        stock  => 1,
        http   => 'limit_req_zone $server_port zone=slow:1m rate=8r/s;',
        server => <<~"END",
            add_header X-Consul-Index 1 always;
            location / { return 200 "[]"; }
            location /v1/kv/slow {
                access_log $log;
                limit_req zone=slow burst=100;
                try_files /none =404;
            }
            END
    );

    my $url = 'http://127.0.0.1:' . $server->port;

    my $nginx = watching(
        consul => "server $url; session_timeout 6s;",
        (map { ("a$_" => "/blocking$_") } 1 .. 64),
        (map { ("b$_" => "/slow$_") } 1 .. 36));

    wait_until 'all are polled twice', sub { read_file($log) =~ tr/\n// > 80 };

    is_deeply [ $nginx->log_lines(qr/failed on/) ], [],
        'answers with no news are contact';
};

done_testing();
