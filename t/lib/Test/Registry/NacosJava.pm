package Test::Registry::NacosJava;

# Nacos's own server, for nacos(java => 1).  It takes half a minute to start.
# It listens on every address and on Nacos's usual ports, so there can be one
# in a Test::Registry::Namespace, and none outside.

use v5.36;

use parent 'Test::Registry::Nacos';

use Carp qw(croak);
use MIME::Base64 qw(encode_base64);

use Test::Registry::Daemon qw(installed);
use Test::Registry::Environment qw(find_program);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Process qw(run_command);

# With the option "certificate", the gRPC port takes TLS as well as clear text.
sub new ($class, %options) {
    my ($jars, $classes) = (installed('servers/nacos'), temp_dir('classes'));

    # Both versions of Hessian are needed, the later one first.
    my $path = join ':', $classes, glob("$jars/hessian-4*.jar"), "$jars/*";

    my ($status, $output) = run_command(find_program('javac'), '-proc:none',
        '-J-XX:TieredStopAtLevel=1', -cp => $path, -d => $classes,
        't/servers/nacos/Server.java');

    $status == 0 or croak "javac failed:\n$output";

    my $self = $class->SUPER::new(%options, class_path => $path);

    $self->{port} = 8848;

    return $self;
}

sub user          ($self) { return 'nacos' }
sub start_timeout ($self) { return 300 }

# For the next start.
sub set_context ($self, $path) {
    $self->{context} = $path;

    return $self;
}

# A running server follows within seconds.
sub set_v1 ($self, $enabled) {
    $self->{without_v1} = !$enabled;

    return $self->_configure;
}

# Nacos gives Derby 3 s to create its database, too little on a busy machine.
sub _configure ($self) {
    my $context = $self->context || '/';
    my $v1 = $self->{without_v1} ? 'false' : 'true';
    my $key = encode_base64('k' x 32, '');
    my ($pair, $tls) = ($self->{certificate}, 'nacos.remote.server.rpc.tls');

    my $secure = !$pair ? '' : <<~"END";
        $tls.enableTls=true
        $tls.certChainFile=file:$pair->{certificate}
        $tls.certPrivateKey=file:$pair->{key}
        END

    write_file("$self->{data}/conf/application.properties", <<~"END");
        nacos.server.main.port=$self->{port}
        nacos.server.contextPath=$context
        nacos.core.api.compatibility.client.enabled=$v1
        nacos.core.api.compatibility.admin.enabled=true
        db.pool.config.connectionTimeout=120000
        nacos.core.auth.system.type=nacos
        nacos.core.auth.enabled=true
        nacos.core.auth.server.identity.key=server
        nacos.core.auth.server.identity.value=test
        nacos.core.auth.plugin.nacos.token.secret.key=$key
        $secure
        END

    return $self;
}

sub command ($self) {
    my $home = $self->_configure->{data};

    return find_program('java'),
        qw(-Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData),
        map({"--add-opens=java.base/java.$_=ALL-UNNAMED"}
            qw(lang lang.reflect util)),
        map({"-D$_=$home"} qw(nacos.home user.home java.io.tmpdir)),
        "-Dderby.stream.error.file=$home/derby.log",
        '-Dderby.system.durability=test',
        qw(-Dnacos.standalone=true -Dnacos.server.ip=127.0.0.1),
        -cp => $self->{class_path},
        'Server', "--spring.config.additional-location=file:$home/conf/";
}

# There is no user at first, and a new one is unknown for some seconds.
sub ready ($self) {
    $self->{has_user} //= $self->call_form(POST => '/v3/auth/user/admin',
        password => $self->password);

    return $self->login
        && $self->call_form(GET => '/v3/client/ns/instance/list',
        serviceName => 'nobody');
}

1;
