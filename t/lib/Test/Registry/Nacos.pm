package Test::Registry::Nacos;

# r-nacos, a server with Nacos's v1 HTTP API and its gRPC protocol, with
# authentication on.  Load Test::Registry::Namespace first: it dials the
# addresses that are registered with it.

use v5.36;

use parent 'Test::Registry::Daemon';

use Carp qw(croak);
use Exporter qw(import);
use File::Path qw(remove_tree);
use JSON::XS qw(encode_json);
use List::Util qw(pairmap);
use URI::Escape qw(uri_escape);

use Test::Registry::Daemon qw(installed);
use Test::Registry::Files qw(temp_dir);
use Test::Registry::Ports qw(free_port port_pair);
use Test::Registry::Process qw(spawn);

our @EXPORT_OK = qw(nacos $GRPC_OFFSET);

# Clients find the gRPC port by this distance.
our $GRPC_OFFSET = 1000;

my @FORM = ('Content-Type' => 'application/x-www-form-urlencoded');

# Options: token_ttl, or java for Nacos's own server in place of r-nacos.
sub nacos (%options) {
    if ($options{java}) {
        require Test::Registry::NacosJava;

        return Test::Registry::NacosJava->new(%options)->start;
    }

    my $self = __PACKAGE__->new(%options,
        program => installed('rnacos/bin/rnacos'));

    $self->@{qw(port console_port)} = (port_pair($GRPC_OFFSET), free_port());

    return $self->start;
}

sub user     ($self) { return 'admin' }
sub password ($self) { return 'p&ss w=rd+%' }
sub context  ($self) { return $self->{context} // '/nacos' }

# Runs a program of t/clients/nacos, which uses Nacos's own Java client.
sub client ($self, $program, @arguments) {
    my ($jars, $home) = (installed('clients/nacos'), temp_dir('java'));

    return spawn(
        qw(java -Xmx128m -XX:+UseSerialGC -XX:TieredStopAtLevel=1),
        "-Duser.home=$home", "-Djava.io.tmpdir=$home",
        '-cp', "$jars/*", "t/clients/nacos/$program.java",
        $self->address, $self->user, $self->password, @arguments,
    );
}

sub command ($self) {
    my %settings = (
        SDK_HOST                       => '127.0.0.1',
        CONSOLE_HOST                   => '127.0.0.1',
        HTTP_PORT                      => $self->{port},
        GRPC_PORT                      => $self->{port} + $GRPC_OFFSET,
        HTTP_CONSOLE_PORT              => $self->{console_port},
        HTTP_WORKERS                   => 1,
        DATA_DIR                       => $self->{data},
        ENABLE_METRICS                 => 'false',
        ENABLE_OPEN_API_AUTH           => 'true',
        INIT_ADMIN_USERNAME            => $self->user,
        INIT_ADMIN_PASSWORD            => $self->password,
        API_LOGIN_TIMEOUT              => $self->{token_ttl} // 3600,
        API_LOGIN_ONE_MINUTE_LIMIT     => 10_000,
        NAMING_HEALTH_TIMEOUT_SECOND   => 3,
        NAMING_INSTANCE_TIMEOUT_SECOND => 4,

        NAMING_PERPETUAL_INSTANCE_PROBE_INTERVAL_SECOND => 3600,
    );

    return 'env', pairmap(sub {"RNACOS_$a=$b"}, %settings), $self->{program};
}

sub _form (%fields) {
    return join '&', pairmap { "$a=" . uri_escape($b) } %fields;
}

sub headers ($self) {
    return $self->{token} ? (Authorization => "Bearer $self->{token}") : ();
}

# Now and then a part of r-nacos dies as it starts, and it then refuses every
# login with these words.  Only a new start mends that.
sub start ($self) {
    my $empty = !-e $self->{data};

    for (1 .. 3) {
        $self->SUPER::start;
        return $self if !delete $self->{broken};

        $self->crash;
        remove_tree($self->{data}) if $empty;
    }

    die "r-nacos does not start: its mailbox has closed\n";
}

sub ready ($self) {
    my $token = eval { $self->login };
    my $error = $@;

    return $self->{broken} = 1 if $error =~ /Mailbox has closed/;
    croak $error if $error;

    return $token;
}

sub login ($self) {
    my $form = _form(username => $self->user, password => $self->password);

    return $self->{token} =
        $self->call(POST => $self->context . '/v1/auth/login', $form, @FORM)
        ->{accessToken};
}

# As call, for a path within the context and the fields of its query.
sub call_form ($self, $method, $path, %fields) {
    return $self->call($method => $self->context . "$path?" . _form(%fields));
}

sub _instance ($self, $method, $path, $service, $address, %fields) {
    my ($ip, $port) = split /:/, $address;

    $self->login if $self->{token_ttl};

    return $self->call_form($method => "/v1/ns/instance$path",
        serviceName => $service, ip => $ip, port => $port, %fields);
}

# The fields are the API's.  An instance is persistent unless they say not.
sub register ($self, $service, $address, %fields) {
    $fields{metadata} = encode_json($fields{metadata}) if $fields{metadata};

    return $self->_instance(POST => '', $service, $address,
        ephemeral => 'false', enabled => 'true', %fields);
}

sub deregister ($self, $service, $address, %fields) {
    return $self->_instance(DELETE => '', $service, $address,
        ephemeral => 'false', %fields);
}

# The addresses that the HTTP API lists.
sub listed ($self, $service, %fields) {
    my $listing = $self->call_form(GET => '/v1/ns/instance/list',
        serviceName => $service, healthyOnly => 'false', %fields);

    return [ sort map {"$_->{ip}:$_->{port}"} $listing->{hosts}->@* ];
}

sub beat ($self, $service, $address) {
    return $self->_instance(PUT => '/beat', $service, $address);
}

1;
