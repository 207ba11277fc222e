package Test::Registry::Driver::Kubernetes;

# Each registration is a slice.  nginx has the rights of the shipped manifest.

use v5.36;

use parent 'Test::Registry::Driver';

use Test::Registry::Backends;
use Test::Registry::Kubernetes qw(kubernetes);

sub new ($class) {
    my $server = kubernetes()->add_namespace('nginx')->add_namespace('shop')
        ->apply('conf/kubernetes-rbac.yaml');

    return bless {
        server => $server,
        token  => $server->token('nginx', 'nginx', 'first'),
    }, $class;
}

sub server  ($self) { return $self->{server} }
sub type    ($self) { return 'kubernetes' }
sub address ($self) { return $self->{server}->address }
sub secret  ($self) { return $self->{token} }
sub denial  ($self) { return qr/401/ }
sub stop    ($self) { return $self->{server}->crash }
sub start   ($self) { return $self->{server}->start }

sub cannot ($self, $case) {
    return if $case ne 'killed registrant' && $case ne 'mass expiry';
    return 'controllers write the slices, and no pod holds a session';
}

# The API server refuses loopback addresses.
sub backends ($self, $count) {
    return Test::Registry::Backends::backends($count,
        hosts => [ map {"192.0.2.$_"} 11 .. 10 + $count ]);
}

sub directives ($self, $address, $file) {
    return "server https://$address; token_file $file;"
        . 'ssl_trusted_certificate ' . $self->{server}->authority->file . ';';
}

sub path ($self, $service) {
    return "shop/$service";
}

sub put ($self, $service, $name, $address, $state) {
    my ($host, $port) = split /:/, $address;
    my $conditions = { ready => $state eq 'up' ? \1 : \0 };

    return $self->{server}->put_slice("shop/$service", "$service-$name",
        [ [ $host, conditions => $conditions ] ], port => $port);
}

sub del ($self, $service, $name, $address) {
    return $self->{server}->del_slice('shop', "$service-$name");
}

sub put_bad ($self, $service) {
    $self->put($service, 'bad', '192.0.2.9:0', 'up');

    return 'no_port';
}

1;
