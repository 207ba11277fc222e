package Test::Registry::Driver::NacosJava;

# Nacos's own server lets no service mix ephemeral and persistent instances.
# So all are ephemeral here, and lasting ones have an hour between heartbeats.

use v5.36;

use parent 'Test::Registry::Driver::Nacos';

sub cannot ($self, $case) {
    return $case eq 'registry restart' ? 'a start takes half a minute' : ();
}

sub can_wipe ($self) {
    return 0;
}

sub path ($self, $service) {
    return "$self->{protocol}-$service";
}

sub _register ($self, $service, $address, $ms, %fields) {
    my %limits = map { ("preserved.$_" => "$ms") }
        qw(heart.beat.timeout ip.delete.timeout);

    return $self->{nacos}->register($self->path($service), $address, %fields,
        ephemeral => 'true',
        metadata  => { %limits, 'preserved.heart.beat.interval' => '200' });
}

sub put ($self, $service, $name, $address, $state) {
    return $self->_register($service, $address, 3_600_000,
        enabled => $state eq 'up' ? 'true' : 'false');
}

sub del ($self, $service, $name, $address) {
    return $self->{nacos}
        ->deregister($self->path($service), $address, ephemeral => 'true');
}

sub registrant ($self, $service, $name, $address) {
    $self->_register($service, $address, 3000);

    return $self->beating(
        sub { $self->{nacos}->beat($self->path($service), $address) });
}

1;
