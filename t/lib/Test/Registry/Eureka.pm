package Test::Registry::Eureka;

# Spring Cloud's Eureka server, with basic authentication, and its client.  The
# server listens on every address that its namespace has.

use v5.36;

use parent 'Test::Registry::Daemon';

use Carp qw(croak);
use Exporter qw(import);
use MIME::Base64 qw(encode_base64);

use Test::Registry::Daemon qw(installed);
use Test::Registry::Environment qw(find_program);
use Test::Registry::Files qw(temp_dir);
use Test::Registry::Process qw(run_command spawn);

our @EXPORT_OK = qw(eureka instance);

# A registration.  The fields replace the defaults.
sub instance ($app, $id, $address, %fields) {
    my ($host, $port) = split /:/, $address;

    return {
        instanceId     => $id,
        app            => uc $app,
        hostName       => 'name.invalid',
        ipAddr         => $host,
        status         => 'UP',
        port           => { q{$} => 0 + $port, '@enabled' => 'true' },
        securePort     => { q{$} => 443,       '@enabled' => 'false' },
        dataCenterInfo => {
            '@class' =>
                'com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo',
            name => 'MyOwn',
        },
        %fields,
    };
}

# It is not yet started, so that a client can start beside it.
sub eureka () {
    my ($jars, $classes) = (installed('servers/eureka'), temp_dir('classes'));

    my ($status, $output) = run_command(find_program('javac'), '-proc:none',
        '-J-XX:TieredStopAtLevel=1', '-J-XX:+UseSerialGC',
        -cp => "$jars/*", -d => $classes, glob 't/servers/eureka/*.java');

    $status == 0 or croak "javac failed:\n$output";

    return __PACKAGE__->new(class_path => "$classes:$jars/*");
}

sub user          ($self) { return 'nginx' }
sub password      ($self) { return 'p4ssw0rd' }
sub url           ($self) { return 'http://' . $self->address . '/eureka' }
sub start_timeout ($self) { return 300 }

sub headers ($self) {
    my $pair = encode_base64($self->user . ':' . $self->password, '');

    return Authorization => "Basic $pair", Accept => 'application/json';
}

sub _java ($self, $class, %properties) {
    return find_program('java'),
        qw(-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData),
        '-Djava.io.tmpdir=' . temp_dir('java'),
        -cp => $self->{class_path},
        $class, '--logging.level.root=warn',
        map {"--$_=$properties{$_}"} sort keys %properties;
}

# A change shows at once, but heartbeats still stay behind the other cache.  So
# may a change that comes while that is being filled, so it must not last long.
sub command ($self) {
    return $self->_java(
        'Server',
        'server.port'                                => $self->{port},
        'spring.security.user.name'                  => $self->user,
        'spring.security.user.password'              => $self->password,
        'eureka.instance.hostname'                   => '127.0.0.1',
        'eureka.client.register-with-eureka'         => 'false',
        'eureka.client.fetch-registry'               => 'false',
        'eureka.client.service-url.defaultZone'      => $self->url,
        'eureka.server.use-read-only-response-cache' => 'false',
        'eureka.server.enable-self-preservation'     => 'false',
        'eureka.server.eviction-interval-timer-in-ms'             => 200,
        'eureka.server.expected-client-renewal-interval-seconds'  => 1,
        'eureka.server.response-cache-auto-expiration-in-seconds' => 10,
    );
}

sub ready ($self) {
    return $self->request(GET => '/eureka/apps')->{status} eq '200';
}

sub preserve ($self, $on) {
    return $self->call(GET => '/preserve/' . ($on ? 'true' : 'false'));
}

# Takes the arguments of instance(), after the lease in seconds.
sub register ($self, $lease, $app, @instance) {
    my %lease = (durationInSecs => $lease, renewalIntervalInSecs => 1);

    return $self->call(POST => "/eureka/apps/$app",
        { instance => instance($app, @instance, leaseInfo => \%lease) });
}

# The ids that the server lists, in order.
sub ids ($self, $app) {
    return [] if $self->request(GET => "/eureka/apps/$app")->{status} eq '404';

    my $listing = $self->call(GET => "/eureka/apps/$app");

    return [ sort map { $_->{instanceId} }
            $listing->{application}{instance}->@* ];
}

# The process of Client.java, which registers that address.
sub spring_client ($self, $name, $address) {
    my ($host, $port) = split /:/, $address;
    my $login = $self->user . ':' . $self->password;

    return spawn($self->_java(
        'Client',
        'spring.application.name'               => $name,
        'spring.main.web-application-type'      => 'none',
        'eureka.client.jersey.enabled'          => 'false',
        'eureka.client.service-url.defaultZone' =>
            $self->url =~ s{//}{//$login\@}r,
        'eureka.client.registry-fetch-interval-seconds'        => 1,
        'eureka.instance.ip-address'                           => $host,
        'eureka.instance.non-secure-port'                      => $port,
        'eureka.instance.metadata-map.zone'                    => 'east',
        'eureka.instance.metadata-map.weight'                  => 3,
        'eureka.instance.lease-renewal-interval-in-seconds'    => 1,
        'eureka.instance.lease-expiration-duration-in-seconds' => 3,
    ));
}

1;
