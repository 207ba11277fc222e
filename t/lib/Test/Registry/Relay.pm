package Test::Registry::Relay;

# What Test::Registry::Link is for TCP, for questions and answers over UDP.

use v5.36;

use Exporter qw(import);
use IO::Select;
use IO::Socket::INET;
use Time::HiRes qw(sleep);

use Test::Registry::Files qw(append_file read_file temp_dir write_file);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(spawn);

our @EXPORT_OK = qw(relay_to);

# A server that restarts refuses for a moment, which the relay rides out.
my ($TRIES, $PAUSE) = (50, 0.01);

sub relay_to ($target) {
    my $self = bless {
        target => $target,
        port   => free_port(),
        dir    => temp_dir('relay'),
    }, __PACKAGE__;

    return $self->restore;
}

sub address ($self) { return "127.0.0.1:$self->{port}" }

# The datagrams that clients have sent.
sub accepted ($self) { return length read_file("$self->{dir}/count") }

# There are no connections that could go silent by themselves.
sub silence ($self) { return $self }

# Datagrams are refused.
sub cut ($self) {
    (delete $self->{process} // return $self)->stop('KILL');

    return $self;
}

# Datagrams vanish.
sub hang ($self) {
    $self->restore;
    write_file("$self->{dir}/hanging");

    return $self;
}

sub restore ($self) {
    unlink "$self->{dir}/hanging";

    return $self if $self->{process};

    unlink "$self->{dir}/ready";

    $self->{process} = spawn(sub { $self->_serve });
    $self->{process}
        ->wait_ready('the relay listens', sub { -e "$self->{dir}/ready" });

    return $self;
}

sub _serve ($self) {
    my $socket =
        IO::Socket::INET->new(LocalAddr => $self->address, Proto => 'udp')
        or die "cannot bind: $!\n";

    write_file("$self->{dir}/ready");

    while (my $client = $socket->recv(my $question, 4096)) {
        append_file("$self->{dir}/count", '.');

        next if -e "$self->{dir}/hanging";

        send $socket, $self->_ask($question) // next, 0, $client;
    }

    return;
}

sub _ask ($self, $question) {
    my $server = IO::Socket::INET->new(PeerAddr => $self->{target},
        Proto => 'udp') // return;

    for (1 .. $TRIES) {
        my $answer;

        send $server, $question, 0;

        return $answer
            if IO::Select->new($server)->can_read(10 * $PAUSE)
            && $server->recv($answer, 4096);

        sleep $PAUSE;
    }

    return;
}

1;
