package Test::Registry::Driver::Eureka;

# Eureka keeps nothing through a restart.  So a lasting entry has an hour's
# lease, and registers again afterwards, as a client does.

use v5.36;

use parent 'Test::Registry::Driver';

sub new ($class, $eureka) {
    return bless { eureka => $eureka, lasting => {} }, $class;
}

sub type       ($self) { return 'eureka' }
sub address    ($self) { return $self->{eureka}->address }
sub secret     ($self) { return $self->{eureka}->password }
sub denial     ($self) { return qr/401.*password may be wrong/ }
sub has_events ($self) { return 0 }
sub stop       ($self) { return $self->{eureka}->crash }

sub start ($self) {
    $self->{eureka}->start;
    $self->{eureka}->register(@$_) for values $self->{lasting}->%*;

    return $self;
}

sub directives ($self, $address, $file) {
    my $user = $self->{eureka}->user;

    return "server http://$address/eureka; user $user; password_file $file;"
        . 'poll_interval 200ms;';
}

sub path ($self, $service) {
    return $service;
}

sub put ($self, $service, $name, $address, $state) {
    my @entry = (3600, $service, $name, $address, status => uc $state);

    $self->{lasting}{"$service/$name"} = \@entry;

    return $self->{eureka}->register(@entry);
}

sub del ($self, $service, $name, $address) {
    delete $self->{lasting}{"$service/$name"};

    return $self->{eureka}->call(DELETE => "/eureka/apps/$service/$name");
}

sub put_bad ($self, $service) {
    $self->put($service, 'bad', '127.0.0.9:0', 'up');

    return 'port_zero';
}

sub registrant ($self, $service, $name, $address) {
    my ($eureka, @entry) = ($self->{eureka}, 2, $service, $name, $address);

    $eureka->register(@entry);

    return $self->beating(sub {
        $eureka->register(@entry)
            if $eureka->request(PUT => "/eureka/apps/$service/$name")->{status}
            eq '404';
    });
}

1;
