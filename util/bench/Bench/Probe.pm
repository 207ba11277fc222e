package Bench::Probe;

# Times a change from its sending to its effect.  One member joins and leaves a
# path in turn.  nginx follows "/api", where a backup answers while the member
# is away.  A bare gRPC watch follows "/raw", so that neither waits while etcd
# encodes an event for the other.

use v5.36;

use Exporter qw(import);
use Time::HiRes qw(sleep);

use Bench::Members qw(key);
use Bench::Registry qw(del put txn);
use Bench::Wire;
use Test::Registry::Wait qw(default_timeout now);

our @EXPORT_OK = qw(
    await_routing probed_upstream routing_probe watching_probe
);

my ($MEMBER, $BACKUP) = (1, 2);

# Between requests, so that they leave the processor to the watcher.
my $PAUSE = 0.000_05;

sub probed_upstream ($members) {
    return 'registry_watch main /api; server ' . $members->address($BACKUP)
        . ' backup;';
}

# Asks through the function's connections until the member is there, or not.
sub await_routing ($members, $joined, $connection) {
    my $deadline = now() + default_timeout();
    my $who = sub { $members->number_of($connection->()->ask('/')) };

    while ($joined xor $who->() == $MEMBER) {
        die "a change was never routed\n" if now() > $deadline;
        sleep $PAUSE;
    }

    return;
}

sub _probe ($registry, $members, $path, $await) {
    return bless {
        members => $members,
        etcd    => $registry->wire,
        path    => $path,
        await   => $await,
    }, __PACKAGE__;
}

# Its clock stops when a reply has come by the new route.
sub routing_probe ($registry, $members, $nginx) {
    my $wire = Bench::Wire->new($nginx->port);

    return _probe($registry, $members, '/api',
        sub ($joined) { await_routing($members, $joined, sub {$wire}) });
}

# Its clock stops at the last byte of the event, which it does not parse.
# Like the module on a path that starts empty, it asks for no previous values.
sub watching_probe ($registry, $members) {
    my $watch = $registry->watch('/raw', 0);
    my $key = key('/raw', $MEMBER);

    return _probe($registry, $members, '/raw',
        sub ($) { $watch->await_key($key) });
}

# The other members of a burst are backups, and come first.
sub _changes ($self, $burst) {
    my @numbers = (map({ $BACKUP + $_ } 1 .. $burst - 1), $MEMBER);

    return map { del(key($self->{path}, $_)) } @numbers if !$self->{joined};

    return map {
        put(key($self->{path}, $_),
            $self->{members}->address($_) . ($_ == $MEMBER ? '' : ' backup'))
    } @numbers;
}

# Makes so many changes, so many to a transaction and without a pause.  Returns
# the milliseconds from the sending of the last transaction.
sub toggle ($self, $burst = 1, $each = $burst) {
    $self->{joined} = !$self->{joined};

    my @changes = $self->_changes($burst);

    $self->{etcd}->ask('/v3/kv/txn', txn(splice @changes, 0, $each))
        while @changes > $each;

    my $body = txn(@changes);
    my $start = now();

    $self->{etcd}->start('/v3/kv/txn', $body);
    $self->{await}->($self->{joined});

    my $time = 1000 * (now() - $start);

    $self->{etcd}->finish;

    return $time;
}

1;
