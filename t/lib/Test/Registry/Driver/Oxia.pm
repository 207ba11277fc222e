package Test::Registry::Driver::Oxia;

use v5.36;

use parent 'Test::Registry::Driver';

use JSON::XS qw(encode_json);

use Test::Registry::Oxia qw(oxia scripted);

sub new ($class) {
    return bless { oxia => oxia(token => scripted() && $class->secret) },
        $class;
}

sub type    ($self) { return 'oxia' }
sub address ($self) { return $self->{oxia}->address }
sub secret  ($self) { return 'oxia-token' }
sub denial  ($self) { return qr/malformed token/ }
sub stop    ($self) { return $self->{oxia}->crash }
sub start   ($self) { return $self->{oxia}->start }
sub wipe    ($self) { return $self->{oxia}->wipe }

sub cannot ($self, $case) {
    return if scripted() || $case ne 'wrong credentials';
    return 'a real server needs an OIDC provider for that';
}

sub directives ($self, $address, $file) {
    return "server $address; token_file $file;";
}

sub path ($self, $service) {
    return "/services/$service";
}

sub put ($self, $service, $name, $address, $state) {
    return $self->{oxia}->put("/services/$service/$name",
        encode_json({ address => $address, state => $state }));
}

sub del ($self, $service, $name, $address) {
    return $self->{oxia}->del("/services/$service/$name");
}

sub put_bad ($self, $service) {
    $self->put($service, 'bad', '127.0.0.9:0', 'up');

    return 'port_zero';
}

sub registrant ($self, $service, $name, $address) {
    my $oxia = $self->{oxia};
    my $session = $oxia->register("/services/$service/$name", $address, 3);

    return $self->beating(sub { $oxia->call(renew => $session) });
}

1;
