package Test::Registry::Ports;

# Hands out ports that no other test file can take.  The claim on a port is an
# abstract Unix socket, which holds across users and ends with the process.

use v5.36;

use Exporter qw(import);
use IO::Socket::INET;
use IO::Socket::UNIX;

our @EXPORT_OK = qw(free_port listen_on port_pair);

# Below the range from which the kernel picks ports for clients.
my ($FIRST, $COUNT) = (10_000, 22_000);

my @claims;

sub free_port () {
    return _find(0);
}

# A free port, and with it the one that is so much higher, where a client may
# look for a second protocol.  That refuses connections until a test listens.
sub port_pair ($distance) {
    my $port = _find(0, $distance);

    push @claims, IO::Socket::INET->new(
        LocalAddr => '127.0.0.1:' . ($port + $distance),
        Proto     => 'tcp',
        ReuseAddr => 1,
    ) // die "cannot bind to the second port of $port: $!\n";

    return $port;
}

sub _find (@distances) {
    state $next = $$ * 97;

    for (1 .. $COUNT) {
        my $port = $FIRST + $next++ % ($COUNT - $distances[-1]);
        my @got = map { _claim($port + $_) } @distances;

        next if @got < @distances;

        push @claims, @got;

        return $port;
    }

    die "no free port\n";
}

sub _claim ($port) {
    my $claim = IO::Socket::UNIX->new(
        Type  => SOCK_DGRAM,
        Local => "\0ngx_registry_test_port_$port",
    );

    return if !$claim || !_unused($port, 'tcp') || !_unused($port, 'udp');

    return $claim;
}

sub _unused ($port, $protocol) {
    return !!IO::Socket::INET->new(LocalPort => $port, Proto => $protocol);
}

sub listen_on ($port) {
    return IO::Socket::INET->new(
        LocalAddr => "127.0.0.1:$port",
        Listen    => 1024,
        ReuseAddr => 1,
    ) // die "cannot listen on port $port: $!\n";
}

1;
