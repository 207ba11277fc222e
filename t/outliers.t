# "registry_outliers" ejects the members that do much worse than their peers.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(kinds methods);
use Test::Registry::Sick qw(fleet);

my $etcd = etcd();

my $LONG = 'registry_outliers eject=1h;';

# A stream cannot see a status.
my %FAILS = (http => 'fail', stream => 'close');

sub under_method ($kind, $method) {
    my $fleet = fleet($kind, $etcd, 4, "$method $LONG", workers => 3);
    my $load = $fleet->fault($FAILS{$kind}, 1)->load;

    $fleet->ejected_are([1], 'the member that fails is ejected');
    $load->stop;

    is_deeply $fleet->reached(80), [ 0, 2, 3 ], 'no worker sends it a request';
}

sub slow ($kind) {
    my $fleet = fleet($kind, $etcd, 2, $LONG, slow => '300ms');
    my $load = $fleet->fault('slow', 0)->load(clients => 8);

    $fleet->ejected_are([0], 'one of two is ejected');
    $fleet->instance->logs(qr/waiting \d{3,} ms, its peers \d+ ms/,
        'the cause has the times');
    $load->stop;
}

sub hangs ($kind, $patience) {
    my $fleet = fleet($kind, $etcd, 5, $LONG);
    my $front = $fleet->front_of;
    my @waiting;

    $fleet->reached(10);
    $fleet->fault('hang', 2);

    # No client ever sees a failure.
    wait_until 'it is ejected', sub {
        push @waiting, map { [ now(), $front->start('api') ] } 1 .. 2;
        shift @waiting while @waiting && now() - $waiting[0][0] > $patience;

        $fleet->ejected->@*;
    };

    is_deeply $fleet->ejected, [2], 'it is the member that hangs';
}

sub recovers ($kind) {
    my $fleet = fleet($kind, $etcd, 3, 'registry_outliers eject=200ms;');
    my ($nginx, $sick) = ($fleet->instance, $fleet->member(0));
    my $load = $fleet->fault($FAILS{$kind}, 0)->load;

    $nginx->logs(qr/"api": $sick is ejected for 0.2s: it failed 100% of/,
        'it is ejected');

    my $failures = $load->wait_for(10)->result->{failures};

    $nginx->logs(qr/$sick is ejected for 0.4s/, 'it fails its trial');
    $nginx->logs(qr/$sick is ejected for 0.8s/, 'and another');
    cmp_ok $load->result->{failures} - $failures, '<=',
        scalar $nginx->log_lines(qr/is ejected/), 'each costs one request';

    $fleet->recover(0);
    $nginx->logs(qr/$sick has passed its trial/, 'it returns');
    $load->stop;

    cmp_ok $fleet->front_of->spread('api', 30)->{$sick}, '>=', 9,
        'with its whole share';
}

sub status_of ($fleet, $index) {
    my ($member) = grep { $_->{address} eq $fleet->member($index) }
        $fleet->front_of->upstream('api')->{members}->@*;

    return $member;
}

sub reloads ($kind) {
    my $fleet = fleet($kind, $etcd, 3, $LONG, workers => 2,
        server => 'location = /metrics { registry_status prometheus; }');
    my $front = $fleet->front_of;

    $fleet->fault($FAILS{$kind}, 0);
    wait_until 'it is ejected', sub { $front->who('api'); $fleet->ejected->@* };
    $fleet->recover(0)->instance->reload;

    is_deeply $fleet->reached(20), [ 1, 2 ], 'a reload keeps the ejection';

    my $ejection = status_of($fleet, 0)->{ejection};

    like delete $ejection->{seconds_left}, qr/^3[56]\d\d$/,
        'status has the time';
    is_deeply $ejection,
        { cause => 'it failed 100% of requests, its peers 0%', times => 1 },
        'and the cause';
    is status_of($fleet, 0)->{why}, 'ejected', 'it does not serve';
    like $fleet->instance->get('/metrics')->{body},
        qr/^nginx_registry_upstream_not_serving\{.*why="ejected"\} 1$/m,
        'a metric counts it';
    is status_of($fleet, 1)->{ejection}, undef, 'a peer has none';

    $fleet->instance->kill_worker;
    is_deeply $fleet->reached(20), [ 1, 2 ], 'so does a crash';

    $fleet->fault('close', 1, 2) if $kind eq 'http';
    $etcd->del($fleet->path . "/$_") for $kind eq 'http' ? () : (1, 2);
    $front->answers_are('api', [ $fleet->member(0) ],
        'it serves when nobody else can');
}

for my $kind (kinds()) {
    my %methods = methods($kind);

    scenario "$kind: $_" => sub { under_method($kind, $methods{$_}) }
        for sort keys %methods;

    scenario "$kind: a slow member" => sub { slow($kind) };
    scenario "$kind: it hangs, and clients wait" => sub { hangs($kind, 60) };
    scenario "$kind: it hangs, and they give up" => sub { hangs($kind, 0.5) };
    scenario "$kind: it recovers" => sub { recovers($kind) };
    scenario "$kind: a reload, and the last resort" => sub { reloads($kind) };
}

done_testing();
