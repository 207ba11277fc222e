package Test::Registry::DNS;

# A DNS server with the records and the faults that the test sets.

use v5.36;

use Exporter qw(import);
use IO::Select;
use IO::Socket::INET;
use JSON::XS qw(decode_json encode_json);

use Test::Registry::Files qw(append_file read_file temp_dir write_file);
use Test::Registry::Ports qw(free_port listen_on);
use Test::Registry::Process qw(spawn);

our @EXPORT_OK = qw(dns);

my $MAX_ALIASES = 12;

# Options: port; tcp => 0; chase => 0, to answer with an alias alone; soa, the
# TTL and the minimum of negative answers; additional, to send the addresses of
# targets; cut, to leave out what a datagram cannot hold and not say so.
sub dns (%options) {
    require Net::DNS;

    my $self = bless { tcp => 1, chase => 1, %options, dir => temp_dir('dns') },
        __PACKAGE__;

    $self->{port} //= free_port();

    $self->recover;

    spawn(sub { $self->_serve })
        ->wait_ready('DNS listens', sub { -e "$self->{dir}/queries" });

    return $self;
}

sub address ($self) {
    return "127.0.0.1:$self->{port}";
}

sub put ($self, $name, $addresses, $ttl = 1) {
    return $self->records($name,
        map { "$ttl " . (/:/ ? 'AAAA' : 'A') . " $_" } @$addresses);
}

# Replaces the records of a name with these, such as "1 SRV 0 0 80 a.test".
sub records ($self, $name, @records) {
    $self->{zone}{names}{ lc $name } = \@records;

    return $self->_publish;
}

sub del ($self, $name) {
    delete $self->{zone}{names}{ lc $name };

    return $self->_publish;
}

# Answers every query with this code, or with nothing for "silent".
sub fail ($self, $how = 'SERVFAIL') {
    $self->{zone}{failure} = $how;

    return $self->_publish;
}

# As fail, for one name and type, and also "refer".  Without a way it recovers.
sub fail_one ($self, $name, $type, $how = '') {
    $self->{zone}{failures}{"$name $type"} = $how;

    return $self->_publish;
}

# Leaves the queries for names in this domain unanswered.
sub hang ($self, $domain) {
    $self->{zone}{hung} = lc $domain;

    return $self->_publish;
}

# From now on, only addresses of this type come along with SRV records.
sub additional ($self, $type) {
    $self->{zone}{additional} = $type;

    return $self->_publish;
}

sub recover ($self) {
    return $self->fail('');
}

sub queries ($self, $name) {
    return scalar grep { $_ eq lc $name } $self->asked;
}

# The name in each query so far, in order.
sub asked ($self) {
    return split /\n/, read_file("$self->{dir}/queries");
}

sub _publish ($self) {
    write_file("$self->{dir}/zone", encode_json($self->{zone}));

    return $self;
}

sub _serve ($self) {
    my $udp = IO::Socket::INET->new(LocalAddr => $self->address, Proto => 'udp')
        or die "cannot bind: $!\n";
    my $tcp = $self->{tcp} ? listen_on($self->{port}) : 0;
    my $select = IO::Select->new($udp, $tcp || ());

    write_file("$self->{dir}/queries");

    while (my @ready = $select->can_read) {
        for my $socket (@ready) {
            if    ($socket == $udp)          { $self->_datagram($udp) }
            elsif ($socket == $tcp)          { $select->add($tcp->accept) }
            elsif (!$self->_stream($socket)) { $select->remove($socket) }
        }
    }

    return;
}

sub _datagram ($self, $socket) {
    my $client = $socket->recv(my $bytes, 4096) or return;
    my $query = Net::DNS::Packet->new(\$bytes)  or return;
    my $reply = $self->_answer($query)          or return;
    my $size = $query->edns->size || 512;

    $reply->pop('answer') while $self->{cut} && length $reply->data > $size;

    return send $socket, $reply->data($size), 0, $client;
}

# False once the client has closed.
sub _stream ($self, $socket) {
    sysread($socket, my $length, 2)                 or return 0;
    sysread($socket, my $bytes, unpack 'n', $length) or return 0;

    my $query = Net::DNS::Packet->new(\$bytes) or return 0;
    my $reply = $self->_answer($query)         or return 1;

    return print {$socket} pack 'n/a*', $reply->data;
}

sub _answer ($self, $query) {
    my ($question) = $query->question or return;
    my ($name, $type) = (lc $question->qname, $question->qtype);
    my $zone = decode_json(read_file("$self->{dir}/zone"));
    my $failure = $zone->{failure} || $zone->{failures}{"$name $type"} || '';

    append_file("$self->{dir}/queries", "$name\n");

    return if $failure eq 'silent';
    return if $zone->{hung} && $name =~ /\.\Q$zone->{hung}\E\b/;

    my $reply = $query->reply;

    $reply->header->ra(1);
    $reply->header->rcode($failure =~ /^[A-Z]/ ? $failure : 'NOERROR');
    $reply->push(authority => Net::DNS::RR->new('test 1 NS other.test'))
        if $failure eq 'refer';

    $self->_fill($reply, $zone, $question->qname, $type) if !$failure;

    return $reply;
}

sub _find ($names, $name, $types) {
    return map { Net::DNS::RR->new("$name $_") }
        grep {/^\d+ (?:$types) /} ($names->{ lc $name } // [])->@*;
}

sub _fill ($self, $reply, $zone, $name, $type) {
    my ($names, $along) = ($zone->{names}, $zone->{additional} // 'A|AAAA');

    for (1 .. $MAX_ALIASES) {
        my ($alias) = _find($names, $name, 'CNAME') or last;

        $reply->push(answer => $alias);
        $name = $alias->cname;

        return if !$self->{chase};
    }

    my @records = _find($names, $name, $type);

    $reply->header->rcode('NXDOMAIN') if !$names->{ lc $name };
    $reply->push(answer => @records);

    if (!@records && $self->{soa}) {
        my ($ttl, $minimum) = $self->{soa}->@*;

        $reply->push(authority => Net::DNS::RR->new(
            "test $ttl SOA ns.test root.test 1 1 1 1 $minimum"));
    }

    return if !$self->{additional} || $type ne 'SRV';

    return $reply->push(
        additional => map { _find($names, $_->target, $along) } @records);
}

1;
