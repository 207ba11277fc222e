package Bench::Outliers;

# The requests that suffer when four of twenty members are sick.

use v5.36;

use Bench::Machine qw(isolate scaled);
use Bench::Members qw(members);
use Bench::Proxy qw(await_members haproxy proxy upstreams);
use Bench::Registry qw(registry);
use Bench::Report qw(at_most figure);
use Test::Registry::Process qw(spawn);
use Test::Registry::Scope qw(scoped);

my ($MEMBERS, $CLIENTS, $SECONDS) = (20, 64, 15);

# The name, the target in percent, and the upstream's directives.
my @RIVALS = (
    [ 'least_conn',            undef, 'least_conn;' ],
    [ 'round robin, outliers', 1,     'registry_outliers;' ],
    [ 'least_conn, outliers',  1,     'least_conn; registry_outliers;' ],
    [ 'least_time',            undef, 'least_time header;' ],
    [ 'HAProxy, observe layer7' ],
);

sub _module ($members, $directives) {
    my $registry = registry()->write_all($members->puts('/api', 1 .. $MEMBERS));

    my $nginx = await_members(proxy(
        main => $registry->block,
        http => 'proxy_next_upstream off;'
            . upstreams(api => "$directives registry_watch main /api;"),
    ));

    return $nginx->port, $nginx->workers;
}

sub _haproxy ($members) {
    return haproxy(join "\n", 'balance leastconn', 'retries 0',
        'default-server check observe layer7 on-error mark-down',
        map { "server m$_ " . $members->address($_) } 1 .. $MEMBERS);
}

sub _measure ($name, $target = undef, $directives = undef) {
    my $members = members('sick');
    my ($port, $pid) = $directives ? _module($members, $directives)
                                   : _haproxy($members);

    isolate($pid);

    my $wrk = spawn(qw(wrk -t 1 -s util/bench/sick.lua -c), $CLIENTS,
        '-d', scaled($SECONDS), "http://127.0.0.1:$port/");

    $wrk->finish;

    my ($requests, $failed, $slow) = $wrk->output =~ /^counts: (.*)/m
        ? split ' ', $1
        : die 'wrk: ', $wrk->output, "\n";

    my @result = ("$name: failed or slow",
        100 * ($failed + $slow) / $requests, '%');

    $target ? at_most($target, @result) : figure(@result);

    figure("$name: $_->[0]", $_->[1], 'requests')
        for [ failed => $failed ], [ slow => $slow ], [ all => $requests ];

    return;
}

sub run () {
    for my $rival (@RIVALS) {
        scoped(sub { _measure(@$rival) });
    }

    return;
}

1;
