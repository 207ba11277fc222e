package Test::Registry::Consul;

# A real Consul server.

use v5.36;

use parent 'Test::Registry::Daemon';

use Exporter qw(import);
use JSON::XS qw(encode_json);
use version;

use Test::Registry::Daemon qw(installed);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Wait qw(wait_until);

our @EXPORT_OK = qw(consul);

my $ROOT_TOKEN = '00000000-0000-4000-8000-000000000001';

# Options: acl (deny by default), datacenter, dns (for dns_address), tls (a CA,
# for https_url).
sub consul (%options) {
    my $self = __PACKAGE__->new(%options,
        program => $ENV{TEST_CONSUL_BINARY} // installed('consul/bin/consul'));

    $self->{ports} = {
        http => $self->{port},
        dns  => $options{dns} ? free_port() : -1,
        map { $_ => free_port() } qw(server serf_lan serf_wan),
    };

    $self->{config} = write_file(temp_dir('consul') . '/config.json',
        encode_json({ $self->_tls($options{tls}), $self->_settings }));

    return $self->start;
}

sub _settings ($self) {
    my %acl = (
        enabled        => \1,
        default_policy => 'deny',
        tokens         => { master => $ROOT_TOKEN, agent => $ROOT_TOKEN },
    );

    my %ports = map { $_ => 0 + $self->{ports}{$_} } keys $self->{ports}->%*;

    return (
        server               => \1,
        bootstrap            => \1,
        node_name            => 'server',
        datacenter           => $self->{datacenter} // 'dc1',
        data_dir             => $self->{data},
        bind_addr            => '127.0.0.1',
        client_addr          => '127.0.0.1',
        ports                => \%ports,
        disable_update_check => \1,
        performance          => { raft_multiplier => 1 },
        $self->{acl} ? (acl => \%acl) : (),
    );
}

# The second port speaks TLS, and demands a client certificate.
sub _tls ($self, $ca) {
    my $pair = ($ca // return)->issue;

    $self->{ports}{https} = free_port();

    return (
        ca_file               => $ca->file,
        cert_file             => $pair->{certificate},
        key_file              => $pair->{key},
        verify_incoming_https => \1,
    );
}

sub https_url ($self) {
    return "https://127.0.0.1:$self->{ports}{https}";
}

sub dns_address ($self) {
    return "127.0.0.1:$self->{ports}{dns}";
}

sub command ($self) {
    return $self->{program}, 'agent', '-config-file', $self->{config};
}

sub headers ($self) {
    return $self->{acl} ? ('X-Consul-Token' => $ROOT_TOKEN) : ();
}

sub ready ($self) {
    return $self->call(GET => '/v1/health/service/consul?consistent')->@*
        && (!$self->{acl} || $self->call(GET => '/v1/acl/token/self'));
}

sub since ($self, $version) {
    my $own = $self->call(GET => '/v1/agent/self')->{Config}{Version};

    return version->parse("v$own") >= version->parse("v$version");
}

sub join_wan ($self, $other) {
    $self->call(
        PUT => "/v1/agent/join/127.0.0.1:$other->{ports}{serf_wan}?wan=1");

    wait_until('the other datacenter answers', sub {
        $self->call(GET => "/v1/catalog/nodes?dc=$other->{datacenter}");
    });

    return $self;
}

# The secret must have the form of a UUID.
sub add_token ($self, $secret, $rules) {
    $self->{policies}{$secret} = $self->call(PUT => '/v1/acl/policy',
        { Name => $secret, Rules => $rules })->{ID};

    $self->call(PUT => '/v1/acl/token',
        { SecretID => $secret, Policies => [ { Name => $secret } ] });

    return $self;
}

sub set_rules ($self, $secret, $rules) {
    return $self->call(PUT => "/v1/acl/policy/$self->{policies}{$secret}",
        { Name => $secret, Rules => $rules });
}

# Registers a service on an external node of its own, named as the instance.
# Options: status, node_status, node (its fields), and the service's fields.
sub register ($self, $service, $id, $address, %options) {
    my ($host, $port) = split /:/, $address;
    my ($status, $node_status, $node) =
        delete @options{qw(status node_status node)};

    return $self->call(PUT => '/v1/catalog/register', {
        Node    => "$service-$id",
        Address => '127.0.0.1',
        ($node // {})->%*,
        Service => {
            ID      => $id,
            Service => $service,
            Address => $host,
            Port    => 0 + $port,
            %options,
        },
        Checks => [
            { Name => 'own', ServiceID => $id, Status => $status // 'passing' },
            { Name => 'node', Status => $node_status // 'passing' },
        ],
    });
}

sub deregister ($self, $service, $id) {
    return $self->call(PUT => '/v1/catalog/deregister',
        { Node => "$service-$id" });
}

sub put ($self, $key, $value = '') {
    return $self->call(PUT => "/v1/kv/$key", $value);
}

sub del ($self, $key) {
    return $self->call(DELETE => "/v1/kv/$key");
}

# Writes the key under a new session, and returns the session.
sub acquire ($self, $key, $value) {
    my $session = $self->call(PUT => '/v1/session/create',
        { LockDelay => '1ms' })->{ID};

    wait_until("$key is acquired",
        sub { $self->put("$key?acquire=$session", $value) =~ /true/ });

    return $session;
}

sub end_session ($self, $session) {
    return $self->call(PUT => "/v1/session/destroy/$session");
}

1;
