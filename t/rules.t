# What rules do to traffic, in http and stream and under every method.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds methods record);
use Test::Registry::Sick qw(fleet);

use Digest::MD5 qw(md5_hex);
use IO::Socket::IP;
use List::Util qw(sum0 uniq);

my $etcd = etcd();
my @live = backends(6)->addresses;
my ($dead) = backends(1)->crash->addresses;

sub member ($address, %meta) {
    my $state = delete $meta{state} // 'up';

    return record($address, state => $state, meta => \%meta);
}

sub members ($path, @records) {
    $etcd->put("$path/m/$_", $records[$_]) for keys @records;

    return;
}

sub watches ($path, $parameters = '') {
    return "registry_watch main $path/m $parameters; "
        . "registry_rules main $path/r;";
}

# Replaces the one entry of rules, and waits until workers can read it.
sub rules ($front, $name, $path, @lines) {
    $etcd->put("$path/r/all", join "\n", @lines);

    wait_until('the rules are in the table', sub {
        "@lines" eq join ' ',
            map { $_->{text} } $front->upstream($name)->{rules}->@*;
    });

    return;
}

# The share that each list of members gets is within one point of the wanted.
sub shares_are ($front, $name, $wanted, $test) {
    my $spread = $front->spread($name, 200);

    my @off = grep {
        my ($percent, @numbers) = @$_;
        my $got = sum0 map { $spread->{$_} // 0 } @live[@numbers];

        abs($got - 2 * $percent) > ($percent % 100 ? 3 : 0);
    } @$wanted;

    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return ok(!@off, $test) || diag explain $spread;
}

sub actions ($kind) {
    my $path = "/$kind/actions";
    my %methods = methods($kind);

    members($path, member($live[0], v => 'a', z => 'e'),
        member($live[1], v => 'b', z => 'e'), member($live[2], v => 'b'));

    my $front = front($kind, $etcd,
        { map { $_ => $methods{$_} . watches($path) } keys %methods },
        workers => 2);

    my $step = sub ($test, $lines, @numbers) {
        rules($front, 'hash', $path, @$lines);

        $front->answers_are($_, [ @numbers ? @live[@numbers] : 'nobody' ],
            "$test: $_")
            for sort keys %methods;
    };

    my ($host) = split /:/, $live[1];

    $step->('an address is down', ["$live[0] down"], 1, 2);
    $step->('a host drains', [ "$host drain", "$host:1 down" ], 0, 2);
    $step->('all conditions must hold', ['v=b z=e down'], 0, 2);
    $step->('backups wait', ['v=b backup'], 0);
    $step->('and serve last', [ 'v=b z=e backup', "$live[2] down", 'v=a down' ],
        1);
    $step->('the strongest counts',
        [ 'v=b drain', 'v=b backup', 'z=e weight=0' ]);
    $step->('a whole share', ['v=a share=100%'], 0);
    $step->('no share', ['v=b share=0%'], 0);

    $etcd->put("$path/m/1", member($live[1], v => 'c'));
    $step->('metadata changes', ['v=b share=0%'], 0, 1);

    $etcd->del("$path/m/2");
    $etcd->put("$path/m/again", member($live[2], v => 'b'));
    $step->('a member registers again', ['v=b share=100%'], 2);

    $etcd->del("$path/r/all");
    $front->answers_are('round_robin', [ @live[ 0 .. 2 ] ], 'no rule is left');

    return;
}

sub shares ($kind) {
    my $path = "/$kind/shares";

    members($path, member($live[0], v => 'a'),
        (map { member($live[$_], v => 'b', n => $_) } 1, 2),
        member($live[3], v => 'c', state => 'backup'));

    my $front = front($kind, $etcd, {
        api    => watches($path),
        least  => 'least_conn;' . watches($path),
        random => 'random two;' . watches($path),
        static => watches($path) . "server $live[5];",
        prefer => watches($path, 'prefer=v=a') . "server $live[5];",
    });

    my $step = sub ($test, $lines, @wanted) {
        rules($front, 'api', $path, @$lines);
        shares_are($front, 'api', \@wanted, $test);
    };

    $step->('the last weight counts',
        [ 'v=b weight=9', 'n=1 weight=2.5', 'n=2 weight=1.5' ],
        [ 20, 0 ], [ 50, 1 ], [ 30, 2 ]);
    $step->('two members have one share', ['v=b share=10%'],
        [ 90, 0 ], [ 5, 1 ], [ 5, 2 ]);

    shares_are($front, $_, [ [ 10, 1, 2 ] ], "so under $_")
        for qw(least random);
    shares_are($front, $_, [ [ 10, 1, 2 ], [ 45, 5 ] ],
        "$_: a static server is among the rest")
        for qw(static prefer);

    $step->('a member counts in its last share',
        [ 'v=b share=10%', 'n=2 share=30%' ], [ 10, 1 ], [ 30, 2 ]);
    $step->('too much is scaled down', [ 'n=1 share=90%', 'n=2 share=30%' ],
        [ 0, 0 ], [ 75, 1 ]);
    $step->('the share of nobody, or of backups, goes to the rest',
        [ 'v=none share=30%', 'v=c share=30%', 'n=1 share=20%' ],
        [ 80, 0, 2 ], [ 0, 3 ]);

    rules($front, 'api', $path, 'v=a share=30%', 'v=b share=10%');

    my $got = $front->spread('api', 400)->{ $live[0] };

    ok abs($got - 300) <= 16, "with no rest, the proportions hold: $got";

    rules($front, 'api', $path, "$live[5] down", 'v=a down', 'v=b down');
    $front->answers_are('static', [ $live[5] ], 'static servers stay');

    return;
}

sub keys_stay ($kind) {
    my $path = "/$kind/keys";
    my %methods = methods($kind);
    my @names = grep { $methods{$_} =~ /hash/ } sort keys %methods;

    members($path, map { member($live[$_], v => $_ < 2 ? 'b' : 'a') } 0 .. 4);

    my $front = front($kind, $etcd,
        { map { $_ => $methods{$_} . watches($path) } @names }, workers => 2);

    my $after = sub (@lines) {
        rules($front, 'hash', $path, @lines);

        return { map { $_ => $front->sequence($_, 200) } @names };
    };

    my $low = $after->('v=b share=10%');
    my $high = $after->('v=b share=50%');
    my $again = $after->('V=b share=10.0%');
    my %canary = map { $_ => 1 } @live[ 0, 1 ];

    for my $name (@names) {
        my ($before, $now) = ($low->{$name}, $high->{$name});
        my @moved = grep { $before->[$_] ne $now->[$_] } keys @$now;
        my $count = grep { $canary{$_} } @$now;

        ok $count >= 80 && $count <= 120, "$name: half of the keys: $count";
        ok @moved >= 60, "$name: keys have moved";
        is_deeply [ grep { $canary{ $before->[$_] } || !$canary{ $now->[$_] } }
                @moved ], [], "$name: only from the rest to the share";
        is_deeply $again->{$name}, $before, "$name: and they move back";
    }

    return;
}

sub retries ($kind) {
    my $path = "/$kind/retries";
    my ($other) = backends(1)->crash->addresses;

    members($path, member($live[0], v => 'a'), member($dead, v => 'b'),
        member($live[1], v => 'b'));

    my $front = front($kind, $etcd, { api => watches($path, 'max_fails=0') });

    my $tried = sub (@lines) {
        rules($front, 'api', $path, @lines);
        $front->sequence('api', 10);

        return [ uniq sort +($front->attempts('api')->@*)[ -10 .. -1 ] ];
    };

    is_deeply $tried->('v=b share=100%'),
        [ sort "$dead, $live[1]", $live[1] ], 'a retry stays on its side';
    is_deeply $tried->('v=b share=100%', "$live[1] down"),
        ["$dead, $live[0]"], 'and crosses when that has nobody left';

    $etcd->put("$path/m/0", member($other, v => 'a'));
    $front->wait_states('api', $other => 'up', $dead => 'up',
        $live[1] => 'down');

    is_deeply $tried->("$dead down", 'v=b share=0%'), ["$other, $live[1]"],
        'also from the rest to a share of nothing';
    is_deeply $tried->('v=a share=50%', 'v=b down'), [$other],
        'an only member is tried once';

    return;
}

sub choosers ($kind) {
    my $path = "/$kind/choosers";

    $etcd->put("$path/m/one/$_", member($live[$_], v => $_ ? 'b' : 'a'))
        for 0 .. 2;
    $etcd->put("$path/m/two/3", member($live[3], v => 'a'));

    my $subset = watches($path) . 'registry_subset v';

    my $front = front($kind, $etcd, {
        one    => watches($path, 'select=one'),
        two    => watches($path, 'select=two'),
        subset => "$subset b;",
        absent => "$subset x;",
    });

    rules($front, 'one', $path, 'v=b share=20%');
    shares_are($front, 'one', [ [ 20, 1, 2 ], [ 80, 0 ] ], 'within a service');
    shares_are($front, 'two', [ [ 100, 3 ] ], 'which others do not lend to');
    shares_are($front, 'absent', [ [ 20, 1, 2 ] ], 'when a subset is given up');

    rules($front, 'one', $path, 'v=b share=0%', "$live[2] down");
    shares_are($front, 'subset', [ [ 100, 1 ] ],
        'a subset outranks a share, but not "down"');

    return;
}

sub fails_open ($kind) {
    my $path = "/$kind/open";
    my $checked = backends(2);
    my @at = $checked->addresses;

    members($path, @at);
    $checked->fail($at[1]);

    my $front = front($kind, $etcd, { api => watches($path)
            . 'registry_check type=http interval=100ms fail_open;' });

    for my $action (qw(down drain)) {
        rules($front, 'api', $path, "$at[0] backup");
        $front->answers_are('api', [ $at[0] ], 'a backup that passes serves');

        rules($front, 'api', $path, "$at[0] $action");
        $front->answers_are('api', ['status 503'],
            "$action: the one that fails serves");
    }

    my $traffic = traffic(sub ($) { $front->who('api') })->wait_for(20);

    $front->instance->reload;

    my $result = $traffic->wait_for(20)->stop;

    is_deeply $result->{errors}, { 'status 503' => $result->{requests} },
        'and so through a reload';

    return;
}

sub sick_canary ($kind) {
    my $fleet = fleet($kind, $etcd, 4,
        'registry_outliers eject=1h; registry_rules main /sick;'
            . 'registry_subset v $asked;',
        top => 'map $remote_addr $asked { 127.100.1.1 b; }',
        entry => sub ($n, $at) { ($n, member($at, v => $n < 2 ? 'a' : 'b')) });
    my $front = $fleet->front_of;
    my @at = map { $fleet->member($_) } 0 .. 3;

    my $tester = sub {
        return [ uniq sort map { $front->who('api', '/', 1) } 1 .. 8 ];
    };

    $etcd->put('/sick', 'v=b share=50%');
    wait_until 'the share', sub { $front->upstream('api')->{rules}->@* };

    $fleet->fault('close', 2);
    wait_until 'an ejection',
        sub { $front->spread('api', 10); $fleet->ejected->@* };

    my $got = $front->spread('api', 100)->{ $at[3] };

    ok abs($got - 50) <= 3, "its side keeps the share: $got";
    is_deeply $tester->(), [ $at[3] ], 'and its subset goes without it';

    $fleet->recover(2);
    $etcd->put('/sick', "v=b share=50%\n$at[3] drain");
    $front->answers_are('api', [ @at[ 0, 1 ] ], 'then the rest has all');
    is_deeply $tester->(), [ sort @at[ 0, 1 ] ], 'even of the subset';

    $etcd->put('/sick', "v=b share=0%\n$at[3] drain\nv=a down");
    $front->answers_are('api', [ $at[2] ], 'the last resort obeys the rules');

    return;
}

for my $kind (kinds()) {
    scenario "$kind: fail_open"             => sub { fails_open($kind) };
    scenario "$kind: a sick canary"         => sub { sick_canary($kind) };
    scenario "$kind: selectors and actions" => sub { actions($kind) };
    scenario "$kind: weights and shares"    => sub { shares($kind) };
    scenario "$kind: keys keep their side"  => sub { keys_stay($kind) };
    scenario "$kind: retries"               => sub { retries($kind) };
    scenario "$kind: services and subsets"  => sub { choosers($kind) };
}

scenario 'names and IPv6' => sub {
    plan skip_all => 'there is no IPv6 loopback address'
        if !IO::Socket::IP->new(LocalHost => '::1', Listen => 1);

    my $named = backends(2);
    my ($six) = backends(1, hosts => ['[::1]'])->addresses;
    my @at = $named->addresses;
    my $name = 'app.test:' . $named->port;
    my $dns = dns();

    $dns->put('app.test', [ $named->hosts ]);
    members('/names', $name, $six, $live[0]);

    my $front = front('http', $etcd, { api => watches('/names') },
        registry => 'resolver ' . $dns->address . ';');

    my $step = sub ($line, $picks, @rest) {
        rules($front, 'api', '/names', $line);
        $front->answers_are('api', [ $live[0], @rest ], $line);

        is_deeply $front->upstream('api')->{rules}[0]{picks}, [$picks],
            'as status says';
    };

    $step->('App.Test. down', $name, $six);
    $step->("$name down", $name, $six);
    $step->("$at[0] down", $at[0], $at[1], $six);
    $step->("$six down", $six, @at);
    $step->('0:0::1 down', $six, @at);
};

scenario 'sticky sessions' => sub {
    plan skip_all => 'this nginx has no "sticky"' if !nginx_since('1.29.6');

    members('/sticky', @live[ 0, 1 ]);

    my $front = front('http', $etcd,
        { api => watches('/sticky') . 'sticky cookie s;' });

    my $session = sub {
        http_get($front->port('api'), '/',
            headers => { Cookie => 's=' . md5_hex($live[0]) })->{who};
    };

    for my $action ('drain', 'share=0%') {
        rules($front, 'api', '/sticky', "$live[0] $action");
        $front->answers_are('api', [ $live[1] ], "$action: no new session");
        is $session->(), $live[0], "$action: an old one stays";
    }

    rules($front, 'api', '/sticky', "$live[0] down");
    is $session->(), $live[1], 'down: it moves';
};

scenario 'a member that is let back starts slowly' => sub {
    members('/slow', @live[ 0, 1 ]);

    my $front = front('http', $etcd,
        { api => watches('/slow', 'slow_start=1h') });

    shares_are($front, 'api', [ [ 50, 0 ] ], 'it has its half');

    rules($front, 'api', '/slow', "$live[0] down");
    shares_are($front, 'api', [ [ 0, 0 ] ], 'then none');

    rules($front, 'api', '/slow');
    shares_are($front, 'api', [ [ 1, 0 ] ], 'then a little');
};

done_testing();
