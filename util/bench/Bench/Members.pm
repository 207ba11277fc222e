package Bench::Members;

# Numbered members, all served by one backend.c.

use v5.36;

use Exporter qw(import);
use Socket qw(inet_ntoa);

use Bench::Machine qw(built);
use Bench::Registry qw(del put);
use Test::Registry::Files qw(read_file temp_dir);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(spawn);

our @EXPORT_OK = qw(key members);

my $FIRST = 0x7f10_0000;

# Takes "sick" for members that differ, as backend.c says.
sub members (@kind) {
    my $self = bless { port => free_port(), file => temp_dir() . '/counts' },
        __PACKAGE__;

    $self->{process} = spawn(built('backend'), $self->@{qw(port file)}, @kind)
        ->wait_ready('the backend listens', sub { -s $self->{file} });

    return $self;
}

sub key ($path, $number) {
    return sprintf '%s/member-%07d', $path, $number;
}

sub address ($self, $number) {
    return inet_ntoa(pack 'N', $FIRST + $number) . ":$self->{port}";
}

# The member that wrote this body.
sub number_of ($self, $body) {
    return unpack('N', $body) - $FIRST;
}

sub puts ($self, $path, @numbers) {
    return map { put(key($path, $_), $self->address($_)) } @numbers;
}

# These two return that many changes to a path of that size, after so many
# that are done.

# The oldest members leave, and as many new ones join.
sub turnover ($self, $path, $size, $done, $count) {
    return map { ($self->puts($path, $size + $_), del(key($path, $_))) }
        $done / 2 + 1 .. ($done + $count) / 2;
}

# One member after another gets the weight 2, until a tenth have followed it.
sub reweigh ($self, $path, $size, $done, $count) {
    my $weigh = sub ($n, $weight) {
        my $number = 1 + $n % $size;

        put(key($path, $number), $self->address($number) . " weight=$weight");
    };

    return map { ($weigh->($_, 2), $weigh->($_ - int($size / 10), 1)) }
        $done / 2 + 1 .. ($done + $count) / 2;
}

sub servers ($self, @numbers) {
    return join '', map { 'server ' . $self->address($_) . ";\n" } @numbers;
}

sub port        ($self) { return $self->{port} }
sub pid         ($self) { return $self->{process}->pid }
sub requests    ($self) { return unpack 'Q', read_file($self->{file}) }
sub connections ($self) { return unpack 'x8 Q', read_file($self->{file}) }

1;
