package Test::Registry::DNS;

# A DNS server over UDP, with the A and AAAA records that the test sets.

use v5.36;

use Exporter qw(import);
use IO::Socket::INET;
use JSON::XS qw(decode_json encode_json);

use Test::Registry::Files qw(append_file read_file temp_dir write_file);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(spawn);

our @EXPORT_OK = qw(dns);

sub dns () {
    require Net::DNS;

    my $self = bless { dir => temp_dir('dns'), port => free_port() },
        __PACKAGE__;

    $self->recover;

    spawn(sub { $self->_serve })
        ->wait_ready('DNS listens', sub { -e "$self->{dir}/queries" });

    return $self;
}

sub address ($self) {
    return "127.0.0.1:$self->{port}";
}

sub put ($self, $name, $addresses, $ttl = 1) {
    $self->{zone}{names}{ lc $name } = { addresses => $addresses, ttl => $ttl };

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

# Leaves the queries for names in this domain unanswered.
sub hang ($self, $domain) {
    $self->{zone}{hung} = lc $domain;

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
    my $socket =
        IO::Socket::INET->new(LocalAddr => $self->address, Proto => 'udp')
        or die "cannot bind: $!\n";

    write_file("$self->{dir}/queries");

    while (my $client = $socket->recv(my $bytes, 4096)) {
        my $query = Net::DNS::Packet->new(\$bytes) or next;
        my $reply = $self->_answer($query)         or next;

        send $socket, $reply->data, 0, $client;
    }

    return;
}

sub _answer ($self, $query) {
    my ($question) = $query->question or return;
    my ($name, $type) = (lc $question->qname, $question->qtype);
    my $zone = decode_json(read_file("$self->{dir}/zone"));
    my $entry = $zone->{names}{$name};

    append_file("$self->{dir}/queries", "$name\n");

    return if $zone->{failure} eq 'silent';
    return if $zone->{hung} && $name =~ /\.\Q$zone->{hung}\E\b/;

    my $reply = $query->reply;

    $reply->header->ra(1);
    $reply->header->rcode(
        $zone->{failure} || ($entry ? 'NOERROR' : 'NXDOMAIN'));

    return $reply if $zone->{failure} || !$entry;

    for my $address ($entry->{addresses}->@*) {
        next if $type ne ($address =~ /:/ ? 'AAAA' : 'A');

        $reply->push(answer => Net::DNS::RR->new(
            $question->qname . " $entry->{ttl} $type $address"));
    }

    return $reply;
}

1;
