package Test::Registry::Link;

# A TCP proxy that stands for the network between nginx and a server.

use v5.36;

use Exporter qw(import);
use IO::Select;
use IO::Socket::INET;
use Socket qw(IPPROTO_TCP TCP_NODELAY);
use Time::HiRes qw(sleep);

use Test::Registry::Ports qw(free_port listen_on port_pair);
use Test::Registry::Process qw(spawn);

our @EXPORT_OK = qw(link_to);

my $BUFFER = 256 * 1024;

# With a distance, it also joins the ports that are so much higher.
sub link_to ($target, $distance = 0) {
    pipe my $commands, my $to_proxy   or die "pipe: $!\n";
    pipe my $replies,  my $from_proxy or die "pipe: $!\n";

    my $self = bless {
        target   => $target =~ s{^\w+://}{}r,
        port     => $distance ? port_pair($distance) : free_port(),
        offsets  => [ 0, $distance || () ],
        to_proxy => $to_proxy,
        replies  => $replies,
    }, __PACKAGE__;

    $self->{process} = spawn(sub { $self->_serve($commands, $from_proxy) });
    close $from_proxy;

    return $self->restore;
}

sub port    ($self) { return $self->{port} }
sub address ($self) { return "127.0.0.1:$self->{port}" }

sub url ($self, $scheme = 'http') {
    return "$scheme://" . $self->address;
}

# Closes the connections, and refuses new ones.
sub cut ($self) { $self->_ask('cut'); return $self }

# The present connections carry nothing ever again; new ones work.
sub silence ($self) { $self->_ask('silence'); return $self }

# As silence, and new connections are accepted but carry nothing either.
sub hang ($self) { $self->_ask('hang'); return $self }

# Bytes take at least 50 ms each way from here on.
sub slow ($self) { $self->_ask('slow'); return $self }

# New connections work again.
sub restore ($self) { $self->_ask('restore'); return $self }

# The connections that clients hold open now, and all that they ever made.
sub connections ($self) { return ($self->_ask('count'))[0] }
sub accepted    ($self) { return ($self->_ask('count'))[1] }

sub _ask ($self, $command) {
    syswrite $self->{to_proxy}, "$command\n";

    sysread $self->{replies}, my $reply, 64
        or die 'the link died: ', $self->{process}->output, "\n";

    return split ' ', $reply;
}

# What follows runs in the proxy's process.  Each end of a connection has its
# socket, the bytes to write to it and, unless it is silent, the other end.

sub _serve ($self, $commands, $replies) {
    $self->@{qw(ends listeners accepted)} = ({}, {}, 0);

    while (1) {
        my @ends = values $self->{ends}->%*;

        my ($readable, $writable) = IO::Select->select(
            IO::Select->new($commands, values $self->{listeners}->%*,
                map { $_->{socket} } grep { _has_room($_) } @ends),
            IO::Select->new(
                map { $_->{socket} } grep { length $_->{pending} } @ends),
        );

        $self->_write($_) for map { $self->{ends}{$_} // () } @$writable;
        $self->_read($_)  for map { $self->{ends}{$_} // () } @$readable;

        sleep 0.05 if $self->{slow} && @$readable;

        for my $offset (keys $self->{listeners}->%*) {
            $self->_accept($offset)
                if grep { $_ == $self->{listeners}{$offset} } @$readable;
        }

        next if !grep { $_ == $commands } @$readable;

        sysread $commands, my $command, 64 or last;
        syswrite $replies, $self->_obey($command =~ s/\n//r);
    }

    return;
}

sub _has_room ($end) {
    return !$end->{other} || length $end->{other}{pending} < $BUFFER;
}

sub _obey ($self, $command) {
    my @ends = values $self->{ends}->%*;

    if ($command eq 'cut') {
        $self->_close($_) for @ends;
        close $_ for values $self->{listeners}->%*;
        $self->{listeners} = {};
    }
    elsif ($command eq 'slow') {
        $self->{slow} = 1;
    }
    elsif ($command ne 'count') {
        ($self->{listeners}{$_} //= listen_on($self->{port} + $_))->blocking(0)
            for $self->{offsets}->@*;
        $self->{hanging} = $command eq 'hang';
    }

    if ($command eq 'silence' || $command eq 'hang') {
        $_->@{qw(other pending closing)} = (undef, '', 0) for @ends;
    }

    return grep({ $_->{client} } @ends) . " $self->{accepted}\n";
}

sub _accept ($self, $offset) {
    my $client = $self->_add($self->{listeners}{$offset}->accept // return);
    my $target = $self->{target} =~ s/(\d+)$/$1 + $offset/er;

    $client->{client} = 1;
    $self->{accepted}++;

    return if $self->{hanging};

    my $server = $self->_add(IO::Socket::INET->new($target)
            // return $self->_close($client));

    $client->{other} = $server;
    $server->{other} = $client;

    return;
}

sub _add ($self, $socket) {
    $socket->blocking(0);
    $socket->setsockopt(IPPROTO_TCP, TCP_NODELAY, 1);

    return $self->{ends}{$socket} = { socket => $socket, pending => '' };
}

sub _read ($self, $end) {
    return if !$end->{socket}->opened;

    my $size = sysread($end->{socket}, my $bytes, $BUFFER);

    return if !defined $size && $!{EAGAIN};
    return $self->_close($end) if !$size;

    $end->{other}{pending} .= $bytes if $end->{other};

    return;
}

sub _write ($self, $end) {
    return if !$end->{socket}->opened;

    my $size = syswrite $end->{socket}, $end->{pending};

    return if !defined $size && $!{EAGAIN};
    return $self->_close($end) if !$size;

    substr $end->{pending}, 0, $size, '';

    $self->_close($end) if $end->{closing} && !length $end->{pending};

    return;
}

# The other end is closed too, once it has been sent what is due to it.
sub _close ($self, $end) {
    delete $self->{ends}{ $end->{socket} } or return;
    close $end->{socket};

    my $other = delete $end->{other} or return;

    $other->@{qw(other closing)} = (undef, 1);
    $self->_close($other) if !length $other->{pending};

    return;
}

1;
