package Bench::Load;

# A wrk that is frozen between measurements.  So it keeps its connections, and
# rivals can take short turns under the same conditions.

use v5.36;

use Exporter qw(import);
use List::Util qw(sum0);
use Time::HiRes qw(sleep);

use Bench::Machine qw(cpu);
use Test::Registry::Process qw(spawn);
use Test::Registry::Wait qw(now wait_until);

our @EXPORT_OK = qw(load);

my $CLIENTS = 32;

# Takes the proxy's port and pid, its members, how many paths to ask for, a
# subset, and how nice to be.  Returns once each path was asked for.
sub load (%fields) {
    my $self = bless {%fields}, __PACKAGE__;
    my $enough = $self->{members}->requests + $self->{paths};

    $self->{wrk} = spawn(
        qw(nice -n), $self->{nice} // 0,
        qw(wrk -t 1 -d 10m -s util/bench/keys.lua -c), $CLIENTS,
        "http://127.0.0.1:$self->{port}/", '--', $self->{paths},
        $self->{subset} // ());

    wait_until('the proxy is warm',
        sub { $self->{members}->requests >= $enough }, 120);

    kill STOP => $self->{wrk}->pid;

    return $self;
}

sub _counts ($self) {
    my $members = $self->{members};

    return cpu($self->{pid}), $members->requests, $members->connections, now();
}

# Runs while the code does.  Returns the proxy's microseconds of CPU time for a
# request, the share of requests that needed a new connection, and the share of
# the time in which it was busy.
sub during ($self, $code) {
    kill CONT => $self->{wrk}->pid;
    sleep 0.01;

    my @before = $self->_counts;

    $code->();
    wait_until('a request passes',
        sub { $self->{members}->requests > $before[1] });

    my ($cpu, $requests, $connections, $seconds) =
        map { $_ - shift @before } $self->_counts;

    kill STOP => $self->{wrk}->pid;
    sleep 0.01;

    return 1e6 * $cpu / $requests, $connections / $requests, $cpu / $seconds;
}

# Returns the number of failed requests.  A freeze counts as wrk's timeout, so
# those are left out.
sub stop ($self) {
    my $wrk = $self->{wrk};

    # Only a signal that reaches its main thread ends it.
    kill CONT => $wrk->pid;
    wait_until('wrk exits', sub { !$wrk->running || !kill INT => $wrk->pid });

    my $output = $wrk->output;

    $output =~ /\d+ requests in/ or die "wrk: $output\n";

    return sum0 $output =~ /(?:connect|read|write|responses:) (\d+)/g;
}

1;
