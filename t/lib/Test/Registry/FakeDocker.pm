package Test::Registry::FakeDocker;

# A scripted Docker engine, written from the specification of its API.  It runs
# nothing: a test says what its containers do, by their names.  In the mode
# "PATH STATUS [BODY]", requests that match PATH get that, or no reply for 0.

use v5.36;

use parent 'Test::Registry::FakeHTTP';

use Digest::SHA qw(sha256_hex);
use Exporter qw(import);
use IO::Select;
use IO::Socket::SSL;
use IO::Socket::UNIX;
use JSON::XS;
use List::Util qw(any);
use POSIX qw(strftime);
use Time::HiRes qw(gettimeofday);

use Test::Registry::Files qw(append_file read_file temp_dir write_file);
use Test::Registry::Ports qw(free_port);

our @EXPORT_OK = qw(fake_docker);

my $JSON = JSON::XS->new->canonical;
my $REMEMBERED = 256;

# Options: api (the lowest and the highest version), podman, and tls => ca(),
# for a port that wants client certificates in place of a socket.
sub fake_docker (%options) {
    my $self = bless {
        api        => [ '1.44', '1.56' ],
        dir        => temp_dir('docker'),
        port       => free_port(),
        containers => {},
        %options,
    }, __PACKAGE__;

    $self->{pair} = $self->{tls}->issue if $self->{tls};

    return $self->_save->own(sub { $self->_reply(@_) })->start;
}

sub socket_path ($self) { return "$self->{dir}/docker.sock" }
sub url         ($self) { return 'unix:' . $self->socket_path }
sub id          ($self, $name) { return sha256_hex($name) }

# It forgets its events.
sub start ($self) {
    write_file("$self->{dir}/events");

    return $self->SUPER::start;
}

sub listener ($self) {
    return $self->SUPER::listener if $self->{tls};

    unlink $self->socket_path;

    my $listener = IO::Socket::UNIX->new(Local => $self->socket_path,
        Listen => 128) or die "listen: $!\n";

    chmod 0666, $self->socket_path;

    return $listener;
}

sub greet ($self, $socket) {
    return !$self->{tls} || IO::Socket::SSL->start_SSL(
        $socket,
        SSL_server      => 1,
        SSL_cert_file   => $self->{pair}{certificate},
        SSL_key_file    => $self->{pair}{key},
        SSL_ca_file     => $self->{tls}->file,
        SSL_verify_mode => SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
    );
}

# Fields: labels, networks (names to addresses), ports ("80/tcp" to bindings or
# undef), mode, health, stop_signal.  Without fields, it starts again.
sub run ($self, $name, %fields) {
    my ($seconds, $micro) = gettimeofday;

    $self->{containers}{$name} = { name => $name, %fields } if %fields;

    return $self->change($name, 'start',
        status  => 'running',
        started => strftime('%FT%T', gmtime $seconds)
            . sprintf('.%06d123Z', $micro));
}

# With no action, there is no event.
sub change ($self, $name, $action, %fields) {
    $self->{containers}{$name}->@{ keys %fields } = values %fields;
    $self->_save;

    return $action ? $self->event($name, $action) : $self;
}

sub end ($self, $name) {
    return $self->change($name, 'die', status => 'exited');
}

sub signal ($self, $name, $number) {
    return $self->event($name, 'kill', signal => "$number");
}

sub event ($self, $name, $action, %attributes) {
    my ($seconds, $micro) = gettimeofday;
    my $labels = $self->{containers}{$name}{labels};
    my $id = $self->id($name);

    my %about = $action =~ /connect$/
        ? (Type => 'network', Actor => { ID => $self->id('network'),
            Attributes => { container => $id, type => 'bridge' } })
        : (Type => 'container', Actor => { ID => $id,
            Attributes => { %attributes, %$labels, name => $name } });

    return $self->send_line($JSON->encode({
        %about,
        Action   => $action,
        scope    => 'local',
        time     => $seconds,
        timeNano => $seconds * 1_000_000_000 + $micro * 1000,
    }));
}

sub send_line ($self, $line) {
    append_file("$self->{dir}/events", "$line\n");

    return $self;
}

sub _save ($self) {
    write_file("$self->{dir}/containers", $JSON->encode($self->{containers}));

    return $self;
}

# What follows runs in the process of a connection.

sub _reply ($self, $request, $socket) {
    my ($lowest, $highest) = $self->{api}->@*;
    my ($pattern, $status, $body) = split ' ', $request->{mode}, 3;
    my ($version, $path, $query)
        = $request->{path} =~ m{^(?:/v([\d.]+))?([^?]*)\??(.*)};

    $request->{method} eq 'GET' or die "$request->{method} $path\n";

    if ($pattern && $path =~ /$pattern/) {
        return [ $status, $body // { message => 'scripted' } ] if $status;
        return IO::Select->new($socket)->can_read(60);
    }

    return [ 200, 'OK', 'Api-Version' => $highest,
        $self->{podman} ? ('Libpod-Api-Version' => '5.8.0') : () ]
        if $path eq '/_ping';

    return [ 400, { message => 'this client version is not supported' } ]
        if !$version || $version < $lowest || $version > $highest;

    return $self->_events($socket, $query) if $path eq '/events';

    my @all = values $JSON->decode(read_file("$self->{dir}/containers"))->%*;
    my $listed = $self->{podman} ? qr/running/ : qr/running|paused|restarting/;

    return [ 200, $JSON->encode([ map { $self->_summary($_) }
        grep { $_->{status} =~ $listed } @all ]) ]
        if $path eq '/containers/json';

    my ($found)
        = grep { $path eq '/containers/' . $self->id($_->{name}) . '/json' }
        @all;

    return [ 404, { message => 'No such container' } ] if !$found;
    return [ 200, $JSON->encode($self->_details($found)) ];
}

sub _events ($self, $socket, $query) {
    my %query = map { s/%(..)/chr hex $1/ger } map { split /=/ } split /&/,
        $query;
    my $wanted = $JSON->decode($query{filters})->{event};
    my $since = ($query{since} // '') =~ s/\.//r;
    my @past = read_file("$self->{dir}/events") =~ /(.*\n)/g;
    my $next = @past;

    splice @past, 0, -$REMEMBERED if @past > $REMEMBERED;

    my @lines = grep { $since && /"timeNano":(\d+)/ && $1 >= $since } @past;

    local $SIG{PIPE} = 'IGNORE';

    print {$socket} "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

    until (IO::Select->new($socket)->can_read(0.02)) {
        for my $line (@lines) {
            my ($action) = $line =~ /"Action":"([^"]+)/;

            next if $action && !any { index($action, $_) == 0 } @$wanted;

            # The end of a chunk need not be that of an event.
            printf {$socket} "%x\r\n%s\r\n", length, $_
                for unpack '(a100000)*', $line;
        }

        @lines = read_file("$self->{dir}/events") =~ /(.*\n)/g;
        splice @lines, 0, $next;
        $next += @lines;
    }

    return;
}

sub _networks ($container) {
    my $networks = $container->{networks} // {};

    return { map {
        $_ => $networks->{$_} =~ /:/
            ? { IPAddress => '', GlobalIPv6Address => $networks->{$_} }
            : { IPAddress => $networks->{$_}, GlobalIPv6Address => '' }
    } keys %$networks };
}

sub _summary ($self, $container) {
    my $health = $container->{health} && !$self->{podman}
        ? " ($container->{health})" =~ s/starting/health: starting/r
        : '';

    return {
        Id              => $self->id($container->{name}),
        Names           => ["/$container->{name}"],
        Labels          => $container->{labels},
        State           => $container->{status},
        Status          => "Up 2 minutes$health",
        NetworkSettings => { Networks => _networks($container) },
    };
}

sub _details ($self, $container) {
    my ($status, $health, $ports) = $container->@{qw(status health ports)};
    my $mode = $container->{mode} // 'default';

    return {
        Id    => $self->id($container->{name}),
        Name  => "/$container->{name}",
        State => {
            Status    => $status eq 'stopping' ? 'running' : $status,
            Running   => $status =~ /running|paused|restarting/ ? \1 : \0,
            StartedAt => $container->{started},
            $health ? (Health => { Status => $health, Log => [] }) : (),
        },
        HostConfig => { NetworkMode => $mode },
        Config     => {
            Image        => 'example/web:1',
            Env          => ['GREETING=from-the-environment'],
            Labels       => $container->{labels},
            StopSignal   => $container->{stop_signal},
            ExposedPorts => { map { $_ => {} } keys %{ $ports // {} } },
        },
        NetworkSettings => {
            Networks => _networks($container),
            Ports    => $mode eq 'host' ? {} : $ports,
        },
    };
}

1;
