package Bench::Requests;

# CPU time for a request, with a warm connection to each member.

use v5.36;

use List::Util qw(sum);
use Time::HiRes qw(sleep);

use Bench::Load qw(load);
use Bench::Machine qw(isolate scaled);
use Bench::Members qw(key members);
use Bench::Proxy qw(await_members haproxy metric proxy upstreams);
use Bench::Registry qw(put registry);
use Bench::Report qw(at_most figure growth ratio);
use Test::Registry::Scope qw(scoped);
use Test::Registry::Wait qw(wait_until);

my ($ROUNDS, $SECONDS) = (15, 0.06);

my @METHODS = (
    { name => 'round robin', haproxy => 'roundrobin', zone => 1 },
    { name => 'weighted', haproxy => 'roundrobin', zone => 1, weights => 3 },
    {
        name    => 'least_conn',
        nginx   => 'least_conn;',
        haproxy => 'leastconn',
        zone    => 1,
    },
    {
        name    => 'hash consistent',
        nginx   => 'hash $uri consistent;',
        haproxy => "uri\nhash-type consistent",
        paths   => 2,
    },
);

sub _weight ($method, $number) {
    return 1 + $number % ($method->{weights} // 1);
}

sub _lines ($format, $method, $members, $size) {
    return map {
        sprintf $format, $members->address($_), _weight($method, $_), $_
    } 1 .. $size;
}

# Each rival starts a proxy, and returns its port and its process.

sub _haproxy ($method, $members, $size) {
    return haproxy(join "\n", "balance $method->{haproxy}",
        _lines('server m%3$d %1$s weight %2$d', $method, $members, $size));
}

sub _nginx ($method, $body, %parts) {
    my $nginx = proxy(%parts,
        http => upstreams(api => ($method->{nginx} // '') . $body));

    await_members($nginx) if !$parts{stock};

    return $nginx->port, $nginx->workers;
}

sub _static ($method, $members, $size, $zone) {
    my @lines = _lines('server %1$s weight=%2$d;', $method, $members, $size);

    return _nginx($method, join("\n", $zone, @lines), stock => 1);
}

sub _module ($method, $members, $size, $zone) {
    my @values = _lines('%1$s weight=%2$d', $method, $members, $size);

    my $registry = registry()
        ->write_all(map { put(key('/api', $_), $values[$_]) } keys @values);

    return _nginx($method, "$zone registry_watch main /api;",
        main => $registry->block);
}

# Half of the members are in the subset, and one in twenty is a canary.  The
# checks go to another port, so that their connections are not counted.
sub _everything ($method, $members, $size) {
    my $checked = members()->port;

    my $registry = registry()->write_all(
        put('/rules/canary', 'version=v2 share=5%'),
        map {
            put(key('/api', $_), sprintf '%s pool=%s version=%s',
                $members->address($_), $_ % 2 ? 'a' : 'b',
                $_ % 20 ? 'v1' : 'v2')
        } 1 .. $size);

    my $nginx = proxy(main => $registry->block,
        http => upstreams(api => <<~"END"));
            registry_watch main /api;
            registry_rules main /rules;
            registry_subset pool \$http_x_pool;
            registry_check port=$checked interval=10s timeout=10s;
            registry_outliers;
            least_time header;
            zone api 32m;
            END

    wait_until('all members serve', sub {
        sleep 0.5;
        metric($nginx, 'upstream_serving') == $size;
    }, 120);

    return $nginx->port, $nginx->workers;
}

sub _load ($rival, $method, $size, @zone) {
    my $members = members();
    my ($port, $pid) = $rival->($method, $members, $size, @zone);

    my $paths = sum map { $method->{paths} // _weight($method, $_) } 1 .. $size;

    return load(port => $port, pid => isolate($pid), members => $members,
        paths => $paths, subset => $method->{subset});
}

# Returns the samples of each rival.
sub _race (%loads) {
    my (%samples, %cold);

    for my $round (0 .. $ROUNDS) {
        for my $name (sort keys %loads) {
            my ($cpu, $cold) = $loads{$name}->during(sub { sleep $SECONDS });

            next if !$round;

            push $samples{$name}->@*, $cpu;
            $cold{$name} += 100 * $cold / $ROUNDS;
        }
    }

    for my $name (sort keys %loads) {
        die "requests failed on $name\n" if $loads{$name}->stop;

        figure($name, $samples{$name}, 'us');

        # A rival that opens connections would be too easy to beat.
        next if $cold{$name} <= 1;

        at_most(1, "$name, new connections", $cold{$name}, '%');
    }

    return \%samples;
}

sub _compare ($method) {
    my %titles = map { $_ => "$method->{name}, $_ members" }
        scaled(1000), scaled(10_000);
    my %zones = ('' => '');
    my (%loads, %costs);

    $zones{', zone'} = 'zone api 32m;' if $method->{zone};

    while (my ($size, $title) = each %titles) {
        $loads{"$title: HAProxy"} = _load(\&_haproxy, $method, $size);

        while (my ($kind, $zone) = each %zones) {
            my @settings = ($method, $size, $zone);

            $loads{"$title: module$kind"} = _load(\&_module, @settings);
            $loads{"$title: static$kind"} = _load(\&_static, @settings);
        }
    }

    my $samples = _race(%loads);

    for my $size (sort keys %titles) {
        my $title = $titles{$size};

        at_most(1.15, "$_ to HAProxy",
            ratio($samples->@{ $_, "$title: HAProxy" }), 'times')
            for map {"$title: module$_"} sort keys %zones;

        $costs{$size} = [ map { $size * $_ } $samples->{"$title: module"}->@* ];
    }

    growth("$method->{name}: a request to each", %costs);

    return;
}

sub _compare_everything () {
    my $size = scaled(10_000);
    my $title = "everything on, $size members";
    my $method = { haproxy => 'leastconn', paths => 4, subset => 'a' };

    my $samples = _race(
        "$title: HAProxy" => _load(\&_haproxy, $method, $size),
        "$title: module"  => _load(\&_everything, $method, $size),
    );

    at_most(1.1, "$title: module to HAProxy",
        ratio($samples->@{ "$title: module", "$title: HAProxy" }), 'times');

    return;
}

sub run () {
    for my $method (@METHODS) {
        scoped(sub { _compare($method) });
    }

    scoped(\&_compare_everything);

    return;
}

1;
