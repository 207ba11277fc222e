package Test::Registry::Nginx;

# An nginx with the module, as its clients and its operator see it.

use v5.36;

use parent 'Test::Registry::Instance';

use Carp qw(croak);
use Exporter qw(import);
use JSON::XS qw(decode_json);
use List::Util qw(max uniq);

use Test::Registry::Client qw(http_get http_start);
use Test::Registry::Traffic;
use Test::Registry::Wait qw(eventually wait_until);

our @EXPORT_OK = qw(nginx);

sub nginx (%parts) {
    my $self = __PACKAGE__->new(%parts);

    return $parts{start} // 1 ? $self->start : $self;
}

sub get ($self, $path = '/', %options) {
    return http_get($self->port, $path, %options);
}

sub start_request ($self, $path = '/', %options) {
    return http_start($self->port, $path, %options);
}

sub who ($self, $path = '/', %options) {
    return $self->get($path, %options)->{who};
}

# Counts who answers.  The target is a path, in which %d stands for the
# request's number, or code that takes the number and returns who answered.
sub spread ($self, $target = '/', $requests = 40) {
    my %count;

    $count{ $self->_ask($target, $_) }++ for 1 .. $requests;

    return \%count;
}

sub _ask ($self, $target, $number) {
    return $target->($number) if ref $target;
    return $self->who($target =~ s/%d/$number/gr);
}

sub answering ($self, $target = '/', $requests = 40) {
    return [ sort keys $self->spread($target, $requests)->%* ];
}

sub traffic ($self, $target = '/', %options) {
    return Test::Registry::Traffic::traffic(
        sub ($number) { $self->_ask($target, $number) }, %options);
}

sub status ($self, $query = '') {
    my $reply = $self->get("/_status$query");

    $reply->{status} == 200 or croak "status answers $reply->{status}";

    return decode_json($reply->{body});
}

sub registry ($self, $name = 'main') {
    return $self->status->{registries}{$name} // croak "no registry $name";
}

# "stream:NAME" names a stream upstream.
sub upstream ($self, $name, $query = '') {
    my $kind = $name =~ s/^stream:// ? 'stream_upstreams' : 'upstreams';

    return $self->status($query)->{$kind}{$name} // croak "no upstream $name";
}

# Workers wait only a second for a first listing, which a busy machine may miss.
sub listed ($self, $name = 'api') {
    wait_until("$name is listed", sub { $self->upstream($name)->{ready} });

    return $self;
}

sub members ($self, $name) {
    return [ sort map { $_->{address} } $self->upstream($name)->{members}->@* ];
}

sub excluded ($self, $name) {
    my $entries = $self->upstream($name)->{excluded};

    return { map { $_->{key} => $_->{reason} } @$entries };
}

sub members_are ($self, $upstream, $addresses, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually(sub { $self->members($upstream) },
        [ sort @$addresses ], $name);
}

sub excluded_are ($self, $upstream, $reasons, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually(sub { $self->excluded($upstream) }, $reasons, $name);
}

sub answers_are ($self, $target, $addresses, $name) {
    my $requests = max(40, 10 * @$addresses);

    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually(sub { $self->answering($target, $requests) },
        [ uniq sort @$addresses ], $name);
}

sub logs ($self, $pattern, $name, $mark = 0) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    my $found = sub { ($self->log_lines($pattern, $mark))[0] };

    return eventually($found, qr/$pattern/, $name);
}

1;
