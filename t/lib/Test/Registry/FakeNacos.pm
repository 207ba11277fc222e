package Test::Registry::FakeNacos;

# A scripted gRPC port of Nacos, for what no real server does on cue.

use v5.36;

use Exporter qw(import);
use IO::Select;
use JSON::XS qw(decode_json encode_json);
use POSIX qw(_exit);

use Test::Registry::Files qw(append_file read_file temp_dir write_file);
use Test::Registry::HTTP2 qw(
    frame header_block message protobuf read_frame $END_STREAM $PREFACE
);
use Test::Registry::Nacos qw($GRPC_OFFSET);
use Test::Registry::Ports qw(listen_on port_pair);
use Test::Registry::Process qw(spawn);
use Test::Registry::Scope qw(on_leave);

our @EXPORT_OK = qw(fake_nacos);

my @HEAD = (':status' => 200, 'content-type' => 'application/grpc');

# The script gets each unary request (its fields, and type, token and mode) and
# the server.  It returns the response's fields, or nothing for plain success.
# The port is that of HTTP, which is left to the caller.
sub fake_nacos ($script, $port = port_pair($GRPC_OFFSET)) {
    my $self = bless { dir => temp_dir('nacos'), port => $port }, __PACKAGE__;
    my $process = spawn(sub { $self->_serve($script) });

    on_leave(sub {
        my $errors = $process->output;
        die "the fake server's script failed: $errors\n" if $errors;
    });

    $process->wait_ready('the fake server listens',
        sub { -e "$self->{dir}/requests" });

    return $self;
}

sub port ($self) { return $self->{port} }
sub url  ($self) { return "http://127.0.0.1:$self->{port}" }

sub set_mode ($self, $mode) {
    write_file("$self->{dir}/mode", $mode);

    return $self;
}

# Those of a type, answers on the stream included.
sub requests ($self, $type) {
    return grep { $_->{type} eq $type }
        map { decode_json($_) } read_file("$self->{dir}/requests") =~ /(.*)\n/g;
}

# Sends on the streams that are open; a text goes as it is.
sub tell_clients ($self, $type, $body) {
    my $text = ref $body ? encode_json($body) : $body;

    append_file("$self->{dir}/outbox", "$type $text\n");

    return $self;
}

# For a script: sends what was told, and waits until the client reacts.
sub await_answer ($self) {
    $self->relay;

    while (1) {
        my ($kind, $id, $bytes) =
            read_frame(sub ($size) { $self->_take($size) });

        last if $kind eq 'data' && $id == $self->{stream} && length $bytes;
    }

    return $self;
}

sub hang_up ($self) {
    return $self->tell_clients(close => '');
}

sub _serve ($self, $script) {
    my $listener = listen_on($self->{port} + $GRPC_OFFSET);

    local $SIG{CHLD} = 'IGNORE';
    local $SIG{PIPE} = sub { _exit(0) };

    write_file("$self->{dir}/requests");

    while ($self->{socket} = $listener->accept) {
        next if fork // die "fork: $!\n";

        close $listener;
        eval { $self->_converse($script); 1 } or print {*STDERR} $@;
        _exit(0);
    }

    return;
}

sub _take ($self, $size) {
    my $bytes = '';

    while (length $bytes < $size) {
        $self->relay until IO::Select->new($self->{socket})->can_read(0.02);

        sysread $self->{socket}, $bytes, $size - length $bytes, length $bytes
            or _exit(0);
    }

    return $bytes;
}

sub _converse ($self, $script) {
    my ($socket, %input) = $self->{socket};

    $self->{sent} = length read_file("$self->{dir}/outbox");
    $self->_take(length $PREFACE);
    $socket->print(frame(settings => 0), frame(window => 0, pack 'N', 1 << 30));

    while (1) {
        my ($kind, $id, $bytes, $flags) =
            read_frame(sub ($size) { $self->_take($size) });

        $socket->print(frame(settings => 0, '', 1))
            if $kind eq 'settings' && !$flags;

        next if $kind ne 'data';

        $input{$id} .= $bytes;

        while (length $input{$id} >= 5) {
            my $size = 5 + unpack 'xN', $input{$id};

            last if length $input{$id} < $size;

            $self->_answer($script, $id,
                substr(substr($input{$id}, 0, $size, ''), 5));
        }
    }

    return;
}

# Every field of Nacos's messages has a length.
sub _fields ($bytes) {
    my %fields;

    while ($bytes =~ s/^(.)([\x80-\xff]*.)//s) {
        my ($number, $size) = (ord($1) >> 3, 0);

        $size = $size << 7 | $_ & 127 for reverse unpack 'C*', $2;
        $fields{$number} = substr $bytes, 0, $size, '';
    }

    return \%fields;
}

sub _answer ($self, $script, $id, $bytes) {
    my ($metadata, $body) = map { _fields($_) } _fields($bytes)->@{ 2, 3 };

    my $request = {
        decode_json($body->{2})->%*,
        type  => $metadata->{3},
        ip    => $metadata->{8},
        token => _fields($metadata->{7} // '')->{2} // '',
        mode  => read_file("$self->{dir}/mode"),
    };

    $self->{stream} = $id if $request->{type} eq 'ConnectionSetupRequest';

    if ($id != ($self->{stream} // 0)) {
        my $reply = $script->($request, $self) || {};

        $self->_send($id, $request->{type} =~ s/Request/Response/r,
            ref $reply ? encode_json({ resultCode => 200, %$reply }) : $reply);

        $self->{socket}->print(frame(headers => $id,
            header_block('grpc-status' => 0), $END_STREAM));
    }

    return append_file("$self->{dir}/requests", encode_json($request) . "\n");
}

# Sends at once what was told.
sub relay ($self) {
    return if !$self->{stream};

    my $news = substr read_file("$self->{dir}/outbox"), $self->{sent};

    for my $line ($news =~ /(.*\n)/g) {
        my ($type, $text) = $line =~ /(\w+) (.*)/;

        _exit(0) if $type eq 'close';

        $self->{sent} += length $line;
        $self->_send($self->{stream}, $type, $text);
    }

    return;
}

sub _send ($self, $id, $type, $text) {
    my $bytes = message(
        protobuf(2 => protobuf(3 => $type), 3 => protobuf(2 => $text)));

    return $self->{socket}->print(
        $self->{begun}{$id}++ ? () : frame(headers => $id, header_block(@HEAD)),
        map { frame(data => $id, $_) } unpack '(a16000)*', $bytes);
}

1;
