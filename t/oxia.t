# The type oxia: paths, both key orders, and its directives.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Example qw(relocate);
use Test::Registry::Oxia qw(needs_script oxia);

use JSON::XS qw(encode_json);

my @at = map {"127.0.0.2:$_"} 1 .. 9;

# The other options are upstreams, by their watches.
sub watching ($oxia, %watches) {
    my $block = delete $watches{block} // 'server ' . $oxia->address . ';';

    return nginx(
        workers => 1,
        main    => "registry main oxia { $block }",
        http    => join '',
        map {"upstream $_ { registry_watch main $watches{$_}; }"} keys %watches,
    );
}

sub error_is ($nginx, $error, $name) {
    eventually sub { $nginx->registry->{last_error} }, $error, $name;

    return $nginx->stop;
}

sub paths ($oxia) {
    my @inside = ('/p/a', '/p/a/!', '/p/a/z', '/p/a/b/c', '/p/a/b//c/',
        '/p/a' . '/x' x 9, '/p/a' . '/y' x 40);
    my @outside = ('/p', '/p/a-2', '/p/a-2/b', '/p/a0', '/p/ab/c', '/p/b/c/d',
        '/p/0' . '/x' x 9, '/q' . '/x' x 25, '/z' . '/x' x 90, 'p/a/b');

    my $put = sub {
        $oxia->put_many((map { $inside[$_] => $at[$_] } keys @inside),
            map { $_ => $at[8] } @outside);
    };

    $put->();

    my $nginx = watching($oxia,
        api => '/p/a', root => '/', bare => 'p', inner => '/p/a/b');

    for my $how ('listed', 'notified') {
        $nginx->members_are(api => [ @at[ keys @inside ] ],
            "$how: the path, and any depth below it");
        $nginx->members_are(root => [ @at[ keys @inside, 8 ] ], 'the root');
        $nginx->members_are(bare => [ $at[8] ], 'without a slash');
        $nginx->members_are(inner => [ @at[ 3, 4 ] ], 'inside another');

        $oxia->del($_) for @inside, @outside;
        $nginx->members_are($_ => [], "$_ empties") for qw(api root bare inner);
        $put->() if $how eq 'listed';
    }

    return;
}

sub ranges ($oxia) {
    $oxia->put_many(map { ("/r/$_" => $at[$_]) } 0 .. 5);

    my $nginx = watching($oxia, api => '/r hold=1h');

    $nginx->members_are(api => [ @at[ 0 .. 5 ] ], 'all are members');

    $oxia->call(delete_range => '/r/1', '/r/3');
    $nginx->members_are(api => [ @at[ 0, 3 .. 5 ] ], 'its end is not in it');
    $nginx->logs(qr/member \Q$at[2]\E left/, 'the log has the address');

    # Each order deletes everything with one of these, and nothing with the
    # other.
    my ($empty) = grep { $_ ne ($oxia->range_of('/r'))[1] } '/r0', '/r//';

    $oxia->call(delete_range => '/r/', $empty);
    $oxia->put('/r/6', $at[6]);
    $nginx->members_are(api => [ @at[ 0, 3 .. 6 ] ], "the other order's range");

    $oxia->call(delete_range => $oxia->range_of('/r'));
    $nginx->members_are(api => [], 'an emptied path is not doubted');

    return;
}

sub selecting ($oxia) {
    my @web = backends(3)->addresses;

    $oxia->put_many('/s/web/1' => $web[0], '/s/db/east/1' => $web[1]);

    my $nginx = nginx(
        main => 'registry main oxia { server ' . $oxia->address . '; }',
        http => 'upstream api { registry_watch main /s select=$arg_s; }',
        server => 'location / { proxy_pass http://api; }',
    );

    $nginx->answers_are('/?s=web', [ $web[0] ], 'one service');
    $nginx->answers_are('/?s=db',  [ $web[1] ], 'another');

    $oxia->put('/s/new/1', $web[2]);
    $nginx->answers_are('/?s=new', [ $web[2] ], 'and a new one');

    return;
}

for my $order (qw(hierarchical natural)) {
    my $oxia = oxia(order => $order);

    scenario "$order: paths"           => sub { paths($oxia) };
    scenario "$order: a deleted range" => sub { ranges($oxia) };
    scenario "$order: select="         => sub { selecting($oxia) };
}

scenario 'a server that refuses List and comparisons' => sub {
    needs_script();

    my $oxia = oxia(flags => [qw(--comparisons refused)]);

    $oxia->script(refuse => 'List', 'UNIMPLEMENTED', 'no such method');
    paths($oxia);
};

scenario 'a server that ignores comparisons' => sub {
    needs_script();
    paths(oxia(flags => [qw(--comparisons ignored)]));
};

my $oxia = oxia();

scenario 'ephemeral_only' => sub {
    like $oxia->register('/e/a', $at[0]), qr/:0$/, 'a session may have id 0';

    my $nginx = watching($oxia->put('/e/b', $at[1]),
        api => '/e ephemeral_only');

    $nginx->members_are(api => [ $at[0] ], 'its record is a member');
    $nginx->excluded_are(api => { '/e/b' => 'not_ephemeral' }, 'no other is');

    $oxia->put('/e/a', $at[0]);
    $nginx->members_are(api => [], 'a put without it makes a key permanent');
};

scenario 'leader' => sub {
    my @keys = reverse map { $oxia->key_in($_, '/l') } 0 .. 2;
    my @sessions = map { $oxia->register($keys[$_], $at[$_]) } 0 .. 2;
    my $nginx = watching($oxia, api => '/l leader');

    $nginx->members_are(api => [ $at[0] ], 'the oldest of all shards leads');

    $oxia->put($keys[0], $at[5], session => $sessions[0]);
    $nginx->members_are(api => [ $at[5] ], 'also after an update');

    $oxia->call(close => $sessions[0]);
    $nginx->members_are(api => [ $at[1] ], 'then the next');
};

scenario 'one key in two shards' => sub {
    my ($key, $partition) = map { $oxia->key_in($_, '/two') } 0, 1;
    my $nginx = watching($oxia->put($key, $at[0]), api => '/two');

    $nginx->members_are(api => [ $at[0] ], 'the first');

    $oxia->put($key, $at[1], partition => $partition);
    $nginx->members_are(api => [ $at[1] ], 'the one that changed last');

    $oxia->del($key, $partition);
    $nginx->members_are(api => [ $at[0] ], 'the one that is left');
};

scenario 'huge values and keys' => sub {
    my $long = '/h/' . 'k' x 100_000;
    my @keys = map { $oxia->key_in(0, '/h') } 0 .. 4;

    $oxia->put_many(map { $keys[$_] => $at[$_] } 0, 2, 4);
    $oxia->put($keys[1], 'x', times => 20_000_000);
    $oxia->put($keys[3], 'x', times => 2**20 + 1)->put($long, $at[5]);
    $oxia->put_many(map { $_ . 'k' x 5_000_000 => $at[6] } '/h/', '/h/h/');

    my $nginx = watching($oxia, api => '/h');
    my $reasons = sub { [ map { $_->{reason} }
                $nginx->upstream('api')->{excluded}->@* ] };

    $nginx->members_are(api => [ @at[ 0, 2, 4 ] ], 'the neighbours are listed');
    eventually $reasons, [ ('too_large') x 3 ], 'each is one entry';

    $oxia->put($keys[0], 'x', times => 5_000_000)->put($keys[1], $at[1]);
    $oxia->del($long)->del($keys[3]);

    $nginx->members_are(api => [ @at[ 1, 2, 4 ] ], 'and so in changes');
    $nginx->excluded_are(api => { $keys[0] => 'too_large' }, 'one has grown');

    is $nginx->registry->{reconnects}, 0, 'the link never fails';

    $oxia->call(delete_range => '/h/kk', '/h/kl');
    $oxia->call(delete_range => '/h/h/kk', '/h/h/kl');
};

scenario 'more keys than one read takes, and more paths than listings' => sub {
    my %pairs = map { ("/many/$_" => "127.0.0.3:$_") } 1 .. 7000;

    $oxia->put_many(%pairs, map { ("/few/$_/a" => $at[$_]) } keys @at);

    my $nginx = watching($oxia,
        api => '/many', map { ("u$_" => "/few/$_") } keys @at);

    $nginx->members_are(api => [ values %pairs ], 'the large path');
    $nginx->members_are("u$_" => [ $at[$_] ], "path $_") for keys @at;

    $oxia->call(delete_range => $oxia->range_of('/many'));
    $nginx->members_are(api => [], 'and its deletion');
};

scenario 'the example for Pulsar' => sub {
    plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

    my $backends = backends(2, with => ['tcp']);
    my ($web, $binary) = map { $backends->address(0, @$_) } [], ['tcp'];

    $oxia->put($_, '') for '/loadbalance', '/loadbalance/brokers';

    my $session = $oxia->register("/loadbalance/brokers/$web", encode_json({
        webServiceUrl    => "http://$web",
        pulsarServiceUrl => "pulsar://$binary",
        lastUpdate       => 1000 * time,
    }));

    my $plain = watching($oxia, api => '/loadbalance/brokers');

    $plain->members_are(api => [$web], 'a watch needs no parameters');
    $plain->excluded_are(api => {}, 'and the parent is no entry');

    my $nginx = nginx(conf => '', workers => 1, start => 0);
    my $text = relocate(read_file('conf/pulsar-oxia.conf'), $nginx)
        =~ s/127.0.0.1:6648/$oxia->address/er;
    my $lookups = ($text =~ /\blisten\s+([^\s;]+)/g)[1];

    $nginx->configure(conf => $text)->start;
    $nginx->answers_are('/', [$web], 'the admin API');
    $nginx->answers_are(sub { tcp_who($lookups) }, [$binary], 'lookups');

    $oxia->call(close => $session);
    $nginx->answers_are('/', ['status 502'], 'the broker leaves');
};

scenario 'namespace' => sub {
    my $spaces = oxia(namespaces => ['east'])->put('/n/a', $at[0]);
    my $in = sub ($name) {
        return watching($spaces, api => '/n',
            block => 'server ' . $spaces->address . "; namespace $name;");
    };

    $spaces->call(use => 'east');
    $spaces->put('/n/b', $at[1]);

    $in->('east')->members_are(api => [ $at[1] ], 'only its records count');
    error_is($in->('west'), qr/namespace not found/, 'an unknown one');
};

scenario 'TLS' => sub {
    my $ca = ca();
    my $pair = $ca->issue;
    my $secure = oxia(tls => $ca, client_certificates => 1, nodes => 2);
    my $address = $secure->address;

    my $trust = 'ssl_trusted_certificate ' . $ca->file . ';';
    my $show = "ssl_certificate $pair->{certificate};"
        . "ssl_certificate_key $pair->{key};";
    my $with = sub ($block) { watching($secure, api => '/t', block => $block) };

    $secure->put($secure->key_in($_, '/t'), $at[$_]) for 0, 1;

    $with->("server $_://$address; $trust $show")
        ->members_are(api => [ @at[ 0, 1 ] ], "$_:// holds for the leaders too")
        for qw(tls https);

    error_is($with->("server tls://$address; $show"),
        qr/SSL certificate/, 'the server is verified');
    error_is($with->("server tls://$address; $trust"), qr/\w/, 'and verifies');
};

scenario 'what "nginx -t" refuses' => sub {
    my $nginx = nginx(start => 0);

    for my $case (
        [ 'server 127.0.0.1:1/east;',     qr/has a path/ ],
        [ 'server grpc://127.0.0.1:1;',   qr/invalid server/ ],
        [ 'server 127.0.0.1:1; user me;', qr/"user"/ ],
        )
    {
        $nginx->configure(main => "registry main oxia { $case->[0] }");

        like(($nginx->check)[1], $case->[1], $case->[0]);
    }
};

done_testing();
