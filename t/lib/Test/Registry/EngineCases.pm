package Test::Registry::EngineCases;

# What the type "docker" must do with the containers of any real engine.

use v5.36;

use Exporter qw(import);
use List::Util qw(uniq);
use Test::More;

use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::Engine;
use Test::Registry::Example qw(relocate);
use Test::Registry::Files qw(read_file);
use Test::Registry::Nginx qw(nginx);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(run_command spawn);
use Test::Registry::Scope qw(scenario scoped);
use Test::Registry::Traffic qw(traffic);
use Test::Registry::Wait qw(eventually stays);

our @EXPORT_OK = qw(engine_cases);

# The engine's end runs commands, and those need the file's scope to be open.
sub engine_cases ($kind) {
    return scoped(sub { _cases($kind) });
}

sub _cases ($kind) {
    my $driver = Test::Registry::Driver::Engine->new($kind);
    my $engine = $driver->server;

    scenario "$kind: Compose"   => sub { _compose($engine) };
    scenario "$kind: signals"   => sub { _signals($engine) };
    scenario "$kind: health"    => sub { _health($engine) };
    scenario "$kind: addresses" => sub { _addresses($engine) };

    conformance($driver);

    return;
}

sub _nginx ($engine, %watches) {
    my $socket = $engine->socket_path;

    # With this timeout, only its events tell a change in Docker.
    return nginx(
        main => "registry main docker { server unix:$socket;"
            . 'session_timeout 1h; poll_interval 300ms; }',
        http => join('',
            map {"upstream $_ { registry_watch main $watches{$_}; }"}
                keys %watches),
        server => 'location ~ ^/(\w+)/ { proxy_pass http://$1/; }',
    );
}

sub _member ($nginx, $upstream = 'api') {
    return $nginx->upstream($upstream)->{members}[0] // { state => 'gone' };
}

# A container that answers with its name, and outlives TERM and QUIT.
sub _serve ($engine, $name, $port, %fields) {
    return $engine->run($name,
        Cmd => [ 'sh', '-c', "mkdir -p /w; echo $name > /w/index.html;"
                . "httpd -p $port -h /w; trap 'touch /w/hup' HUP;"
                . 'while :; do sleep 1 & wait; done' ],
        Env    => ['GREETING=from-the-environment'],
        Labels => { 'registry.service' => $name, 'registry.port' => "$port" },
        %fields);
}

sub _compose ($engine) {
    my $nginx = nginx(conf => '', workers => 1, start => 0);
    my $text = relocate(read_file('conf/docker.conf'), $nginx);
    my @compose = qw(-p shop -f conf/compose.yaml);

    $text =~ s{/var/run/docker\.sock}{$engine->socket_path}ge
        or die "the example names no socket\n";

    $nginx->configure(conf => $text)->start;

    my $names = sub {
        my @replies = map { $nginx->get('/') } 1 .. 12;

        return scalar uniq map { $_->{body} }
            grep { $_->{status} == 200 } @replies;
    };

    $engine->compose(@compose, qw(up -d));
    eventually($names, 1, 'the service is found with no label');

    $engine->compose(@compose, qw(up -d --scale web=3));
    eventually($names, 3, 'three containers answer after --scale web=3');

    my $traffic = traffic(sub {
        my $status = $nginx->get('/')->{status};

        return $status == 200 ? '127.0.0.1:1' : "status $status";
    }, pause => 0.02);

    $engine->compose(@compose, qw(up -d --scale web=1));
    eventually($names, 1, 'and one after --scale web=1');
    $traffic->none_failed;

    is_deeply [ $nginx->log_lines(qr/while (?:connecting|reading)/) ], [],
        'none had to be tried again';

    $engine->compose(@compose, qw(down -t 0));
    eventually(sub { $nginx->get('/')->{status} }, 502, 'nobody after "down"');

    return;
}

sub _signals ($engine) {
    _serve($engine, 'slow', 8000, StopSignal => 'SIGQUIT');

    my $nginx = _nginx($engine, api => 'slow');
    my $state = sub { _member($nginx)->{state} };

    eventually(sub { $nginx->get('/api/')->{body} }, "slow\n", 'it answers');

    $engine->order(slow => 'kill?signal=HUP');
    stays($state, 'up', 'HUP does not drain it');

    my $stop = spawn($engine->command(POST => '/containers/slow/stop?t=600'));

    eventually($state, 'draining', 'a stop does, while the container runs');

    $nginx->reload;
    stays($state, 'draining', 'also after a reload');

    $engine->order(slow => 'kill');
    $stop->finish;
    eventually($state, 'gone', 'it leaves when it has ended');

    $engine->order(slow => 'start');
    eventually($state, 'up', 'and serves when it starts again');

    $engine->order(slow => 'restart?t=1');
    eventually($state, 'up', 'as after a restart');
    stays($state, 'up', 'for good');

    unlike $nginx->get('/_status')->{body}, qr/from-the-environment/,
        'status has nothing of its environment';

    return;
}

sub _health ($engine) {
    _serve($engine, 'checked', 8000, Healthcheck => {
        Test     => [ 'CMD', 'test', '-e', '/w/hup' ],
        Interval => 300_000_000,
        Retries  => 1,
    });

    my $nginx = _nginx($engine, api => 'checked');

    # Without systemd, Podman runs no check by itself.
    my $check = sub {
        run_command($engine->podman(qw(healthcheck run checked)))
            if $engine->kind eq 'podman';

        return join ' ', map { $_ // '' } _member($nginx)->{state},
            _member($nginx)->{meta}{health};
    };

    eventually($check, 'down unhealthy', 'it is down while its check fails');

    $engine->order(checked => 'kill?signal=HUP');
    eventually($check, 'up healthy', 'and up once that passes');

    return;
}

sub _addresses ($engine) {
    my ($published, $own) = (free_port(), free_port());

    $engine->call(POST => '/networks/create', { Name => $_ })
        for qw(back front);

    _serve($engine, 'local', $own, HostConfig => { NetworkMode => 'host' });
    _serve($engine, 'many', 8000,
        Labels       => { 'registry.service' => 'many' },
        ExposedPorts => { '8000/tcp' => {}, '9000/tcp' => {} },
        HostConfig   => {
            NetworkMode  => 'back',
            PortBindings => { '8000/tcp' => [ { HostPort => "$published" } ] },
        });

    my $nginx = _nginx($engine, api => 'many', host => 'local',
        front => 'many endpoint=front', published => 'many endpoint=published');

    $nginx->listed('front');
    $engine->call(POST => '/networks/front/connect', { Container => 'many' });

    my $networks = $engine->inspect('many')->{NetworkSettings}{Networks};

    for (
        [ api       => many  => "$networks->{back}{IPAddress}:8000" ],
        [ front     => many  => "$networks->{front}{IPAddress}:8000" ],
        [ published => many  => "127.0.0.1:$published" ],
        [ host      => local => "127.0.0.1:$own" ],
        )
    {
        my ($upstream, $name, $address) = @$_;

        $nginx->members_are($upstream, [$address], "$upstream: the address");
        eventually(sub { $nginx->get("/$upstream/")->{body} }, "$name\n",
            'which answers');
    }

    my $meta = _member($nginx)->{meta};

    is_deeply [ $meta->@{qw(ambiguous_network ambiguous_port)} ],
        [ 'back front', '8000 9000' ], 'status says what else would do';

    return;
}

1;
