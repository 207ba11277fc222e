# The dns type against a scripted server: TTLs, faults and unusual replies.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Watching qw(watch_field watching);

my $SRV = '_api._tcp.test';

my $backends = backends(3);
my @at = $backends->addresses;
my @hosts = $backends->hosts;
my $port = $backends->port;

sub block (@servers) {
    return join ' ', 'server', (map { $_->address } @servers),
        '; min_ttl 100ms;';
}

sub targets ($dns, @names) {
    return $dns->records($SRV, map {"0 SRV 0 0 $port $_"} @names);
}

# The targets a.test and b.test, at the first two addresses.
sub two (%options) {
    my $dns = dns(%options);

    $dns->put('a.test', [ $hosts[0] ], 0)->put('b.test', [ $hosts[1] ], 0);

    return targets($dns, qw(a.test b.test));
}

sub asked_again ($dns, $name, $times = 4) {
    my $count = $dns->queries($name) + $times;

    return wait_until("$name is asked for",
        sub { $dns->queries($name) >= $count });
}

scenario 'TTLs are followed between the floor and the ceiling' => sub {
    my $dns = dns(soa => [ 3600, 3600 ], additional => 1);
    my $brief = dns(soa => [ 3600, 0 ]);

    $dns->put('a.test', [ $hosts[0] ], 3600)->put('b.test', [ $hosts[1] ], 0);
    $dns->records("$_->[0].test", "$_->[1] SRV 0 0 $port $_->[2].test")
        for [ long => 3600, 'a' ], [ glue => 3600, 'b' ], [ one => 1, 'a' ],
        [ floor => 0, 'a' ], [ ceiling => 3600, 'a' ], [ real => 3600, 'a' ];
    $dns->records('alias.test', '0 CNAME real.test');

    my $server = 'server ' . $dns->address . ';';

    # A ping asks for all names, so the quiet ones have their own registry.
    my @all = (
        watching(dns => block($dns),
            (map { $_ => "$_.test" } qw(long absent)),
            host => 'a.test default_port=80')->listed('long'),
        watching(dns => "$server min_ttl 1h;", api => 'floor.test')->listed,
        watching(dns => "$server max_ttl 100ms;", api => 'ceiling.test'),
        watching(dns => block($brief), api => 'absent.test'),
        watching(dns => block($dns),
            map { $_ => "$_.test" } qw(glue one alias))->listed('one'),
    );

    $all[0]->listed($_) for qw(absent host);

    my $quiet = sub {
        [ map { $dns->queries("$_.test") } qw(long absent a floor) ];
    };

    my ($before, $start) = ($quiet->(), now());

    ok asked_again($dns, 'one.test', 3), 'a TTL runs out';
    cmp_ok now() - $start, '>=', 1.9, 'and not early';
    ok asked_again($dns, "$_.test"), "$_: asked for again"
        for qw(glue alias ceiling);
    ok asked_again($brief, 'absent.test'), 'a short negative TTL too';
    is_deeply $quiet->(), $before, 'long ones and the floor spare the server';
    is $dns->queries('b.test'), 0, 'addresses that came along are not asked';
    is $all[1]->registry->{state}, 'connected', 'a quiet link is connected';
};

scenario 'an error is never a listing' => sub {
    my $dns = two();
    my $nginx = watching(dns => block($dns), api => "$SRV hold=0",
        host => "a.test default_port=$port hold=0");

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'both answer');
    $nginx->listed('host');

    my @traffic = map { $nginx->traffic("/$_", pause => 0.02) } qw(api host);

    for my $how (qw(SERVFAIL REFUSED refer silent)) {
        $dns->fail($how);

        my $errors = sub ($name) {
            join ' ', grep {defined} $nginx->registry->{last_error},
                watch_field($nginx, $name => 'last_error')->();
        };

        eventually sub { $errors->($_) },
            $how eq 'silent' ? qr/Timeout|no answer/ : qr/$how/, "$_: $how"
            for qw(api host);
    }

    targets($dns, 'a.test')->recover;
    $nginx->answers_are('/api', [ $at[0] ], 'changes apply afterwards');
    $_->none_failed for @traffic;
};

scenario 'the target "." means nobody, at once' => sub {
    my $dns = two();
    my $nginx = watching(dns => block($dns), api => "$SRV hold=1h");

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'both answer');

    targets($dns, '.');
    $nginx->answers_are('/api', ['status 502'], 'nobody does');
    $nginx->excluded_are(api => { "$SRV/." => 'no_address' }, 'status has why');
};

scenario 'a target that fails keeps its addresses' => sub {
    my $dns = two();
    my $nginx = watching(dns => block($dns), api => "$SRV hold=0");

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'both answer');

    $dns->fail_one('b.test', A => 'SERVFAIL');
    $nginx->logs(qr/"b.test" could not be resolved and keeps .*: .*SERVFAIL/,
        'the log says so');

    $dns->put('a.test', [ $hosts[2] ], 0);
    $nginx->answers_are('/api', [ @at[ 1, 2 ] ], 'while the other one moves');

    my @keys;

    for my $step (qw(reload kill_watcher restart)) {
        wait_until('the snapshot is written', sub {
            grep { read_file($_) =~ /\Q$hosts[2]/ }
                glob $nginx->dir . '/registry/*';
        });

        push @keys, 'new' . @keys . '.test';
        $nginx->$step;
        targets($dns, qw(a.test b.test), @keys);

        $nginx->excluded_are(
            api => { map { ("$SRV/$_:$port" => 'unresolvable') } @keys },
            'one that never had any is excluded');
        $nginx->answers_are('/api', [ @at[ 1, 2 ] ], "after a $step");
    }

    $dns->del('b.test')->fail_one('b.test', 'A');
    asked_again($dns, 'b.test');
    $nginx->answers_are('/api', [ @at[ 1, 2 ] ], 'and through NXDOMAIN');

    targets($dns, 'a.test');
    $nginx->answers_are('/api', [ $at[2] ], 'until its record goes');

    targets($dns->fail_one('c.test', A => 'SERVFAIL'), 'c.test');
    eventually watch_field($nginx, api => 'last_error'),
        qr/target "c.test": .*SERVFAIL/, 'no address at all is an error';
    is $nginx->who('/api'), $at[2], 'and the members stay';
};

scenario 'a target that hangs holds up no other' => sub {
    my $dns = targets(two()->hang('hung.test'), qw(a.test x.hung.test));
    my $nginx = watching(dns => block($dns), api => $SRV);

    $nginx->answers_are('/api', [ $at[0] ], 'the first answers');

    targets($dns, qw(b.test x.hung.test));
    $nginx->answers_are('/api', [ $at[1] ], 'and its successor');
    is $nginx->registry->{reconnects}, 0, 'the server is not blamed';
};

scenario 'a family that fails keeps its addresses' => sub {
    my $dns = targets(dns()->put('a.test', [qw(127.0.0.2 ::1)], 0), 'a.test');
    my $nginx = watching(dns => block($dns), srv => $SRV,
        host => "a.test default_port=$port");

    my $both = sub ($name, @ips) {
        $nginx->members_are($_ => [ map {"$_:$port"} @ips ], "$_: $name")
            for qw(srv host);
    };

    $both->('both families', qw(127.0.0.2 [::1]));

    $dns->fail_one('a.test', AAAA => 'SERVFAIL');
    $dns->put('a.test', ['127.0.0.3'], 0);
    $both->('IPv4 changes beside it', qw(127.0.0.3 [::1]));

    $dns->fail_one('a.test', A => 'REFUSED')->put('a.test', ['2001:db8::1'], 0);
    $dns->fail_one('a.test', 'AAAA');
    $both->('and the other way round', qw(127.0.0.3 [2001:db8::1]));

    $dns->fail_one('a.test', 'A');
    $both->('NODATA takes a family out', '[2001:db8::1]');
};

scenario 'a family that no longer comes along is asked for' => sub {
    my $dns = targets(dns(additional => 1), 'a.test');
    my $nginx = watching(dns => block($dns), api => "$SRV hold=0");

    my $has = sub ($name, @ips) {
        $dns->put('a.test', [ map {tr/[]//dr} @ips ], 0);
        $nginx->members_are(api => [ map {"$_:$port"} @ips ], $name);
    };

    $has->('both come along', qw(127.0.0.2 [::1]));

    $dns->additional('AAAA');
    $has->('a cache has lost the A records', qw(127.0.0.2 [2001:db8::1]));
    $has->('whose changes are followed', qw(127.0.0.3 [2001:db8::1]));
    $has->('and their end', '[2001:db8::1]');

    asked_again($dns, $SRV);

    my $before = $dns->queries('a.test');

    asked_again($dns, $SRV);
    is $dns->queries('a.test'), $before, 'after which it is asked for no more';
};

scenario 'aliases' => sub {
    for my $chase (0, 1) {
        my $dns = two(chase => $chase);

        $dns->records("$_->[0].test", "0 CNAME $_->[1]")
            for [ first => 'Second.Test' ], [ second => $SRV ],
            [ loop => 'loop.test' ], [ host => 'b.test' ];

        my $nginx = watching(dns => block($dns), api => 'first.test',
            loop => 'loop.test', host => "host.test default_port=$port");

        $nginx->answers_are('/api', [ @at[ 0, 1 ] ], "chase=$chase: of SRV");
        $nginx->answers_are('/host', [ $at[1] ], 'of a host');
        eventually watch_field($nginx, loop => 'last_error'), qr/form a loop/,
            'in a loop';
    }
};

scenario 'unusual targets' => sub {
    my $dns = two(additional => 1);

    targets($dns, 'A.TEST', "$hosts[2].", 'x\"y.test');

    my $nginx = watching(dns => block($dns), api => $SRV);

    $nginx->answers_are('/api', [ @at[ 0, 2 ] ], 'capitals, and an IP address');
    $nginx->excluded_are(api => { "$SRV/x*y.test:$port" => 'bad_address' },
        'one that is no host name');
};

scenario 'a name that one server fails is asked of the next' => sub {
    my ($first, $second) = (two(), two());
    my $nginx = watching(dns => block($first, $second), api => $SRV);

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'both answer');
    is_deeply [ $second->asked ], [], 'by the first server alone';

    targets($second, 'b.test');
    $first->fail_one($SRV, SRV => 'SERVFAIL');
    $nginx->answers_are('/api', [ $at[1] ], 'the second has the name');
    is $nginx->registry->{server}, $first->address, 'the first stays in use';

    $first->fail('silent');
    eventually sub { $nginx->registry->{server} }, $second->address,
        'until it is silent';
};

scenario 'a datagram that may have been cut is not believed' => sub {
    my @records = map {"60 SRV 0 0 $_ a.test"} 1 .. 100;
    my ($cutting, $udp) = map { $_->records($SRV, @records) } two(cut => 1),
        two(tcp => 0);

    watching(dns => block($cutting), api => $SRV)
        ->members_are(api => [ map {"$hosts[0]:$_"} 1 .. 100 ], 'TCP has all');

    my $nginx = watching(dns => block($udp), api => $SRV);

    eventually watch_field($nginx, api => 'last_error'), qr/needs TCP/,
        'without TCP it is an error';
    is_deeply $nginx->upstream('api')->{members}, [], 'and no part is taken';
};

done_testing();
