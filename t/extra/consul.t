# The consul type against a real Consul.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Consul qw(consul);
use Test::Registry::Driver::Consul;
use Test::Registry::Rules qw(follows_rules);
use Test::Registry::Watching qw(fields watch_field watching);

my $ca = ca();
my $driver = Test::Registry::Driver::Consul->new(tls => $ca);
my $consul = $driver->server;
my $token = write_file(temp_dir() . '/token', $driver->secret, "\n");
my $block = $driver->directives($consul->address, $token);
my @at = backends(4)->addresses;

# Returns a new token with these rules, and the directives that use it.
sub limited ($rules) {
    state $count = 10;

    my $secret = '00000000-0000-4000-8000-0000000000' . $count++;

    $consul->add_token($secret, $rules);

    return $secret, $driver->directives($consul->address,
        write_file(temp_dir() . '/token', $secret));
}

scenario 'checks decide the state and the weight' => sub {
    my @weights = (Weights => { Passing => 5, Warning => 2 });

    $consul->register(health => a => $at[0], @weights);
    $consul->register(health => b => $at[1], @weights, status => 'warning');
    $consul->register(health => c => $at[2], node_status => 'critical');
    $consul->register(health => d => $at[3],
        status => 'warning', Weights => { Passing => 1, Warning => 0 });

    my $nginx = watching(consul => $block, api => 'health');

    eventually fields($nginx, api => 'state'),
        { $at[0] => 'up', $at[1] => 'up', $at[2] => 'down', $at[3] => 'down' },
        'a critical node and a warning weight of 0 are down';

    is_deeply [ fields($nginx, api => 'weight')->()->@{ @at[ 0, 1 ] } ],
        [ 5, 2 ], 'a warning has its own weight';

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'the others answer');
};

scenario 'the node lends its address, and a watch the port' => sub {
    my ($host, $port) = split /:/, $at[0];

    $consul->register(bare => a => ':0', node => { Address => $host });

    watching(consul => $block, api => "bare default_port=$port")
        ->answers_are('/api', [ $at[0] ], 'it answers');
};

scenario 'rules in KV' => sub {
    follows_rules("registry main consul { $block }", $consul, 'rules/a');
};

scenario 'tags and meta are metadata' => sub {
    $consul->register(tagged => a => $at[0],
        Tags => [ 'blue', 'say "hi"' ],
        Meta => { version => '2', port => '9', state => 'down' },
        node => { NodeMeta => { rack => 'r1' } });
    $consul->register(tagged => b => $at[1]);

    my $nginx = watching(consul => $block, api => 'tagged match=tag.blue=true');

    $nginx->answers_are('/api', [ $at[0] ], 'a tag selects');

    is_deeply fields($nginx, api => 'meta')->()->{ $at[0] }, {
        'tag.blue'       => 'true',
        'tag.say "hi"'   => 'true',
        'node.name'      => 'tagged-a',
        'node.meta.rack' => 'r1',
        version          => '2',
        port             => '9',
        state            => 'down',
    }, 'status shows them';
};

scenario 'tags with a value' => sub {
    $consul->register(valued => a => $at[0],
        Tags => [qw(env=prod rule=a=b rule=c empty= =odd token=hush)]);
    $consul->register(valued => b => $at[1], Tags => ['env=test']);

    my $nginx = nginx(
        main => "registry main consul { $block }",
        http => <<~'END',
            upstream only   { registry_watch main valued match=tag.env=prod; }
            upstream others { registry_watch main valued match=tag.env!=prod; }
            upstream first  { registry_watch main valued prefer=tag.env=test; }
            END
        server => join('', map {"location /$_ { proxy_pass http://$_; }"}
                qw(only others first))
            . 'add_header X-Env $registry_meta_tag_env;');

    $nginx->answers_are('/only', [ $at[0] ], 'match=');
    $nginx->answers_are('/others', [ $at[1] ], 'match= with !=');
    $nginx->answers_are('/first', [ $at[1] ], 'prefer=');
    is $nginx->get('/only')->{headers}{'x-env'}, 'prod', 'a variable';

    is_deeply fields($nginx, only => 'meta')->()->{ $at[0] }, {
        'node.name' => 'valued-a',
        'tag.env'   => 'prod',
        'tag.rule'  => 'a=b',
        'tag.empty' => '',
        map { ("tag.$_" => 'true') } qw(env=prod rule=a=b rule=c empty= =odd),
    }, 'status shows them, split and whole, but no secret';
};

scenario "nginx-upsync's tags" => sub {
    $consul->register(upsync => a => $at[0],
        Tags => [qw(weight=9 weight=3 weight=0)]);
    $consul->register(upsync => b => $at[1],
        Tags => [qw(weight=heavy max_fails=-1 fail_timeout=soon downstream)]);
    $consul->register(upsync => c => $at[2], Tags => ['backup']);
    $consul->register(upsync => d => $at[3], Tags => [qw(down backup)]);

    my $nginx = watching(consul => $block, api => 'upsync');

    eventually fields($nginx, api => 'state'),
        { $at[0] => 'up', $at[1] => 'up', $at[2] => 'backup',
        $at[3] => 'down' }, 'states, and invalid values harm nobody';

    is_deeply [ fields($nginx, api => 'weight')->()->@{ @at[ 0, 1 ] } ],
        [ 3, 1 ], 'the last valid weight counts';

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'two answer');

    $consul->register(upsync => a => $at[0],
        Tags => ['weight=3'], status => 'warning');
    eventually sub { fields($nginx, api => 'weight')->()->{ $at[0] } }, 1,
        'a warning still has its own weight';

    $consul->register(upsync => a => $at[0],
        Tags => ['backup'], status => 'critical');
    $consul->register(upsync => b => $at[1], Tags => ['down']);
    $nginx->answers_are('/api', [ $at[2] ], 'the healthy backup stands in');
};

scenario "nginx-upsync's tags for failures" => sub {
    my $dead = '127.0.0.1:' . free_port();

    $consul->register(failing => a => $at[0]);
    $consul->register(failing => b => $dead,
        Tags => [qw(max_fails=3 fail_timeout=1h)]);

    my $nginx = nginx(
        workers => 1,
        main    => "registry main consul { $block }",
        http => 'upstream api { registry_watch main failing fail_timeout=1s; }',
        server => 'location / { proxy_pass http://api; }')->listed;

    my $failures = sub {
        $nginx->spread('/api', 20);

        return scalar(() = $nginx->log_lines(qr/connect\(\) failed/));
    };

    eventually $failures, 3, 'max_fails=';
    stays $failures, 3, 'fail_timeout=', 3;
};

scenario "nginx-upsync's keys" => sub {
    my $nginx = watching(consul => $block, api => '/upstreams/app hold=1s');

    eventually watch_field($nginx, api => 'state'), 'connected',
        'a path with no keys is no error';

    $consul->put('upstreams/app/');
    $consul->put("upstreams/app-old/$at[3]");
    $consul->put("upstreams/app/$at[0]");
    $consul->put("upstreams/app/$at[1]", '{"weight":3, "max_fails":2}');
    $consul->put("upstreams/app/$at[2]", '{"weight":1, "down":1}');

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'empty and JSON values');
    is fields($nginx, api => 'weight')->()->{ $at[1] }, 3, 'with their weight';
    is_deeply $nginx->excluded('api'), {}, 'a folder is no entry';

    $consul->del("upstreams/app/$at[0]");
    $nginx->answers_are('/api', [ $at[1] ], 'a deleted key leaves');

    $consul->del('upstreams/app/?recurse');
    $nginx->answers_are('/api', ['status 502'], 'and so does the last');
};

scenario 'a path is escaped' => sub {
    $consul->put('odd%20%3F%23%25/a', $at[0]);

    watching(consul => $block, api => '"/odd ?#%"')
        ->answers_are('/api', [ $at[0] ], 'it answers');
};

scenario 'keys that sessions hold' => sub {
    my $session = $consul->acquire('locks/primary', $at[0]);

    $consul->put('locks/plain', $at[1]);

    my $nginx = watching(consul => $block,
        leader => '/locks/primary leader', held => '/locks ephemeral_only');

    $nginx->answers_are('/leader', [ $at[0] ], 'the holder leads');
    $nginx->excluded_are('held', { '/locks/plain' => 'not_ephemeral' },
        'a plain key is not ephemeral');

    $consul->end_session($session);
    $nginx->answers_are('/leader', ['status 502'], 'a released key does not');

    $consul->acquire('locks/primary', $at[2]);
    $nginx->answers_are('/leader', [ $at[2] ], 'the next holder does');

    $consul->put('locks/primary', $at[3]);
    $nginx->answers_are('/held', [ $at[3] ], 'a plain write keeps the session');
};

scenario 'a request selects among the keys' => sub {
    $consul->put("many/$_/a", $at[$_]) for 0, 1;

    my $nginx = watching(consul => $block, api => '/many select=$arg_s');

    $nginx->answers_are("/api?s=$_", [ $at[$_] ], "service $_") for 0, 1;
};

scenario 'changes are pushed' => sub {
    $consul->register(pushed => a => $at[0]);

    my $nginx = watching(
        consul => "$block poll_interval 1h; session_timeout 1h;",
        api    => 'pushed');

    $nginx->answers_are('/api', [ $at[0] ], 'the listing');
    $consul->register(pushed => b => $at[1]);
    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'a change needs no poll');
};

scenario 'more paths than blocking queries' => sub {
    my $link = link_to($consul->address);
    my @names = map {"s$_"} 1 .. 100;

    my $nginx = watching(consul => $driver->directives($link->address, $token),
        map { $_ => "/lots/$_" } @names);

    for my $address (@at[ 0, 1 ]) {
        $consul->put("lots/$_/a", $address) for @names;

        eventually sub {
            scalar grep { ($_->{members}[0]{address} // '') eq $address }
                values $nginx->status->{upstreams}->%*;
        }, 100, "all have $address";
    }

    cmp_ok $link->connections, '<=', 68, 'over a bounded number of connections';
};

scenario 'a token without the right to one path' => sub {
    my (undef, $limited) = limited('key_prefix "open" { policy = "read" }');

    $consul->put("$_/a", $at[0]) for qw(open closed);

    my $nginx =
        watching(consul => $limited, open => '/open', closed => '/closed');

    $nginx->answers_are('/open', [ $at[0] ], 'the other works');
    $nginx->answers_are('/closed', ['status 502'], 'that one has nobody');
};

scenario 'a sibling key that the token cannot read' => sub {
    my (undef, $limited) = limited(<<~'END');
        key_prefix "kin/app/" { policy = "read" }
        key        "kin/lock" { policy = "read" }
        END

    $consul->put("kin/$_", $at[0]) for qw(app/a app-secret lock lock-secret);

    my $nginx = watching(consul => $limited,
        app => '/kin/app hold=0', lock => '/kin/lock hold=0');

    $nginx->answers_are("/$_", [ $at[0] ], "$_ answers") for qw(app lock);
    $consul->del("kin/$_") for qw(app/a lock);
    $nginx->answers_are("/$_", ['status 502'], "$_ is empty") for qw(app lock);
};

scenario 'rights that are taken away' => sub {
    $consul->since('1.11.0')
        or plan skip_all => 'Consul tells of filtering from 1.11';

    my $rules = join "\n",
        map {qq{${_}_prefix "" { policy = "read" }}} qw(service node key);

    my ($secret, $limited) = limited($rules);
    my %paths = (web => 'taken', app => '/taken/app', lock => '/taken/lock');

    $consul->register(taken => a => $at[0]);
    $consul->put("taken/$_", $at[0]) for qw(app/a app-open lock);

    my $nginx = watching(consul => $limited,
        map { $_ => "$paths{$_} hold=0" } keys %paths);

    $nginx->answers_are("/$_", [ $at[0] ], "$_ answers") for sort keys %paths;
    $consul->set_rules($secret, 'key "taken/app-open" { policy = "read" }');

    for my $name (sort keys %paths) {
        eventually watch_field($nginx, $name => 'last_error'), qr/ACLs hide/,
            "$name reports it";
        is $nginx->who("/$name"), $at[0], 'and keeps its member';
    }

    $consul->register(taken => b => $at[1]);
    $consul->set_rules($secret, $rules);
    $nginx->answers_are('/web', [ @at[ 0, 1 ] ], 'the right is back');
};

scenario 'TLS with a client certificate, behind a dead server' => sub {
    my $pair = $ca->issue;
    my ($dead, $url, $trusted) = (free_port(), $consul->https_url, $ca->file);

    $consul->register(secure => a => $at[0]);

    my $nginx = watching(consul => <<~"END", api => 'secure');
        server https://127.0.0.1:$dead $url;
        token_file $token;
        ssl_trusted_certificate $trusted;
        ssl_certificate $pair->{certificate};
        ssl_certificate_key $pair->{key};
        END

    $nginx->answers_are('/api', [ $at[0] ], 'it answers');
    is $nginx->registry->{server}, $url, 'through the second server';
};

scenario 'another datacenter' => sub {
    my ($near, $far) = map { consul(datacenter => $_) } qw(near far);
    my $server = 'server ' . $near->join_wan($far)->url . ';';

    $near->register(api => a => $at[0]);
    $far->register(api => a => $at[1]);

    watching(consul => "$server datacenter far;", api => 'api')
        ->answers_are('/api', [ $at[1] ], 'its member answers');

    my $nginx = watching(consul => "$server datacenter nowhere;", api => 'api');

    eventually sub { $nginx->registry->{last_error} },
        qr/No path to datacenter/, 'an unknown one is an error';
};

conformance($driver);

done_testing();
