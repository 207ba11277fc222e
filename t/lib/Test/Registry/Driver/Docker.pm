package Test::Registry::Driver::Docker;

# Each registration is a container of the scripted engine, and the secret is
# the key of a client certificate.  A subclass has other containers.

use v5.36;

use parent 'Test::Registry::Driver';

use Test::Registry::CA qw(ca);
use Test::Registry::FakeDocker qw(fake_docker);
use Test::Registry::Files qw(read_file);

sub new ($class, $make = \&fake_docker) {
    my $ca = ca();

    return bless {
        ca     => $ca,
        client => $ca->issue(cn => 'nginx'),
        engine => $make->(tls => $ca),
    }, $class;
}

sub type    ($self) { return 'docker' }
sub address ($self) { return $self->{engine}->address }
sub secret  ($self) { return read_file($self->{client}{key}) }
sub denial  ($self) { return qr/private key/ }
sub stop    ($self) { return $self->{engine}->crash }
sub start   ($self) { return $self->{engine}->start }

sub cannot ($self, $case) {
    return $case eq 'mass expiry' ? 'no container holds a lease' : ();
}

sub directives ($self, $address, $file) {
    return "server https://$address; ssl_certificate_key $file;"
        . "ssl_certificate $self->{client}{certificate};"
        . 'ssl_trusted_certificate ' . $self->{ca}->file . ';';
}

sub path ($self, $service) {
    return $service;
}

sub put ($self, $service, $name, $address, $state) {
    my ($host, $port) = split /:/, $address;

    return $self->{engine}->run("$service-$name",
        labels   => { 'registry.service' => $service },
        networks => { bridge      => $host },
        ports    => { "$port/tcp" => undef },
        health   => $state eq 'up' ? 'healthy' : 'unhealthy');
}

sub del ($self, $service, $name, $address) {
    return $self->{engine}->end("$service-$name");
}

sub put_bad ($self, $service) {
    $self->put($service, 'bad', '127.0.0.1:none', 'up');

    return 'no_port';
}

sub registrant ($self, @entry) {
    $self->put(@entry, 'up');

    return bless sub { $self->del(@entry) }, __PACKAGE__ . '::Container';
}

sub Test::Registry::Driver::Docker::Container::stop ($end, $signal) {
    return $end->();
}

1;
