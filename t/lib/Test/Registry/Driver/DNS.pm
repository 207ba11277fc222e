package Test::Registry::Driver::DNS;

# SRV records in dnsmasq.  One that is down is not published.

use v5.36;

use parent 'Test::Registry::Driver';

use Test::Registry::Dnsmasq qw(dnsmasq);
use Test::Registry::Relay qw(relay_to);

my %CANNOT = (
    'killed registrant' => 'records have no owner',
    'mass expiry'       => 'records have no leases',
    'wrong credentials' => 'DNS has no credentials',
);

sub new ($class) {
    return bless { server => dnsmasq(), lines => {} }, $class;
}

sub type       ($self) { return 'dns' }
sub address    ($self) { return $self->{server}->address }
sub secret     ($self) { return '' }
sub has_events ($self) { return 0 }
sub new_link   ($self) { return relay_to($self->address) }
sub stop       ($self) { return $self->{server}->stop }
sub start      ($self) { return $self->{server}->start }

sub cannot ($self, $case) {
    return $CANNOT{$case};
}

sub directives ($self, $address, $file) {
    return "server $address; min_ttl 100ms;";
}

sub path ($self, $service) {
    return "_$service._tcp.test";
}

sub put ($self, $service, $name, $address, $state) {
    my ($host, $port) = split /:/, $address;
    my $target = "$name.$service.test";

    return $self->del($service, $name, $address) if $state ne 'up';

    $self->{lines}{$target} = "host-record=$target,$host\n"
        . 'srv-host=' . $self->path($service) . ",$target,$port";

    return $self->_publish;
}

sub del ($self, $service, $name, $address) {
    delete $self->{lines}{"$name.$service.test"};

    return $self->_publish;
}

sub put_bad ($self, $service) {
    $self->put($service, 'bad', '127.0.0.9:0', 'up');

    return 'port_zero';
}

sub _publish ($self) {
    return $self->{server}->restart(values $self->{lines}->%*);
}

1;
