package Bench::Deletion;

# What it costs etcd to report one deletion of many keys.

use v5.36;

use Bench::Machine qw(cpu scaled settle);
use Bench::Members qw(members);
use Bench::Proxy qw(await_events await_members metric proxy upstreams);
use Bench::Registry qw(del_below registry txn);
use Bench::Report qw(at_most figure ratio);
use Test::Registry::Scope qw(scoped);

my $ROUNDS = 5;

# Each starts to follow /api, and returns a wait for the deletion's events.
sub _bare ($registry, $previous) {
    my $watch = $registry->watch('/api', $previous);

    return sub { $watch->next_message };
}

sub _module ($registry, $size, $reconnects) {
    my $nginx = await_members(proxy(
        main => $registry->block,
        http => upstreams(api => 'registry_watch main /api;'),
    ));

    return sub {
        await_events($nginx, remove => $size);
        $$reconnects += metric($nginx, 'reconnects_total');
    };
}

# Milliseconds of CPU time, of an etcd that has done nothing else.
sub _cost ($size, $follow) {
    my $registry = registry()->write_all(members()->puts('/api', 1 .. $size));
    my $await = $follow->($registry);

    settle($registry->pid);

    my $before = cpu($registry->pid);

    $registry->wire->ask('/v3/kv/txn', txn(del_below('/api')));
    $await->();
    settle($registry->pid);

    return 1000 * (cpu($registry->pid) - $before);
}

sub run () {

    # With previous values, etcd 3.4 is silent for tens of seconds.
    local $ENV{TEST_REGISTRY_TIMEOUT} = 300;

    my $size = scaled(20_000);
    my $reconnects = 0;
    my (%costs, $version);

    my %rivals = (
        'a bare watch'    => sub ($registry) { _bare($registry, 0) },
        'previous values' => sub ($registry) { _bare($registry, 1) },
        'the module'      => sub ($registry) {
            _module($registry, $size, \$reconnects);
        },
    );

    scoped(sub { $version = registry()->version });

    for my $name ((sort keys %rivals) x $ROUNDS) {
        scoped(sub { push $costs{$name}->@*, _cost($size, $rivals{$name}) });
    }

    my $title = "etcd $version, $size keys";
    my $to_bare = sub ($name) { ratio(@costs{ $name, 'a bare watch' }) };

    figure("$title: $_", $costs{$_}, 'ms') for sort keys %rivals;
    figure("$title: previous values to bare",
        $to_bare->('previous values'), 'times');
    at_most(3, "$title: the module to bare", $to_bare->('the module'), 'times');
    at_most(0, "$title: the module gave up its link", $reconnects, 'times');

    return;
}

1;
