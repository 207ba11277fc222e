package Bench::Nacos;

# From a push of Nacos's to routing, beside Nacos's own Java client.

use v5.36;

use List::Util qw(pairkeys pairmap pairvalues);

use Bench::Machine qw(prepare release);
use Bench::Report qw(at_most figure percentile);
use Test::Registry::Scope qw(on_leave);

sub run () {
    system("util/install-$_", 'java') == 0 or die "cannot install Nacos\n"
        for qw(packages servers);

    # Two JVMs, nginx and the probe all wake at once, on any core.
    release($$);
    on_leave(\&prepare);

    open my $child, '-|', 'util/bench/nacos' or die "util/bench/nacos: $!\n";

    my $output = do { local $/ = undef; <$child> };
    my @times = $output =~ /^change (\S+) (\S+)$/mg;

    die "util/bench/nacos failed: $output\n" if !close($child) || !@times;

    my @lags = pairmap { $b - $a } @times;

    figure('the Java client hears', [ pairkeys @times ],   'ms');
    figure('routed',                [ pairvalues @times ], 'ms');
    at_most(5, 'routed after the Java client', \@lags, 'ms');
    at_most(5, 'routed after the Java client, p99', percentile(99, \@lags),
        'ms');

    return;
}

1;
