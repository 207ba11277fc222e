package Test::Registry::HTTP2;

# Enough of HTTP/2 and protobuf to script either end of a gRPC connection.

use v5.36;

use Exporter qw(import);
use List::Util qw(pairmap);

our @EXPORT_OK = qw(
    frame header_block message protobuf read_frame $END_STREAM $PREFACE
);

our $PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
our $END_STREAM = 1;

my @TYPES = qw(
    data headers priority reset settings push ping goaway window
);

my %CODE = map { $TYPES[$_] => $_ } keys @TYPES;
my $END_HEADERS = 4;

sub frame ($type, $stream, $payload = '', $flags = 0) {
    $flags |= $END_HEADERS if $type eq 'headers';

    return substr(pack('N', length $payload), 1)
        . pack('CCN', $CODE{$type}, $flags, $stream) . $payload;
}

# Takes a function that returns so many bytes.  Returns the frame's type,
# stream, payload and flags, or nothing at the end.
sub read_frame ($take) {
    my $head = $take->(9);

    return if length $head < 9;

    my ($size, $code, $flags, $stream) = unpack 'NCCN', "\0$head";

    return $TYPES[$code] // $code, $stream, $take->($size), $flags;
}

# Names and values of under 127 bytes, without compression.
sub header_block (@pairs) {
    return join '', pairmap { pack 'x C/a C/a', $a, $b } @pairs;
}

sub message ($bytes) {
    return pack 'x N/a', $bytes;
}

sub _varint ($n) {
    use integer;

    return chr $n if $n >= 0 && $n < 128;

    return chr(128 | $n & 127) . _varint($n >> 7 & (1 << 57) - 1);
}

# Pairs of a field's number and its bytes, or a reference to its integer.
sub protobuf (@pairs) {
    return join '', pairmap {
        ref $b ? _varint($a << 3) . _varint($$b)
               : _varint($a << 3 | 2) . _varint(length $b) . $b
    } @pairs;
}

1;
