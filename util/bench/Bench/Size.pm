package Bench::Size;

# The time and the memory that many members take.

use v5.36;

use Exporter qw(import);
use Time::HiRes qw(sleep);

use Bench::Machine qw(cpu release scaled settle);
use Bench::Members qw(key members);
use Bench::Proxy qw(await_events await_members metric proxy upstreams);
use Bench::Registry qw(del_below range registry);
use Bench::Report qw(at_most figure growth ratio);
use Bench::Wire;
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Scope qw(scoped);
use Test::Registry::Wait qw(default_timeout now);

our @EXPORT_OK = qw(cold_start);

my $ROUNDS = 5;

sub _proxy ($registry, $directives, @paths) {
    my %bodies = map { substr($_, 1) => "registry_watch main $_;" } @paths;

    return proxy(
        start  => 0,
        main   => $registry->block("zone_size 64m; $directives"),
        http   => upstreams(%bodies) =~ s/keepalive 14000/keepalive 16/gr,
        server => "location / { proxy_pass http:/$paths[-1]; }"
            . 'location = /ready { registry_status ready; }'
            . 'location = /metrics { registry_status prometheus; }',
    );
}

# From the launch of nginx until it is ready and passes a request.
sub cold_start ($samples, $registry, $directives, @paths) {
    my $nginx = _proxy($registry, $directives, @paths);
    my $start = now();
    my $wire = Bench::Wire->new($nginx->start->port);

    # Asking about all upstreams from the start would be much of the cost.
    for my $query ('?upstream=' . substr((sort @paths)[-1], 1), '') {
        while (($wire->start("/ready$query")->finish)[0] != 200) {
            die "nginx is never ready\n" if now() > $start + default_timeout();
            sleep 0.01;
        }
    }

    $wire->ask('/');

    push $samples->{'nginx ready'}->@*, 1000 * (now() - $start);

    settle($nginx->pids);

    push $samples->{'CPU of the watcher'}->@*, 1000 * cpu($nginx->watcher);
    push $samples->{'CPU of the worker'}->@*,  1000 * cpu($nginx->workers);

    return;
}

# Returns a function that adds a round to the samples.
sub _lister ($samples, $members, $size, @paths) {
    my $registry = registry();
    my $wire = $registry->wire;

    $registry->write_all(map { $members->puts($_, 1 .. $size) } @paths);
    release($registry->pid);

    return sub {
        my $start = now();

        $wire->ask('/v3/kv/range', range($_)) for @paths;

        push $samples->{'etcd answers'}->@*, 1000 * (now() - $start);

        scoped(sub { cold_start($samples, $registry, '', @paths) });
    };
}

sub _listings ($members, $format, $large, $shape) {
    my @sizes = (scaled($large / 10), scaled($large));
    my %samples = map { $_ => {} } @sizes;

    scoped(sub {
        my @listers =
            map { _lister($samples{$_}, $members, $shape->($_)) } @sizes;

        $_->() for (@listers) x $ROUNDS;
    });

    for my $n (@sizes) {
        figure(sprintf("$format: $_", $n), $samples{$n}{$_}, 'ms')
            for sort keys $samples{$n}->%*;
    }

    at_most(2, sprintf("$format: nginx to etcd", $sizes[1]),
        ratio($samples{ $sizes[1] }->@{ 'nginx ready', 'etcd answers' }),
        'times');

    for my $cost ('CPU of the watcher', 'CPU of the worker') {
        growth($cost, map { $_ => $samples{$_}{$cost} } @sizes);
    }

    return;
}

sub listing () {
    my $members = members();

    _listings($members, '%d members', 100_000, sub ($n) { ($n, '/api') });
    _listings($members, '%d upstreams of 100', 1000,
        sub ($n) { (100, map {"/api$_"} 1 .. $n) });

    return;
}

sub _memory ($nginx) {
    await_members($nginx);

    my %bytes = (
        watcher => Bench::Machine::memory($nginx->watcher),
        worker  => Bench::Machine::memory($nginx->workers),
    );

    return { %bytes, zone => metric($nginx, 'zone_used_bytes') };
}

sub _memory_at ($members, $size) {
    my $registry = registry()->write_all($members->puts('/api', 1 .. $size));

    return _memory(_proxy($registry, '', '/api')->start);
}

sub _by_member ($members) {
    my @sizes = (scaled(10_000), scaled(100_000));
    my %bytes;

    for my $size (1, @sizes) {
        scoped(sub { $bytes{$size} = _memory_at($members, $size) });
    }

    my $own = length key('/api', 1) . $members->address($sizes[0]);

    for my $name (sort keys $bytes{1}->%*) {
        my %more =
            map { $_ => [ $bytes{$_}{$name} - $bytes{1}{$name} ] } @sizes;

        at_most(1024, "$name, for each of $_ beyond key and value",
            $more{$_}[0] / $_ - $own, 'bytes') for @sizes;

        growth("memory of the $name", %more);
    }

    return;
}

# Each step brings so many new keys and addresses, and the last step's go.  A
# request after it makes the worker keep up.
sub _over_time ($title, $nginx, $steps, $batch, $replace) {
    my $wire = Bench::Wire->new(await_members($nginx)->port);
    my $early;

    for my $step (1 .. $steps) {
        $replace->($step, map { $step * $batch + $_ } 1 .. $batch);

        await_events($nginx, remove => $step * $batch);
        $wire->ask('/');

        $early = _memory($nginx) if $step == int($steps / 2);
    }

    my $late = _memory($nginx);

    figure("$title: changes", 2 * $steps * $batch, '');

    # A leak would be 32 bytes, the least that malloc() gives.
    for my $name (sort keys %$late) {
        figure("$title: $name, half way",   $early->{$name} / 1024, 'KiB');
        figure("$title: $name, at the end", $late->{$name} / 1024,  'KiB');
        at_most(4, "$title: $name, growth for a change",
            ($late->{$name} - $early->{$name}) / ($steps * $batch), 'bytes');
    }

    return;
}

sub _over_time_in_etcd ($members) {
    my $batch = scaled(500);
    my $registry = registry()->write_all($members->puts('/api/0', 1 .. $batch));

    my $replace = sub ($step, @numbers) {
        $registry->write_all($members->puts("/api/$step", @numbers),
            del_below('/api/' . ($step - 1)));
    };

    return _over_time('etcd', _proxy($registry, '', '/api')->start, 200,
        $batch, $replace);
}

# etcd would take minutes to report a million changes.
sub _over_time_in_file ($members) {
    my ($batch, $file) = (scaled(10_000), temp_dir() . '/members');

    my $replace = sub ($step, @numbers) {
        write_file($file, map { $members->address($_) . "\n" } @numbers);
    };

    $replace->(0, 1 .. $batch);

    my $nginx = proxy(main => 'registry main file { poll_interval 20ms; }',
        http => upstreams(api => "registry_watch main $file;"));

    return _over_time('file', $nginx, 50, $batch, $replace);
}

sub memory () {
    my $members = members();

    _by_member($members);
    _over_time_in_file($members);
    _over_time_in_etcd($members);

    return;
}

1;
