package Test::Registry::ConsulAgent;

# A scripted Consul agent that keeps services with TTL checks, in the words of
# version 1.22 or, with old => 1, of 1.7.  Its mode is the token that it wants.

use v5.36;

use parent 'Test::Registry::Daemon';

use Exporter qw(import);
use File::Basename qw(basename);
use JSON::XS qw(decode_json encode_json);
use Time::HiRes qw(time);

use Test::Registry::FakeHTTP qw(fake_http);
use Test::Registry::Files qw(read_file temp_dir write_file);

our @EXPORT_OK = qw(consul_agent);

sub consul_agent (%options) {
    my $self = bless { %options, data => temp_dir('agent') }, __PACKAGE__;

    $self->{http} = fake_http(sub ($request, @) { $self->_answer($request) });
    $self->{port} = $self->{http}->port;

    return $self;
}

sub http ($self) { return $self->{http} }

sub headers ($self) {
    my $token = $self->{http}->mode;

    return $token ? ('X-Consul-Token' => $token) : ();
}

sub wipe ($self) {
    unlink glob "$self->{data}/*";

    return $self;
}

sub _answer ($self, $request) {
    my $token = $request->{headers}{'x-consul-token'} // '';
    my $call = "$request->{method} $request->{path}";

    return [ 403, 'ACL not found' ] if $token ne ($request->{mode} // '');

    return [ 200, '[]', 'X-Consul-Index' => 1 ] if $call =~ m{^GET /v1/health/};
    return [ 200, {} ] if $call =~ m{^GET /v1/agent/services\?filter=};
    return [ 200, $self->_list($1) ]
        if $call =~ m{^GET /v1/agent/(services|checks)$};

    if ($call eq 'PUT /v1/agent/service/register') {
        return $self->_store(decode_json($request->{body}));
    }

    my ($verb, $id) = $call =~ m{^(\w+ /v1/agent/\S+)[/:]([\w-]+)$}
        or return [ 404, '' ];
    my $service = $self->_load($id) or return $self->_unknown($verb, $id);

    return [ 200, $service ]       if $verb eq 'GET /v1/agent/service';
    return $self->_store($service) if $verb =~ m{^PUT .*/check/pass/service$};
    return [ 404, '' ]             if $verb !~ m{^PUT .*/service/deregister$};

    unlink "$self->{data}/$id";

    return [ 200, '' ];
}

sub _unknown ($self, $verb, $id) {
    return [ 404, "unknown service ID: $id" ] if $verb =~ /^GET/;

    if ($verb =~ /check/) {
        return $self->{old}
            ? [ 500, qq(CheckID "service:$id" does not have associated TTL) ]
            : [ 404, qq(Unknown check ID "service:$id". Ensure that) ];
    }

    return $self->{old} ? [ 500, qq(Service "$id" does not exist) ]
                        : [ 404, qq(Unknown service ID "$id". Ensure that) ];
}

sub _store ($self, $service) {
    write_file("$self->{data}/$service->{ID}",
        encode_json({ %$service, passed => time }));

    return [ 200, '' ];
}

sub _load ($self, $id) {
    return eval { decode_json(read_file("$self->{data}/$id")) };
}

sub _list ($self, $what) {
    my @services = grep {defined} map { $self->_load(basename($_)) }
        grep {/-\d+$/} glob "$self->{data}/*";

    return { map { $_->{ID} => { %$_, Service => $_->{Name} } } @services }
        if $what eq 'services';

    return { map { ("service:$_->{ID}" => { Status => _status($_) }) }
            @services };
}

sub _status ($service) {
    my ($ttl) = $service->{Check}{TTL} =~ /^(\d+)ms$/;

    return time - $service->{passed} < $ttl / 1000 ? $service->{Check}{Status}
                                                   : 'critical';
}

1;
