package Test::Registry::ZooKeeperClient;

# A ZooKeeper session, in as much of the wire protocol as the tests need.

use v5.36;

use Carp qw(croak);
use IO::Select;
use IO::Socket::INET;
use List::Util qw(pairmap);

use Test::Registry::Wait qw(default_timeout);

my %OPERATION = (
    create => 1, delete => 2, get => 4, set => 5, acl => 7, children => 8,
    ping => 11, multi => 14, auth => 100, end => -11,
);

my ($NO_NODE, $NODE_EXISTS) = (-101, -110);
my ($ANY_VERSION, $ALL_RIGHTS, $BATCH) = (-1, 31, 500);

# Options: timeout in seconds, and resume, another client's "session".
sub new ($class, $address, %options) {
    my $self = bless {
        socket => IO::Socket::INET->new(PeerAddr => $address)
            // croak("cannot connect to $address: $!"),
    }, $class;

    my ($id, $password) = ($options{resume} // [0, "\0" x 16])->@*;

    $self->_send(pack 'l> q> l> q> N/a', 0, 0,
        1000 * ($options{timeout} // 600), $id, $password);

    my (undef, $granted, @session) = unpack 'l> l> q> N/a', $self->_receive;

    $granted > 0 or croak 'the session has expired';
    $self->{session} = \@session;

    return $self;
}

sub session ($self) {
    return $self->{session};
}

sub _send ($self, $packet) {
    print { $self->{socket} } pack 'N/a', $packet
        or croak "ZooKeeper is gone: $!";

    return;
}

sub _receive ($self) {
    return $self->_read(unpack 'N', $self->_read(4));
}

sub _read ($self, $length) {
    my $data = '';

    while (length $data < $length) {
        IO::Select->new($self->{socket})->can_read(default_timeout())
            or croak 'ZooKeeper is silent';
        sysread $self->{socket}, $data, $length - length $data, length $data
            or croak 'ZooKeeper is gone';
    }

    return $data;
}

# Returns the error code and the rest of the reply.
sub _try ($self, $name, $body = '') {
    my $xid = { ping => -2, auth => -4 }->{$name} // ++$self->{xid};

    $self->_send(pack 'l> l> a*', $xid, $OPERATION{$name}, $body);

    return unpack 'x12 l> a*', $self->_receive;
}

sub _call ($self, $name, $body = '') {
    my ($error, $reply) = $self->_try($name, $body);

    $error == 0 or croak "ZooKeeper answers $name with error $error";

    return $reply;
}

# A private node is for those with this session's credentials alone.
sub _acl ($private) {
    return pack 'N N N/a N/a', 1, $ALL_RIGHTS,
        $private ? ('auth', '') : ('world', 'anyone');
}

sub _data ($value) {
    return defined $value ? pack('N/a', $value) : pack('l>', -1);
}

sub _creation ($path, $value, %options) {
    my $flags = ($options{ephemeral} ? 1 : 0) | ($options{sequence} ? 2 : 0);

    return pack 'N/a a* a* N', $path, _data($value), _acl($options{private}),
        $flags;
}

sub _deletion ($path) {
    return pack 'N/a l>', $path, $ANY_VERSION;
}

sub _make_parents ($self, $path) {
    while ($path =~ m{.(?=/)}g) {
        $self->_try(create => _creation(substr($path, 0, pos $path), ''));
    }

    return;
}

# Creates or changes a node, and returns its path.  Options, for a new one:
# ephemeral, sequence, private.
sub put ($self, $path, $value, %options) {
    $self->_make_parents($path);

    my ($error, $reply) =
        $self->_try(create => _creation($path, $value, %options));

    return unpack 'N/a', $reply if $error == 0;

    $error == $NODE_EXISTS or croak "creating $path: error $error";
    $self->_call(set => pack 'N/a a* l>', $path, _data($value), $ANY_VERSION);

    return $path;
}

# Creates nodes that have one parent.
sub put_many ($self, @pairs) {
    $self->_make_parents($pairs[0]);

    my @steps = pairmap { [create => _creation($a, $b)] } @pairs;

    $self->_multi(splice @steps, 0, $BATCH) while @steps;

    return $self;
}

# Deletes and creates a node in one transaction.
sub recreate ($self, $path, $value, %options) {
    $self->_multi([delete => _deletion($path)],
        [create => _creation($path, $value, %options)]);

    return $self;
}

sub _multi ($self, @steps) {
    my $body = join '',
        map { pack 'l> C l> a*', $OPERATION{ $_->[0] }, 0, -1, $_->[1] } @steps;

    my $reply = $self->_call(multi => $body . pack 'l> C l>', -1, 1, -1);

    unpack('l>', $reply) != -1 or croak 'ZooKeeper refuses the transaction';

    return;
}

# Deletes the node and all below it.
sub del ($self, $path) {
    $self->del("$path/$_") for $self->children($path);

    return $self->delete_node($path);
}

sub delete_node ($self, $path) {
    $self->_try(delete => _deletion($path));

    return $self;
}

sub children ($self, $path) {
    my ($error, $reply) = $self->_try(children => pack 'N/a C', $path, 0);

    return if $error == $NO_NODE;

    $error == 0 or croak "listing $path: error $error";

    my @names = sort unpack 'N/(N/a)', $reply;

    return @names;
}

sub has ($self, $path) {
    my ($error) = $self->_try(get => pack 'N/a C', $path, 0);

    return $error != $NO_NODE;
}

# Returns the value and the session that owns the node, 0 if none does.
sub get ($self, $path) {
    my $reply = $self->_call(get => pack 'N/a C', $path, 0);

    return unpack 'N/a x44 q>', $reply;
}

sub set_private ($self, $path, $private) {
    $self->_call(acl => pack 'N/a a* l>', $path, _acl($private), $ANY_VERSION);

    return $self;
}

sub login ($self, $user, $password) {
    $self->_call(auth => pack 'N N/a N/a', 0, 'digest', "$user:$password");

    return $self;
}

sub ping ($self) {
    $self->_call('ping');

    return $self;
}

sub end ($self) {
    $self->_call('end');

    return $self;
}

1;
