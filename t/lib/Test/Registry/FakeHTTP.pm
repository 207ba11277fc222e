package Test::Registry::FakeHTTP;

# A scripted HTTP server, for replies that no real one can be made to give.
# Each connection has a process of its own and carries one request.

use v5.36;

use Exporter qw(import);
use JSON::XS qw(decode_json encode_json);
use POSIX qw(_exit);

use Test::Registry::Files qw(append_file read_file temp_dir write_file);
use Test::Registry::Ports qw(free_port listen_on);
use Test::Registry::Process;
use Test::Registry::Scope qw(on_leave);

our @EXPORT_OK = qw(fake_http);

# The script takes the request (method, path, headers, body, number, mode) and
# the socket.  It returns [STATUS, BODY, HEADER => VALUE...], or nothing after
# writing to the socket itself.
sub fake_http ($script, $port = free_port()) {
    my $self = bless { dir => temp_dir('fake'), port => $port }, __PACKAGE__;

    return $self->own($script)->start;
}

# A subclass may listen elsewhere, and do a handshake before each request.
sub listener ($self)          { return listen_on($self->{port}) }
sub greet    ($self, $socket) { return 1 }

# It ends with the present scenario, whichever starts it again.
sub own ($self, $script) {
    $self->{script} = $script;

    on_leave(sub { $self->crash });

    return $self;
}

sub start ($self) {
    unlink "$self->{dir}/requests";

    $self->{process} = Test::Registry::Process->new(
        sub { $self->_serve($self->{script}) });

    $self->{process}->wait_ready('the fake server listens',
        sub { -e "$self->{dir}/requests" });

    return $self;
}

sub crash ($self) {
    my $process = delete $self->{process} or return $self;
    my $errors = $process->output;

    $process->stop('KILL');

    die "the fake server's script failed: $errors\n" if $errors;

    return $self;
}

sub port    ($self) { return $self->{port} }
sub address ($self) { return "127.0.0.1:$self->{port}" }
sub url     ($self) { return 'http://' . $self->address }

# The script's variables are copies, so this is how a test steers it.
sub set_mode ($self, $mode) {
    write_file("$self->{dir}/mode", $mode);

    return $self;
}

sub mode ($self) {
    return read_file("$self->{dir}/mode");
}

sub requests ($self) {
    return map { decode_json($_) }
        read_file("$self->{dir}/requests") =~ /(.*)\n/g;
}

sub _serve ($self, $script) {
    my $listener = $self->listener;
    my $number = 0;

    local $SIG{CHLD} = 'IGNORE';

    write_file("$self->{dir}/requests");

    while (my $socket = $listener->accept) {
        $number++;

        next if fork // die "fork: $!\n";

        close $listener;

        eval { $self->_answer($socket, $script, $number); 1 }
            or print {*STDERR} $@;

        _exit(0);
    }

    return;
}

sub _answer ($self, $socket, $script, $number) {
    $self->greet($socket) or return;

    my $request = _read_request($socket) or return;

    # The preface of HTTP/2, which a client may try first.
    if ($request->{method} eq 'PRI') {
        print {$socket} "HTTP/1.1 505 No\r\nContent-Length: 0\r\n\r\n";
        return;
    }

    $request->@{qw(number mode)} = ($number, $self->mode);
    append_file("$self->{dir}/requests", encode_json($request) . "\n");

    my $reply = $script->($request, $socket);

    return if ref $reply ne 'ARRAY';

    my ($status, $body, %headers) = @$reply;

    $body = encode_json($body) if ref $body;

    print {$socket} "HTTP/1.1 $status Scripted\r\nConnection: close\r\n",
        map({"$_: $headers{$_}\r\n"} sort keys %headers),
        'Content-Length: ', length $body, "\r\n\r\n", $body;

    return;
}

# Of a chunked body, which may never end, only the first chunk is read.
sub _read_request ($socket) {
    my $head = do { local $/ = "\r\n\r\n"; <$socket> };
    my ($method, $path) = ($head // '') =~ /^(\S+) (\S+)/ or return;
    my %headers;

    $headers{ lc $1 } = $2 while $head =~ /^([\w-]+): *(.*)\r$/mg;

    print {$socket} "HTTP/1.1 100 Continue\r\n\r\n" if $headers{expect};

    my $size = $headers{'transfer-encoding'}
        ? hex((<$socket> // 0) =~ s/\s+//r)
        : $headers{'content-length'} // 0;

    my $body = '';

    read($socket, $body, $size) if $size;

    return {
        method  => $method,
        path    => $path,
        headers => \%headers,
        body    => $body,
    };
}

1;
