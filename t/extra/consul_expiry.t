# What an outage of a real Consul does to TTL checks and to sessions.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Consul qw(consul);
use Test::Registry::Watching qw(watch_field watching);

my $consul = consul();
my @at = backends(3)->addresses;

sub holding ($nginx) {
    return sub { 0 + watch_field($nginx, api => 'holding')->() };
}

sub wait_for_state ($nginx, $pattern) {
    return wait_until("the watch is $pattern",
        sub { watch_field($nginx, api => 'state')->() =~ /^(?:$pattern)$/ });
}

sub report ($verdict, $id, $note = '') {
    return $consul->call(
        PUT => "/v1/agent/check/$verdict/service:$id?note=$note");
}

scenario 'the agent is down for longer than the TTL of its checks' => sub {
    my $ttl = 6;
    my $nginx = watching(consul => 'server ' . $consul->url . ';',
        api => 'api hold=1h');

    for my $id (keys @at) {
        my ($host, $port) = split /:/, $at[$id];

        $consul->call(PUT => '/v1/agent/service/register', {
            ID      => "$id",
            Name    => 'api',
            Address => $host,
            Port    => 0 + $port,
            Check   => { TTL => "${ttl}s" },
        });
    }

    report(pass => $_) for keys @at;
    $nginx->answers_are('/api', \@at, 'all answer');

    my $traffic = $nginx->traffic('/api', pause => 0.02);

    report(pass => $_) for keys @at;
    $consul->crash;
    stays sub { $nginx->members('api') }, [ sort @at ], 'they stay', $ttl;
    $consul->start;

    wait_until('Consul calls all of them critical',
        sub { $consul->call(GET => '/v1/health/state/critical')->@* == @at });

    eventually holding($nginx), 1, 'which is doubted';
    $nginx->answers_are('/api', \@at, 'all still answer');
    $traffic->none_failed;

    # An agent passes on new output at once only with a new status.
    report(pass => 0);
    report(fail => 0, 'overloaded');
    $nginx->answers_are('/api', [ @at[ 1, 2 ] ], "an owner's word applies");

    report(pass => $_) for 1, 2;
    eventually holding($nginx), 0, 'the others are back';
};

scenario 'most sessions end after an outage' => sub {
    my @sessions = map { $consul->acquire("api/$_", $at[$_]) } keys @at;
    my $link = link_to($consul->address);
    my $nginx = watching(consul => 'server ' . $link->url . ';',
        api => '/api hold=1h');

    $nginx->answers_are('/api', \@at, 'all answer');

    $link->cut;
    wait_for_state($nginx, 'suspended|disconnected');
    $link->restore;
    wait_for_state($nginx, 'connected');

    $consul->end_session($sessions[0]);
    $nginx->answers_are('/api', [ @at[ 1, 2 ] ], 'the first is believed');

    $consul->end_session($sessions[1]);
    $nginx->answers_are('/api', \@at, 'the second brings it back');
    is holding($nginx)->(), 1, 'status shows the hold';

    $consul->acquire("api/$_", $at[$_]) for 0, 1;
    eventually holding($nginx), 0, 'until they have new sessions';
};

done_testing;
