# "least_time" prefers the members that answer soonest, and well.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Environment qw(nginx_is_angie);
use Test::Registry::Front qw(kinds);
use Test::Registry::Sick qw(fleet);

my $etcd = etcd();

my %FIRST = (http => 'header', stream => 'first_byte');
my %FAILS = (http => 'fail', stream => 'close');

sub attempts_at ($fleet, $index) {
    my $address = $fleet->member($index);

    return scalar grep {/\Q$address/} $fleet->front_of->attempts('api')->@*;
}

sub avoids_slow ($kind, $mode, $size) {
    my $fleet = fleet($kind, $etcd, $size, "least_time $mode;",
        watch => 'fail_timeout=1h', slow => '1s');

    $fleet->fault('slow', 0)->reached(2 * $size + 120);

    is attempts_at($fleet, 0), 1, 'the slow member is asked once';
}

sub fails_fast ($kind, $fault) {
    my $fleet = fleet($kind, $etcd, 4, "least_time $FIRST{$kind};",
        watch => 'fail_timeout=1h', slow => '300ms');

    # It is known as the quickest when it begins to fail.
    $fleet->fault('slow', 1 .. 3)->reached(12);
    cmp_ok attempts_at($fleet, 0), '>=', 8, 'the quick member gets the most';

    my $result = $fleet->fault($fault, 0)->load(clients => 12)
        ->wait_for(110)->stop;

    # Each client may reach it before the first failure is known.
    cmp_ok $result->{failures}, '<=', 12 + 8,
        'and less than its share once it fails';
}

sub recovers ($kind) {
    my $fleet = fleet($kind, $etcd, 3, "least_time $FIRST{$kind};",
        watch => 'fail_timeout=1s');

    $fleet->fault('slow', 0)->fault($FAILS{$kind}, 1)->reached(12);
    $fleet->recover(0, 1);

    eventually sub { $fleet->reached(3) }, [ 0 .. 2 ], 'all take turns again';
}

sub inflight ($kind) {
    plan skip_all => 'Angie has no "inflight"' if nginx_is_angie();

    my $fleet = fleet($kind, $etcd, 2, 'least_time last_byte inflight;',
        watch => 'fail_timeout=1h');
    my $front = $fleet->front_of;

    $fleet->reached(4);

    my $held = $front->start('api', '/held');
    my ($holder) = $fleet->backends_of->wait_held;

    stays sub { scalar $fleet->backends_of->wait_held }, 1, 'one request waits';

    # By connections alone, the two would share these.
    my @more = map { $front->start('api', '/held') } 1 .. 4;

    is scalar(grep { $_ eq $holder } $fleet->backends_of->wait_held(5)), 1,
        'the time of its unfinished request counts';
}

for my $kind (kinds()) {
    scenario "$kind: $_" => sub { avoids_slow($kind, $_, 3) }
        for $FIRST{$kind}, 'last_byte';

    scenario "$kind: many members" => sub {
        avoids_slow($kind, $FIRST{$kind}, 40);
    };

    scenario "$kind: it fails fast" => sub { fails_fast($kind, $FAILS{$kind}) };
    scenario "$kind: members recover" => sub { recovers($kind) };
    scenario "$kind: inflight" => sub { inflight($kind) };

    scenario "$kind: weights" => sub {
        my $mode = $kind eq 'http' ? 'header' : 'connect';
        my $fleet = fleet($kind, $etcd, 2, "least_time $mode;",
            watch => 'fail_timeout=1s',
            entry => sub ($n, $at) { $n => "$at weight=" . (1 + 2 * $n) });

        eventually sub { $fleet->front_of->spread('api', 20) },
            { $fleet->member(0) => 5, $fleet->member(1) => 15 },
            'equal members share by weight';
    };
}

scenario 'stream: connect' => sub {
    plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

    my $fleet = fleet('stream', $etcd, 2, 'least_time connect;',
        watch => 'fail_timeout=1s');

    $fleet->fault('slow', 0)->reached(4);
    eventually sub { $fleet->front_of->spread('api', 6) },
        { map { $fleet->member($_) => 3 } 0, 1 },
        'a slow answer does not count';
};

scenario 'clients give up on a member that hangs' => sub {
    my $fleet = fleet('http', $etcd, 3, 'least_time header;',
        watch => 'fail_timeout=1h');

    $fleet->reached(6);

    my $result = $fleet->fault('hang', 0)->load(clients => 1, patience => 1)
        ->wait_for(40)->stop;

    cmp_ok $result->{failures}, '<=', 3, 'their waits count as its time';
};

scenario 'with registry_outliers' => sub {
    my $fleet = fleet('http', $etcd, 3,
        'least_time header; registry_outliers status=404;',
        watch => 'fail_timeout=1h');

    $fleet->fault('missing', 0)->reached(60);
    cmp_ok attempts_at($fleet, 0), '<=', 3, 'its statuses are failures';
};

done_testing();
