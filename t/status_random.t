# Members, rules and faults change at random.  After each round, those who
# answer in an upstream are exactly those of whom status says so.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds record);
use Test::Registry::Random qw(draw one_of seed);

use IO::Select;
use List::Util qw(sum0);

my $ROUNDS = $ENV{TEST_REGISTRY_ROUNDS} // 10;
my $UPSTREAMS = 6;
my $MEMBERS = 6;

# A client's address decides what it asks for.
my $MAPS = <<~'END';
    map $remote_addr $version {
        ~[01]\.1$  v0;
        ~[23]\.1$  v1;
        ~[45]\.1$  v2;
        ~6\.1$     unknown;
        default    "";
    }
    map $remote_addr $service {
        ~[1357]\d\.1$  a;
        ~[2468]\d\.1$  b;
        default        unknown;
    }
    END

my $etcd = etcd();
my @backends = map { backends(1) } 0 .. $MEMBERS;
my @at = map { $_->address } @backends;
my $static = pop @at;

my (%stopped, %seen);

note 'TEST_REGISTRY_SEED=' . seed();

# Nothing in an upstream changes with time alone, and its method gives each
# usable server of a tier some requests, as least_conn would not.
sub upstream ($kind, $number) {
    my $select = !draw(4);
    my $method = one_of('', '', 'hash $remote_addr;', 'random;',
        'hash $remote_addr consistent;');

    return join ' ', one_of('', "server $static fail_timeout=1h;",
            "server $static fail_timeout=1h backup;"),
        $method,
        $number % 2 ? "zone $kind$number 64k;" : '',
        'registry_watch main',
        $select ? "/$kind/services select=\$service" : "/$kind/members",
        one_of('', 'prefer=zone=east', 'prefer=zone=east prefer_min=2',
            'prefer=zone=east prefer=version=v1 prefer_min=2'),
        'fail_timeout=1h;',
        one_of('', ("registry_rules main /$kind/rules;") x 3),
        one_of('', '', 'registry_subset version $version;',
            'registry_subset version $version strict;',
            'registry_subset version $version; registry_subset zone east;'),
        $number % 3 ? '' : 'registry_outliers latency=off eject=1h;';
}

sub keys_of ($kind, $n) {
    return "/$kind/members/$n", "/$kind/services/" . qw(a b) [ $n % 2 ] . "/$n";
}

sub register ($kind, $n = draw($MEMBERS)) {
    my $record = record($at[$n],
        state => one_of(('up') x 7, qw(busy backup backup draining down)),
        meta  => { zone => one_of(qw(east west)), version => 'v' . draw(3) },
        one_of([], [], [ max_fails => 0 ], [ max_conns => 1 ])->@*);

    $etcd->put_many(map { $_ => $record } keys_of($kind, $n));

    return "put $record";
}

sub deregister ($kind) {
    my $n = draw($MEMBERS);

    $etcd->del($_) for keys_of($kind, $n);

    return "delete $at[$n]";
}

sub rule ($kind) {
    my $key = "/$kind/rules/" . draw(2);
    my $rule = one_of(one_of(@at), qw(version=v1 version=v2 zone=west)) . ' '
        . one_of(qw(down drain backup share=0% share=40% share=100%));

    $rule = '' if !draw(4);
    $etcd->put($key, $rule);

    return "$key is \"$rule\"";
}

sub fault ($) {
    my $n = keys %stopped > 1 ? one_of(sort keys %stopped) : draw($MEMBERS + 1);

    if (delete $stopped{$n}) {
        return 'start ' . $backends[$n]->start->address;
    }

    $stopped{$n} = 1;

    return 'stop ' . $backends[$n]->stop->address;
}

sub status ($front, $name, $query = '') {
    return $front->upstream($name, "?upstream=$name$query");
}

# Leaves a request with somebody, whom "max_conns" may then make full.
sub hold ($front, $name) {
    my $active = sub {
        sum0 map { $_->{active} }
            status($front, $name, '&traffic=1')->{members}->@*;
    };

    my $before = $active->();
    my $socket = $front->start($name, '/held', 10 + draw(80));

    # It may have gone to the static server, or to nobody.
    for (1 .. 10) {
        last if $active->() > $before || IO::Select->new($socket)->can_read(0);
    }

    return $socket;
}

sub servers ($status) {
    return $status->{members}->@*, $status->{static}->@*;
}

sub describe ($server) {
    return join ' ', $server->{address}, $server->{why} // 'serving',
        map {"$_=$server->{$_}"}
        grep { $server->{$_} } qw(failing failed_in_workers);
}

sub answerers ($status) {
    return join ' ', sort map { $_->{address} }
        grep { $_->{serving} && !$_->{failing} } servers($status);
}

# Asks until all that are expected have answered, or status changes its mind.
sub answers ($front, $name, $expected) {
    my (%who, $answers);

    for my $client (0 .. 999) {
        $who{ $front->who($name, '/', $client * 37 % 1000) } = 1;
        $answers = join ' ', sort grep { $_ ne 'nobody' } keys %who;

        next if $client % 30 != 29;
        last if !grep { !$who{$_} } split ' ', $expected;
        last if answerers(status($front, $name)) ne $expected;
    }

    return $answers;
}

# Requests find faults out, so the first of them may change the status.
sub compare ($front, $name) {
    my ($status, $said, $answers);

    for (1 .. 6) {
        $said = answerers(status($front, $name));
        $answers = answers($front, $name, $said);
        $status = status($front, $name);

        last if $answers eq $said && answerers($status) eq $said;
    }

    $seen{ $_->{why} // 'serving' }++ for servers($status);

    my $serving = grep { $_->{serving} } servers($status);
    my $health = !$serving ? 'down'
        : $status->{reasons}->@* ? 'degraded' : 'ok';

    return [ answerers($status), $status->@{qw(serving health)} ],
        [ $answers, $serving, $health ], $status;
}

for my $kind (kinds()) {
    scenario "$kind: status agrees with traffic" => sub {
        my %upstreams = map { ("u$_" => upstream($kind, $_)) } 1 .. $UPSTREAMS;
        my @names = sort keys %upstreams;
        my (@held, @history);

        push @history, register($kind, $_) for 0 .. $MEMBERS - 1;

        my $front = front($kind, $etcd, \%upstreams, workers => 3,
            top => $MAPS, log_level => 'crit', proxy => $kind eq 'http'
                ? 'proxy_read_timeout 1h;' : 'proxy_timeout 1h;');

        my @changes = ((\&register) x 3, \&deregister, (\&rule, \&fault) x 2);

        for my $round (1 .. $ROUNDS) {
            push @history, one_of(@changes)->($kind) for 0 .. draw(3);

            # The revision of a watch moves only with a change below its path.
            my $revision = $etcd->put_many(
                map { ("/$kind/$_" => "# $round") }
                    qw(members/mark services/a/mark rules/mark));

            wait_until 'the changes are applied', sub {
                my $status = $front->instance->status;

                !grep { ($_->{revision} // 0) < $revision }
                    map { ($_->{watches}->@*, $_->{rules_watch} // ()) }
                    map { values $status->{$_}->%* }
                    qw(upstreams stream_upstreams);
            };

            @held = () if !draw(3);
            push @held, map { hold($front, $_) } (@names) x draw(3);

            for my $name (@names) {
                my ($said, $found, $status) = compare($front, $name);

                next if is_deeply $said, $found, "round $round, $name";

                diag join "\n", 'TEST_REGISTRY_SEED=' . seed(),
                    $upstreams{$name}, @history,
                    map { describe($_) } servers($status);
                return;
            }
        }
    };
}

note join ', ', map {"$_ $seen{$_}"} sort keys %seen;

done_testing();
