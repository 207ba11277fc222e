# The gRPC client, against replies that a real etcd cannot be made to give.

use v5.36;

use POSIX qw(_exit);

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_proxy registry_field watch_field);
use Test::Registry::Files qw(append_file);
use Test::Registry::HTTP2 qw(
    frame header_block message protobuf read_frame $END_STREAM $PREFACE
);
use Test::Registry::Ports qw(listen_on);

my ($one, $two) = ('127.0.0.2:80', '127.0.0.3:80');
my $HEADER = protobuf(1 => protobuf(3 => \5));
my @GRPC = (':status' => 200, 'content-type' => 'application/grpc');

sub head ($id) {
    return frame(headers => $id, header_block(@GRPC));
}

sub data ($id, $bytes) {
    return join '', map { frame(data => $id, $_) } unpack '(a16000)*', $bytes;
}

sub trailers ($id, $code, $text = '', @first) {
    return frame(headers => $id,
        header_block(@first, 'grpc-status' => $code, 'grpc-message' => $text),
        $END_STREAM);
}

sub reply ($id, $bytes) {
    return head($id) . data($id, $bytes) . trailers($id, 0);
}

sub kv ($key, $value) {
    return protobuf(1 => $key, 3 => \6, 5 => $value);
}

sub page ($value) {
    return message($HEADER . protobuf(2 => kv('/api/a', $value), 4 => \1));
}

sub created ($id) {
    return head($id) . data($id, message($HEADER . protobuf(2 => \1, 3 => \1)));
}

sub goaway ($id) {
    return frame(goaway => 0, pack 'NN', $id, 0);
}

my %GOOD = (
    probe    => sub ($id) { reply($id, message($HEADER)) },
    list     => sub ($id) { reply($id, page($one)) },
    watch    => \&created,
    progress =>
        sub ($id) { data($id, message($HEADER . protobuf(2 => \-1))) },
);

sub kind_of ($request) {
    return $request =~ /\x48\x01\z/ ? 'probe'
        : $request =~ /\x1a\0\z/    ? 'progress'
        : $request =~ /\x38.\z/s    ? 'watch'
        :                             'list';
}

# A handler returns the frames to send, and whether to close after them.
sub converse ($socket, $handlers) {
    my $take = sub ($size) { read($socket, my $bytes, $size); $bytes };

    $take->(length $PREFACE);
    print {$socket} frame(settings => 0), frame(settings => 0, '', 1);

    while (my ($type, $id, $payload) = read_frame($take)) {
        next if $type ne 'data' || !length $payload;

        my ($frames, $closes) = $handlers->{ kind_of($payload) }->($id);

        print {$socket} $frames;
        last if $closes;
    }

    return;
}

# The script gets the mode, and returns handlers in place of the good ones.
sub fake_etcd ($script) {
    my ($dir, $port) = (temp_dir(), free_port());

    spawn(sub {
        my $listener = listen_on($port);

        local @SIG{qw(CHLD PIPE)} = ('IGNORE') x 2;
        write_file("$dir/accepted");

        while (my $socket = $listener->accept) {
            append_file("$dir/accepted", '.');

            next if fork // die "fork: $!\n";

            converse($socket, { %GOOD, $script->(read_file("$dir/mode")) });
            _exit(0);
        }
    })->wait_ready('the fake server listens', sub { -e "$dir/accepted" });

    my $nginx = etcd_proxy("http://127.0.0.1:$port",
        timeout => '4s', registry => 'protocol grpc;');

    return $nginx, $dir;
}

sub sends ($bytes) {
    return sub ($id) { reply($id, $bytes) };
}

my $html = header_block(':status' => 502, 'content-type' => 'text/html');
my $event = protobuf(11 => protobuf(2 => kv('/api/b', $two)));

# The name, the kind of request, the reply, and the error that it must cause.
my @faults = (
    [
        'a status alone',
        probe => sub ($id) { trailers($id, 14, 'caf%C3%A9 100%25', @GRPC) },
        qr/: caf\S+ 100%$/m,
    ],
    [
        'an error page',
        probe => sub ($id) { frame(headers => $id, $html, $END_STREAM) },
        qr{: HTTP 502 \(text/html\)},
    ],
    [ 'silence',      probe => sub ($) {''},      qr/no answer within/ ],
    [ 'no message',   probe => sends(''),         qr/has no message/ ],
    [ 'no header',    probe => sends(message('')), qr/not etcd's/ ],
    [ 'five megabytes', probe => sends("\0\0\x50\0\0"), qr/is too large/ ],
    [ 'compression',  list => sends("\1\0\0\0\0"), qr/is compressed/ ],
    [ 'no protobuf',  list => sends(message('<html>')), qr/not valid proto/ ],
    [ 'two messages', list => sends(page($two) x 2), qr/more than one/ ],
    [ 'half of one',  list => sends(substr page($two), 0, -3), qr/inside a/ ],
    [
        'an entry of a gigabyte',
        list => sends("\0\x41\0\0\0\x12\x80\x80\x80\x80\x04"),
        qr/listing failed: a field is too large/,
    ],
    [
        'a page, then an error',
        list => sub ($id) {
            head($id) . data($id, page($two)) . trailers($id, 13);
        },
        qr/listing failed: gRPC status 13/,
    ],
    [
        'a reset',
        list => sub ($id) { head($id) . frame(reset => $id, pack 'N', 2) },
        qr/listing failed: .*INTERNAL_ERROR/,
    ],
    [
        'a closed connection',
        list => sub ($id) { return head($id) . data($id, page($two)), 1 },
        qr/listing failed: /,
    ],
    [
        'an error while it is open',
        progress => sub ($id) {
            trailers($id, 14, 'gone') . frame(reset => $id, pack 'N', 0);
        },
        qr/watch failed: gone/,
    ],
    [
        'an end, and a closed connection with it',
        progress => sub ($id) {
            return trailers($id, 0) . frame(reset => $id, pack 'N', 0), 1;
        },
        qr/watch failed: the (?:server ended|connection was closed)/,
    ],
    [
        'an end without a status, and a closed connection',
        progress => sub ($id) {
            return frame(data => $id, '', $END_STREAM)
                . frame(reset => $id, pack 'N', 0), 1;
        },
        qr/watch failed: the (?:reply has ended|connection was closed)/,
    ],
    [
        'half an event, and a closed connection',
        watch => sub ($id) {
            my $half = substr message(protobuf(2 => \1) . $event), 0, -1;

            return created($id) . data($id, $half), 1;
        },
        qr/watch failed: /,
    ],
    [ 'silence', progress => sub ($) {''}, qr/no answer within/ ],
);

scenario 'what is not an answer is an error, and members stay' => sub {
    my ($nginx, $dir) = fake_etcd(
        sub ($mode) { length $mode ? $faults[$mode]->@[ 1, 2 ] : () });

    $nginx->members_are('api', [$one], 'a good listing');

    for my $index (keys @faults) {
        my ($name, $kind, undef, $error) = $faults[$index]->@*;

        # A new watcher has no backoff, and has logged nothing yet.
        write_file("$dir/mode", $index);

        my $mark = $nginx->log_mark;

        $nginx->reload;
        $nginx->logs($error, "$kind: $name", $mark);

        is_deeply $nginx->members('api'), [$one], 'the member stays';
    }

    write_file("$dir/mode");
    eventually watch_field($nginx, 'state'), 'connected', 'it recovers';

    is_deeply [ $nginx->log_lines(qr/ left|\Q$two\E/) ], [],
        'no part of a bad reply was applied';
};

scenario 'a server that takes no more calls on a connection' => sub {
    my ($nginx, $dir) = fake_etcd(sub ($) {
        return (
            probe => sub ($id) {
                $GOOD{probe}->($id) . ($id > 5 ? goaway($id) : '');
            },
        );
    });

    eventually sub { -s "$dir/accepted" }, 3, 'gets them on another, twice';

    is watch_field($nginx, 'state')->(), 'connected', 'the watch goes on';
    is registry_field($nginx, 'reconnects')->(), 0, 'on one link';
};

done_testing();
