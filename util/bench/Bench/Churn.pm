package Bench::Churn;

# What a stream of changes costs a large upstream under load.

use v5.36;

use List::Util qw(max sum);
use Time::HiRes qw(sleep);

use Bench::Load qw(load);
use Bench::Machine qw(isolate scaled);
use Bench::Members qw(members);
use Bench::Proxy qw(await_events await_members timed_proxy upstreams);
use Bench::Registry qw(pace registry);
use Bench::Report qw(at_least at_most figure ratio);
use Test::Registry::Process qw(spawn);
use Test::Registry::Scope qw(scoped);

my ($SIZE, $ROUNDS, $SECONDS) = (scaled(10_000), scaled(100), 0.1);
my ($COUNT, $NICE) = (1000 * $SECONDS, 19);

# Until newcomers need connections at a steady rate.
my $WARMING = scaled(20);

# An nginx under load, with members of its own below the path.
sub _rival ($registry, $case, $path, $members) {
    my $method = $case->{hash} ? 'hash $uri consistent;' : '';
    my $http = upstreams(api => "$method registry_watch main $path;");

    $http =~ s/keepalive \d+;|proxy_set_header .*//g if $case->{cold};

    my ($nginx, $longest) =
        timed_proxy(main => $registry->block, http => $http);

    await_members($nginx);

    # etcd must keep the pace, on the core that it shares with the load.
    setpriority 0, $members->pid, $NICE;

    my $load = load(port => $nginx->port, pid => isolate($nginx->workers),
        members => $members, paths => 3 * $SIZE, nice => $NICE);

    return { nginx => $nginx, longest => $longest, load => $load };
}

sub _turn ($samples, $rival, $code) {
    my %turn;

    $rival->{longest}->();

    @turn{qw(cpu cold busy)} =
        $rival->{load}->during(sub { $turn{rate} = $code->() });

    $turn{longest} = $rival->{longest}->();

    push $samples->{$_}->@*, $turn{$_} for keys %turn;

    return;
}

# Round robin comes to newcomers in waves, so a request's cost is taken over
# ten rounds at a time.
sub _costs ($samples) {
    my @busy = $samples->{busy}->@*;
    my @requests = ratio($samples->@{qw(busy cpu)})->@*;
    my @costs;

    push @costs, sum(splice @busy, 0, 10) / sum(splice @requests, 0, 10)
        while @busy;

    return \@costs;
}

sub _report ($title, $changed, $calm, $idle) {
    $_->{costs} = _costs($_) for $changed, $calm, $idle;

    my $cold = ratio($changed->@{qw(cold cpu)});
    my @opened = map { 1e6 * $cold->[$_] * $changed->{busy}[$_] } keys @$cold;

    at_least(980, "$title: changes", $changed->{rate}, 'a second');
    figure("$title: the worker is busy",
        [ map { 100 * $_ } $changed->{busy}->@* ], '%');
    figure("$title: new connections, mean", sum(@opened) / @opened, 'a second');

    figure("$title: a request, etcd idle",  $idle->{costs},    'us');
    figure("$title: a request, no changes", $calm->{costs},    'us');
    figure("$title: a request",             $changed->{costs}, 'us');

    figure("$title: no changes, to etcd idle",
        ratio($idle->{costs}, $calm->{costs}), 'times');
    at_least(0.95, "$title: requests for a CPU second",
        ratio($calm->{costs}, $changed->{costs}), 'times');

    figure("$title: longest turn of a round",  $changed->{longest}, 'ms');
    figure("$title: longest turn, no changes", max($calm->{longest}->@*), 'ms');
    at_most(5, "$title: longest turn", max($changed->{longest}->@*), 'ms');

    return;
}

# The baseline is a second nginx, whose members never change.  In its turns
# the same changes go to a path with a bare watch, so that etcd takes as much
# of the machine.  It has a further turn with etcd idle.
sub _churn ($title, %case) {
    my ($changes, $event) =
        $case{weights} ? qw(reweigh update) : qw(turnover remove);

    my $registry = registry();
    my %members = map { $_ => members() } qw(/api /calm);

    $registry->write_all($members{'/api'}->puts('/raw', 1 .. $SIZE),
        map { $members{$_}->puts($_, 1 .. $SIZE) } keys %members);

    my ($changed, $calm) =
        map { _rival($registry, \%case, $_, $members{$_}) } qw(/api /calm);

    spawn(sub {
        my $watch = $registry->watch('/raw', 0);

        $watch->next_message while 1;
    });

    my $wire = $registry->wire;
    my @samples;

    for my $round (0 .. $WARMING + $ROUNDS - 1) {
        my @range = ($SIZE, $round * $COUNT, $COUNT);
        my @api = $members{'/api'}->$changes('/api', @range);
        my @raw = $members{'/api'}->$changes('/raw', @range);

        @samples = ({}, {}, {}) if $round == 0 || $round == $WARMING;

        _turn($samples[0], $changed, sub { pace($wire, $SECONDS, @api) });
        _turn($samples[1], $calm,    sub { pace($wire, $SECONDS, @raw) });
        _turn($samples[2], $calm,    sub { sleep $SECONDS / 3 });
    }

    await_events($changed->{nginx},
        $event => ($WARMING + $ROUNDS) * $COUNT / ($case{weights} ? 1 : 2));

    _report($title, @samples);
    at_most(0, "$title: failed", sum(map { $_->{load}->stop } $changed, $calm),
        'requests');

    say for grep {defined} ($changed->{nginx}->log_lines(qr/\S/))[ 0 .. 2 ];

    return;
}

sub run () {
    scoped(sub { _churn(@$_) })
        for [ 'weights',   weights => 1 ],
        [ 'weights, hash', weights => 1, hash => 1 ],
        [ 'members, no keepalive',       cold => 1 ],
        [ 'members, hash, no keepalive', cold => 1, hash => 1 ],
        ['members'],
        [ 'members, hash', hash => 1 ];

    return;
}

1;
