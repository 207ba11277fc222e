package Test::Registry::Engine;

# A real container engine, with one image, "busybox".  The test must run in
# Test::Registry::Namespace: the engine's networks are made there, and all that
# it stores is in memory that only the test sees.

use v5.36;

use Carp qw(croak);
use Exporter qw(import);
use File::Copy qw(cp);
use File::Path qw(make_path);
use JSON::XS qw(decode_json encode_json);

use Test::Registry::Daemon qw(installed);
use Test::Registry::Files qw(write_file);
use Test::Registry::Missing qw(missing);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(run_command);
use Test::Registry::Scope qw(on_leave);
use Test::Registry::Wait qw(wait_until);

our @EXPORT_OK = qw(engine);

my $DIR = '/run/engine';

# The kind is "docker" or "podman".  Docker takes tls => ca() for its port.
sub engine ($kind, %options) {
    $> == 0 or missing('containers need root');

    -x "/bin/$_" or missing("no $_: run \"make test-all\"")
        for qw(busybox docker-compose), $kind eq 'podman' ? $kind : ();

    croak 'this is no namespace of the test' if glob '/run/*';

    my $self = bless {
        %options,
        kind => $kind,
        port => free_port(),
        tree => installed('docker'),
    }, __PACKAGE__;

    _must(qw(mount -n -t tmpfs tmpfs), $_) for qw(/var/lib /dev/shm);

    $self->_configure;

    on_leave(sub { $self->_finish });

    return $self->start->_import_image;
}

sub kind        ($self) { return $self->{kind} }
sub address     ($self) { return "127.0.0.1:$self->{port}" }
sub socket_path ($self) { return "$DIR/api.sock" }

sub _must (@command) {
    my ($status, $output) = run_command(@command);

    $status == 0 or croak "@command: $output";

    return $output;
}

sub _env ($self) {
    return 'env', "PATH=$self->{tree}/usr/sbin:$self->{tree}/usr/bin:"
        . '/usr/sbin:/usr/bin:/sbin:/bin', "HOME=$DIR",
        "CONTAINERS_CONF=$DIR/containers.conf";
}

sub _configure ($self) {
    write_file("$DIR/containers.conf", <<~"END");
        [containers]
        default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
        [engine]
        runtime = "runc"
        cgroup_manager = "cgroupfs"
        events_logger = "file"
        tmp_dir = "$DIR/tmp"
        [engine.runtimes]
        runc = ["$self->{tree}/usr/sbin/runc"]
        [network]
        network_config_dir = "$DIR/networks"
        END

    return if $self->kind eq 'podman';

    write_file("$DIR/containerd.toml", <<~"END");
        version = 2
        root = "$DIR/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt",
            "io.containerd.grpc.v1.cri"]
        grpc.address = "$DIR/containerd.sock"
        END

    my $old = _must($self->_env, qw(dockerd --version)) =~ /version 20\./;
    my $pair = $self->{tls}->issue;

    write_file("$DIR/daemon.json", encode_json({
        hosts => [ 'unix://' . $self->socket_path, 'tcp://' . $self->address ],
        containerd       => "$DIR/containerd.sock",
        'data-root'      => "$DIR/data",
        'storage-driver' => 'vfs',
        'live-restore'   => \1,
        tlsverify        => \1,
        tlscacert        => $self->{tls}->file,
        tlscert          => $pair->{certificate},
        tlskey           => $pair->{key},
        $old ? ('deprecated-key-path' => "$DIR/key.json") : (),
    }));

    $self->{containerd} = Test::Registry::Process->new($self->_env,
        'containerd', '--config', "$DIR/containerd.toml");

    $self->{containerd}
        ->wait_ready('containerd listens', sub { -S "$DIR/containerd.sock" });

    return;
}

sub podman ($self, @arguments) {
    return $self->_env, 'podman', '--root', "$DIR/data", '--runroot',
        "$DIR/run", qw(--storage-driver vfs), @arguments;
}

sub start ($self) {
    my %servers = ('unix://' . $self->socket_path => [ $self->_curl ]);

    $servers{ 'tcp://' . $self->address } = [qw(curl -q -s --noproxy *)]
        if $self->kind eq 'podman';

    for my $url (sort keys %servers) {
        my $process = Test::Registry::Process->new($self->kind eq 'podman'
            ? $self->podman(qw(system service --time 0), $url)
            : ($self->_env, 'dockerd', '--config-file', "$DIR/daemon.json"));

        my @ping = ($servers{$url}->@*, 'http://' . $self->address . '/_ping');

        push $self->{processes}->@*, $process;

        $process->wait_ready('the engine answers',
            sub { (run_command(@ping))[1] eq 'OK' });
    }

    # For the watcher, which is "nobody".
    chmod 0666, $self->socket_path;
    chmod 0755, $DIR;

    return $self;
}

# The containers run on.
sub crash ($self) {
    for my $process (splice $self->{processes}->@*) {
        kill KILL => $process->pid;
        $process->finish;
    }

    unlink $self->socket_path, '/run/docker.pid';

    return $self;
}

sub _finish ($self) {
    $self->start if !$self->{processes}->@*;
    $self->remove($_->{Id})
        for $self->call(GET => '/containers/json?all=1')->@*;
    $self->crash;
    $self->{containerd}->stop('KILL') if $self->{containerd};

    return;
}

sub _import_image ($self) {
    make_path("$DIR/image/bin");
    cp('/bin/busybox', "$DIR/image/bin/busybox") or croak "busybox: $!";

    symlink 'busybox', "$DIR/image/bin/$_"
        for qw(sh sleep httpd mkdir hostname test touch rm);

    _must(qw(tar -C), "$DIR/image", '-cf', "$DIR/image.tar", '.');

    if ($self->kind eq 'podman') {
        _must($self->podman('import', "$DIR/image.tar",
            'docker.io/library/busybox'));
    }
    else {
        $self->call(POST => '/images/create?fromSrc=-&repo=busybox',
            "\@$DIR/image.tar");
    }

    return $self;
}

sub _curl ($self) {
    return qw(curl -q -s --noproxy * --unix-socket), $self->socket_path;
}

# The command for a request.  A body that is a reference is sent as JSON.
sub command ($self, $method, $path, $body = undef) {
    $body = encode_json($body) if ref $body;

    return $self->_curl, '--fail-with-body', '-X', $method,
        $body ? ('-H', 'Content-Type: application/json', '--data-binary', $body)
              : (),
        "http://localhost$path";
}

sub call ($self, @request) {
    my $body = _must($self->command(@request));

    return $body =~ /^[[{].*\n?\z/ ? decode_json($body) : $body;
}

# The fields are those of the API's /containers/create.
sub run ($self, $name, %fields) {
    $self->call(POST => "/containers/create?name=$name",
        { Image => 'busybox', Cmd => [qw(sleep 900)], %fields });

    return $self->order($name, 'start');
}

sub order ($self, $name, $verb) {
    $self->call(POST => "/containers/$name/$verb");

    return $self;
}

sub remove ($self, $name) {
    my $status = $self->inspect($name)->{State}{Status};

    $self->order($name, 'unpause') if $status eq 'paused';
    $self->order($name, 'kill') if $status =~ /paused|running/;
    $self->call(DELETE => "/containers/$name?force=1");

    return $self;
}

sub inspect ($self, $name) {
    return $self->call(GET => "/containers/$name/json");
}

sub compose ($self, @arguments) {
    return _must($self->_env, 'docker-compose', '-H',
        'unix://' . $self->socket_path, @arguments);
}

1;
