package Test::Registry::Driver::Engine;

# Each registration is an idle container of a real engine, on the host's
# network, whose label names the port of a backend.  One that is down is paused.

use v5.36;

use parent 'Test::Registry::Driver::Docker';

use Test::Registry::Backends;
use Test::Registry::Engine qw(engine);
use Test::Registry::Scope qw(on_leave);

sub new ($class, $kind) {
    return $class->SUPER::new(sub (@options) { engine($kind, @options) });
}

sub server ($self) { return $self->{engine} }
sub title  ($self) { return $self->server->kind }

sub cannot ($self, $case) {
    return "Debian's Podman has no TLS, and so no credentials"
        if $self->title eq 'podman' && $case eq 'wrong credentials';

    return $self->SUPER::cannot($case);
}

sub directives ($self, $address, $file) {
    return "server http://$address;" if $self->title eq 'podman';
    return $self->SUPER::directives($address, $file);
}

# They differ by their ports alone.
sub backends ($self, $count) {
    $self->{addresses} = [ map {
        Test::Registry::Backends::backends(1, hosts => ['127.0.0.1'])->address
    } 1 .. $count ];

    return $self;
}

sub addresses ($self) {
    return $self->{addresses}->@*;
}

sub put ($self, $service, $name, $address, $state) {
    my $before = $self->{states}{"$service-$name"};

    $self->{states}{"$service-$name"} = $state;

    return $self->server
        ->order("$service-$name", $state eq 'up' ? 'unpause' : 'pause')
        if $before;

    on_leave(sub { $self->del($service, $name, $address) });

    return $self->server->run("$service-$name",
        HostConfig => { NetworkMode => 'host' },
        Labels     => {
            'registry.service' => $service,
            'registry.port'    => $address =~ s/.*://r,
        });
}

sub del ($self, $service, $name, $address) {
    delete $self->{states}{"$service-$name"} or return;

    return $self->server->remove("$service-$name");
}

sub put_bad ($self, $service) {
    $self->SUPER::put_bad($service);

    return 'bad_port';
}

1;
