package Bench::Watch;

# A bare gRPC watch, which finds where each message ends and parses none.

use v5.36;

use parent 'Bench::Wire';

use Test::Registry::HTTP2 qw(
    frame header_block message protobuf read_frame $PREFACE
);

my $WINDOW = 2**31 - 1;
my $INITIAL_WINDOW_SIZE = 4;

sub open_on ($class, $port, $path, $previous) {
    my $self = $class->new($port);

    my $create = protobuf(1 => "$path/", 2 => "${path}0", 6 => \$previous);

    my $head = header_block(
        ':method'      => 'POST',
        ':scheme'      => 'http',
        ':authority'   => 'bench',
        ':path'        => '/etcdserverpb.Watch/Watch',
        'content-type' => 'application/grpc',
        te             => 'trailers',
    );

    $self->{data} = '';

    $self->{socket}->print($PREFACE
        . frame(settings => 0, pack 'nN', $INITIAL_WINDOW_SIZE, $WINDOW)
        . frame(window => 0, pack 'N', $WINDOW - 65_535)
        . frame(headers => 1, $head)
        . frame(data => 1, message(protobuf(1 => $create))));

    $self->next_message;

    return $self;
}

sub _more ($self) {
    my ($type, undef, $payload, $flags) =
        read_frame(sub ($size) { $self->take($size) });

    $self->{data} .= $payload if $type eq 'data';

    my %answers = (ping => $payload, settings => '');

    $self->{socket}->print(frame($type => 0, $answers{$type}, 1))
        if exists $answers{$type} && !$flags;

    return;
}

sub next_message ($self) {
    $self->_more while length $self->{data} < 5;

    my $size = 5 + unpack 'x N', $self->{data};

    $self->_more while length $self->{data} < $size;

    return substr $self->{data}, 0, $size, '';
}

sub await_key ($self, $key) {
    1 while index($self->next_message, $key) < 0;

    return;
}

1;
