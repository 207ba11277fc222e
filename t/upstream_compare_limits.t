# Limits, backups and failures act as they do among the same static servers,
# both where a pick scans and, beyond 16 members, where it does not.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(by_address front kinds record seed_rand);

use List::Util qw(max shuffle sum);

seed_rand();

my $etcd = etcd();
my $backends = backends(24);
my @live = $backends->addresses;
my $closed = free_port();
my @dead = map {"127.0.0.$_:$closed"} 26 .. 45;

my %methods = (round_robin => '', least_conn => 'least_conn;');
my $paths = 0;

# Takes each address with its settings, and gives each method its twin.
sub twins ($kind, %servers) {
    my $path = '/twins' . ++$paths;
    my $lines = '';

    for my $address (by_address(keys %servers)) {
        my %fields = $servers{$address}->%*;
        my $state = delete $fields{state} // '';

        $lines .= join ' ', "server $address",
            (map {"$_=$fields{$_}"} sort keys %fields), "$state;";
    }

    $etcd->put("$path/$_", record($_, $servers{$_}->%*))
        for shuffle sort keys %servers;

    return front($kind, $etcd, {
        map {
            (   $_          => "$methods{$_} registry_watch main $path;",
                "static_$_" => "$methods{$_} $lines",
            )
        } keys %methods
    });
}

sub weighted (%fields) {
    return { weight => 1 + int rand 4, %fields };
}

# Holds requests until all are full.  Returns who holds how many, halfway and
# at the end, and who answers one more.
sub fill ($front, $name, $room) {
    my (@sockets, @counts);

    for my $number (1 .. $room) {
        my %count;

        push @sockets, $front->start($name, '/held', $number);
        $count{$_}++ for $backends->wait_held($number);
        push @counts, \%count;
    }

    my $extra = $front->who($name);

    $backends->release;
    $front->finish($_) for @sockets;

    return { steps => \@counts, full => $counts[-1], extra => $extra };
}

sub same_max_conns ($kind, $count) {
    my %servers = map { $_ => weighted(max_conns => 1 + int rand 2) }
        @live[ 0 .. $count - 1 ];

    $servers{ $live[-1] } = weighted(max_conns => 1, state => 'backup');

    my $room = sum map { $_->{max_conns} } values %servers;
    my $front = twins($kind, %servers);

    for my $name (sort keys %methods) {
        my ($ours, $theirs) = map { fill($front, $_, $room) } $name,
            "static_$name";

        is $theirs->{extra}, 'nobody', "$name: nginx's are full";
        is_deeply [ $ours->@{qw(full extra)}, $ours->{steps}[-2] ],
            [ $theirs->@{qw(full extra)}, $theirs->{steps}[-2] ],
            "$name: so are the members, and the backup is last";

        next if $count > 16;

        is_deeply $ours->{steps}, $theirs->{steps}, "$name: in the same order";
    }
}

sub same_backups ($kind, $count) {
    my %limits = (max_fails => 1, fail_timeout => 3600);
    my $front = twins($kind,
        (map { $_ => weighted(%limits) } @dead[ 0 .. $count - 1 ]),
        (map { $_ => weighted(state => 'backup') } @live[ 0 .. $count - 1 ]));

    for my $name (sort keys %methods) {
        is_deeply $front->sequence($name, 60),
            $front->sequence("static_$name", 60),
            "$name: backups serve in the same order";

        my ($ours, $theirs) = map { tried($front, $_, @dead) } $name,
            "static_$name";

        is_deeply $ours, $theirs, "$name: after as many failed attempts";
    }
}

sub tried ($front, $name, @addresses) {
    my %count = map { $_ => 0 } @addresses;

    $count{$_}++
        for grep { exists $count{$_} }
        map { split /, / } $front->attempts($name)->@*;

    return \%count;
}

sub same_failures ($kind) {
    my %servers = (
        (map { $_ => weighted() } @live),
        (   map { $_ => weighted(max_fails => 2, fail_timeout => 3600) }
                @dead[ 0 .. 5 ]
        ),
    );

    my $total = sum map { $servers{$_}{weight} } @live;
    my $front = twins($kind, %servers);

    for my $name (sort keys %methods) {
        $front->sequence($_, 4 * $total) for $name, "static_$name";

        is_deeply tried($front, $name, @dead[ 0 .. 5 ]),
            tried($front, "static_$name", @dead[ 0 .. 5 ]),
            "$name: the dead are tried max_fails times";

        my ($ours, $theirs) = map { $front->spread($_, 2 * $total) } $name,
            "static_$name";

        is_deeply [ sort keys %$ours ], [ sort @live ], "$name: none failed";
        cmp_ok max(map { abs($ours->{$_} - $theirs->{$_}) } @live), '<=', 1,
            "$name: the living have the same shares";
    }
}

for my $kind (kinds()) {
    for my $count (5, 20) {
        scenario "$kind: max_conns among $count" => sub {
            same_max_conns($kind, $count);
        };

        scenario "$kind: $count backups" => sub { same_backups($kind, $count) };
    }

    scenario "$kind: failures among many" => sub { same_failures($kind) };
}

done_testing();
