package Bench::Start;

# What a cold start costs etcd, and how long it takes beside the first release.

use v5.36;

use Bench::Machine qw(built cpu release scaled settle);
use Bench::Members qw(members);
use Bench::Registry qw(range registry);
use Bench::Report qw(at_most figure ratio);
use Bench::Size qw(cold_start);
use Test::Registry::Process qw(run_command);
use Test::Registry::Scope qw(scoped);

my $ROUNDS = 9;

# It spoke JSON only.
my $RELEASE = 'b0231ff';

sub _filled ($size) {
    my $registry = registry()->write_all(members()->puts('/api', 1 .. $size));

    release($registry->pid);

    return $registry;
}

# Milliseconds of etcd's CPU time, until it is idle again.
sub _cost ($registry, $work) {
    settle($registry->pid);

    my $before = cpu($registry->pid);

    $work->();
    settle($registry->pid);

    return 1000 * (cpu($registry->pid) - $before);
}

sub _costs () {
    my $size = scaled(50_000);
    my $registry = _filled($size);
    my $wire = $registry->wire;
    my %costs;

    my %rivals = (
        'one JSON listing' => sub { $wire->ask('/v3/kv/range', range('/api')) },
        'a start by gRPC'  => sub { cold_start({}, $registry, '', '/api') },
        'a start by JSON'  =>
            sub { cold_start({}, $registry, 'protocol json;', '/api') },
    );

    for my $name ((sort keys %rivals) x $ROUNDS) {
        scoped(
            sub { push $costs{$name}->@*, _cost($registry, $rivals{$name}) });
    }

    my $title = "etcd's CPU, $size members";
    my $share = sub ($name) { ratio(@costs{ $name, 'one JSON listing' }) };

    figure("$title: $_", $costs{$_}, 'ms') for sort keys %rivals;
    figure("$title: by JSON to the listing",
        $share->('a start by JSON'), 'times');
    at_most(0.35, "$title: by gRPC to the listing",
        $share->('a start by gRPC'), 'times');

    return;
}

# Returns the folder of its modules, or nothing if git does not have it.
sub _release () {
    my $dir = built($RELEASE);

    return "$dir/build" if -e "$dir/build/ngx_registry_module.so";
    return if (run_command(qw(git cat-file -e), $RELEASE))[0];

    mkdir $dir;

    system('sh', '-ec', 'git archive "$1" | tar -x -C "$2"; '
        . 'MAKEFLAGS= make -s -j2 -C "$2" all >/dev/null', 'sh', $RELEASE, $dir)
        == 0 or die "commit $RELEASE could not be built\n";

    return "$dir/build";
}

sub _times () {
    my $release = _release()
        or return say "Commit $RELEASE is not in git, so nothing is compared.";

    my $size = scaled(100_000);
    my $registry = _filled($size);
    my %builds = (now => $ENV{TEST_REGISTRY_BUILD}, $RELEASE => $release);
    my %samples = map { $_ => {} } keys %builds;

    for my $name ((sort keys %builds) x $ROUNDS) {
        local $ENV{TEST_REGISTRY_BUILD} = $builds{$name} // 'build';

        settle($registry->pid);
        scoped(sub { cold_start($samples{$name}, $registry, '', '/api') });
    }

    for my $name (sort keys %builds) {
        figure("$size members, $name: $_", $samples{$name}{$_}, 'ms')
            for sort keys $samples{$name}->%*;
    }

    at_most(0.5, "$size members: ready, now to $RELEASE",
        ratio(map { $samples{$_}{'nginx ready'} } 'now', $RELEASE), 'times');

    return;
}

sub run () {
    scoped($_) for \&_costs, \&_times;

    return;
}

1;
