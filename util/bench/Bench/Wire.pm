package Bench::Wire;

# An HTTP connection that adds only microseconds to what it times.

use v5.36;

use IO::Socket::INET;
use Socket qw(IPPROTO_TCP SOL_SOCKET SO_RCVTIMEO TCP_NODELAY);

use Test::Registry::Wait qw(default_timeout);

sub new ($class, $port) {
    my $socket = IO::Socket::INET->new("127.0.0.1:$port")
        or die "cannot connect to port $port: $!\n";

    setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1;
    setsockopt $socket, SOL_SOCKET, SO_RCVTIMEO,
        pack('l!l!', default_timeout(), 0);

    return bless { socket => $socket, input => '' }, $class;
}

# With a body, the request is a POST.
sub start ($self, $path, $body = undef) {
    my $rest = "$path HTTP/1.1\r\nHost: bench\r\n";

    $self->{socket}->print(defined $body
        ? "POST ${rest}Content-Length: " . length($body) . "\r\n\r\n$body"
        : "GET $rest\r\n") or die "cannot send a request: $!\n";

    return $self;
}

sub _fill ($self) {
    sysread $self->{socket}, $self->{input}, 262_144, length $self->{input}
        or die "cannot read a reply: $!\n";

    return;
}

sub take ($self, $size) {
    $self->_fill while length $self->{input} < $size;

    return substr $self->{input}, 0, $size, '';
}

sub take_through ($self, $end) {
    my $at;

    $self->_fill while ($at = index $self->{input}, $end) < 0;

    return $self->take($at + length $end);
}

# Returns the status and the body.
sub finish ($self) {
    my $head = $self->take_through("\r\n\r\n");
    my ($status) = $head =~ / (\d+)/;

    return $status, $self->take($1) if $head =~ /^content-length: (\d+)/mi;

    my $body = '';

    while (my $size = hex $self->take_through("\r\n") =~ s/\r\n//r) {
        $body .= $self->take($size);
        $self->take(2);
    }

    $self->take(2);

    return $status, $body;
}

sub ask ($self, @request) {
    my ($status, $body) = $self->start(@request)->finish;

    return $status == 200 ? $body : die "$request[0]: $status $body\n";
}

1;
