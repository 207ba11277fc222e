package Test::Registry::Driver::Nacos;

# Nacos knows an instance by its address, so names go unused.

use v5.36;

use parent 'Test::Registry::Driver';

use Test::Registry::Link qw(link_to);
use Test::Registry::Nacos qw($GRPC_OFFSET);

sub new ($class, $nacos, $protocol) {
    return bless { nacos => $nacos, protocol => $protocol }, $class;
}

sub server     ($self) { return $self->{nacos} }
sub type       ($self) { return 'nacos' }
sub title      ($self) { return "nacos, $self->{protocol}" }
sub protocol   ($self) { return $self->{protocol} }
sub new_link   ($self) { return link_to($self->address, $GRPC_OFFSET) }
sub address    ($self) { return $self->{nacos}->address }
sub secret     ($self) { return $self->{nacos}->password }
sub denial     ($self) { return qr/cannot log in as .* may be wrong/ }
sub has_events ($self) { return $self->{protocol} ne 'json' }
sub stop       ($self) { return $self->{nacos}->crash }
sub start      ($self) { return $self->{nacos}->start }
sub wipe       ($self) { return $self->{nacos}->wipe }

sub directives ($self, $address, $file) {
    my $user = $self->{nacos}->user;

    return "server http://$address; user $user; password_file $file;"
        . "poll_interval 200ms; protocol $self->{protocol};";
}

sub path ($self, $service) {
    return $service;
}

sub put ($self, $service, $name, $address, $state) {
    return $self->{nacos}->register($service, $address,
        enabled => $state eq 'up' ? 'true' : 'false');
}

sub del ($self, $service, $name, $address) {
    return $self->{nacos}->deregister($service, $address);
}

sub put_bad ($self, $service) {
    $self->put($service, 'bad', '127.0.0.9:0', 'up');

    return 'port_zero';
}

sub registrant ($self, $service, $name, $address) {
    my $nacos = $self->{nacos};

    $nacos->register($service, $address, ephemeral => 'true');

    return $self->beating(sub { $nacos->beat($service, $address) });
}

1;
