# What an upstream with a watch cannot do is refused by "nginx -t".

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Environment qw(nginx_is_angie);
use Test::Registry::Front qw(kinds methods);

my $angie = nginx_is_angie();

sub check ($kind, $body) {
    my ($status, $output) = nginx(
        start => 0,
        $kind => "upstream api {\n$body\n}\n"
            . "registry main etcd { server http://127.0.0.1:1; }",
    )->check;

    return $status ? $output : 'accepted';
}

for my $kind (kinds()) {
    my %methods = methods($kind);

    for my $name (sort keys %methods) {
        like check($kind,
            "registry_watch main /api slow_start=1m; $methods{$name}"),
            $name =~ /hash|consistent/
            ? qr/"slow_start" cannot .* "api" in \S+nginx[.]conf:\d+/
            : qr/^accepted$/,
            "$kind: slow_start with $name";
    }

    like check($kind, "registry_watch main /api select=\$nothing;"),
        qr/unknown "nothing" variable/, "$kind: select with a wrong variable";

    like check($kind, "registry_watch main /api close_removed;"),
        $kind eq 'http' ? qr/close_removed/ : qr/^accepted$/,
        "$kind: close_removed";

    like check($kind,
        "random; registry_watch main /api; server 127.0.0.1:1 backup;"),
        qr/does not support parameter "backup"/,
        "$kind: a static backup keeps nginx's restrictions";

    my $watch = 'registry_watch main /api;';

    my %lines = (
        'registry_outliers latency=2.5 eject=1m max_ejected=100%;' =>
            qr/^accepted$/,
        'registry_outliers status=429,500-504;' =>
            $kind eq 'http' ? qr/^accepted$/ : qr/"status=429.*stream has/,
        'registry_outliers status=600;'       => qr/parameter "status=600"/,
        'registry_outliers latency=1;'        => qr/factor from 1.5 to 1000/,
        'registry_outliers eject=0;'          => qr/time from 100ms to 1h/,
        'registry_outliers max_ejected=50;'   => qr/from 1% to 100%/,
        'registry_outliers max_ejected=;'     => qr/from 1% to 100%/,
        'registry_outliers; registry_outliers;' => qr/is duplicate/,
        'least_time last_byte;'               => qr/^accepted$/,
        'least_time last_byte inflight;'      =>
            $angie ? qr/invalid parameter "inflight"/ : qr/^accepted$/,
        'least_time last_byte factor=50;'     =>
            $angie ? qr/"factor" .* cannot stand/ : qr/invalid parameter/,
        'least_time last_byte account=$status;' =>
            $angie ? qr/"account" .* cannot stand/ : qr/invalid parameter/,
        'least_time soon;'                    => qr/invalid \w+ "soon"/,
        'least_time last_byte all;'           => qr/invalid parameter "all"/,
    );

    like check($kind, "$watch $_"), $lines{$_}, "$kind: $_"
        for sort keys %lines;

    like check($kind, 'server 127.0.0.1:1; registry_outliers;'),
        qr/"registry_outliers" needs "registry_watch"/,
        "$kind: registry_outliers without a watch";

    like check($kind, 'server 127.0.0.1:1; least_time last_byte;'),
        $angie || nginx_since('1.31.0')
        ? qr/^accepted$/
        : qr/"least_time" needs/,
        "$kind: least_time without a watch";

SKIP: {
        skip '"resolve" needs nginx 1.27.3', 1 if !nginx_since('1.27.3');

        like check($kind, "registry_watch main /api; zone z 64k;"
            . 'resolver 127.0.0.1; server a.test:80 resolve;'),
            qr/"a[.]test:80" with "resolve" cannot stand beside/,
            "$kind: a static server with resolve";
    }
}

done_testing();
