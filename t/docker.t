# The type "docker" against a scripted engine: what Docker's own events and
# listings mean, the choice of an address, and faults.  t/extra/ has real ones.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Example qw(relocate);
use Test::Registry::FakeDocker qw(fake_docker);

use List::Util qw(pairmap);

my $backends = backends(3, nginx_has('stream') ? (with => ['tcp']) : ());
my @hosts = $backends->hosts;
my @at = $backends->addresses;
my $port = $backends->port;

sub compose ($project, $service, %more) {
    my %labels = (project => $project, service => $service, oneoff => 'False',
        version => '2.40.0', 'container-number' => '1', %more);

    return { pairmap { defined $b ? ("com.docker.compose.$a" => $b) : () }
        %labels };
}

# The fields of a container of shop/web that is the backend of that number.
sub web ($number, %fields) {
    return (
        labels   => compose(shop => 'web'),
        networks => { shop_default => $hosts[$number] },
        ports    => { "$port/tcp"  => undef },
        %fields,
    );
}

# With this timeout no second listing comes, so only events can tell a change.
sub proxy ($engine, %options) {
    my $block = $options{block} // 'session_timeout 1h;';
    my $watches = $options{watches} // { api => 'shop/web' };

    return nginx(
        main => 'registry main docker { server ' . $engine->url . "; $block }",
        http => join('', pairmap {"upstream $a { registry_watch main $b; }"}
            %$watches),
        server => 'location / { proxy_pass http://api; }',
    );
}

sub member_of ($nginx, $name, $upstream = 'api') {
    my ($member) = grep { $_->{meta}{container} eq $name }
        $nginx->upstream($upstream)->{members}->@*;

    return $member // {};
}

sub state_is ($nginx, $name, $state, $title) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually(sub { member_of($nginx, $name)->{state} // 'gone' },
        $state, $title);
}

# Events are taken in order, so this one shows that those before it were.
sub caught_up ($engine, $nginx) {
    state $count = 0;

    my $name = 'mark' . ++$count;

    $engine->run($name, web(2));
    wait_until('the mark joins', sub { member_of($nginx, $name)->{state} });

    $engine->end($name);
    wait_until('it leaves', sub { !member_of($nginx, $name)->{state} });

    return;
}

sub errors ($nginx) {
    return sub {
        join ' ', map { $_->{last_error} // () } $nginx->registry,
            $nginx->upstream('api')->{watches}->@*;
    };
}

for my $api ([qw(1.12 1.41)], [qw(1.44 1.56)]) {
    scenario "the life of a container, with API $api->[1]" => sub {
        my $engine = fake_docker(api => $api)->run('a', web(0));
        my $nginx = proxy($engine);

        $nginx->answers_are('/', [ $at[0] ], 'it needs no label of its own');

        $engine->run('b', web(1, health => 'starting'));
        state_is($nginx, b => 'down', 'one that is starting is down');
        is member_of($nginx, 'b')->{meta}{health}, 'starting', 'as status says';

        $engine->change(b => 'health_status: healthy', health => 'healthy');
        $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'until it is healthy');

        $engine->change(a => 'pause', status => 'paused');
        $nginx->answers_are('/', [ $at[1] ], 'a paused one gets nothing');

        $engine->change(a => 'unpause', status => 'running');
        $engine->change(b => 'health_status: unhealthy', health => 'unhealthy');
        $nginx->answers_are('/', [ $at[0] ], 'nor does an unhealthy one');

        $engine->change(a => 'connect', networks => { other => $hosts[2] });
        $nginx->answers_are('/', [ $at[2] ], 'another network is followed');

        $engine->change(a => 'die', status => 'restarting')->end('b');
        $nginx->members_are('api', [], 'the last ones leave at once');

        is_deeply [ grep { $_->{method} ne 'GET' } $engine->requests ], [],
            'the module has only read';
    };
}

scenario 'draining' => sub {
    my $engine = fake_docker()->run('a', web(0))->run('b', web(1));
    my $nginx = proxy($engine)->listed;

    $engine->signal(a => $_) for 1, 2, 3, 10, 28;
    caught_up($engine, $nginx);
    state_is($nginx, a => 'up', 'HUP and the like are no stop signals');

    $engine->set_mode($engine->id('a') . ' 0')->signal(a => 15);
    state_is($nginx, a => 'draining', 'TERM is, even if inspecting hangs');
    $nginx->answers_are('/', [ $at[1] ], 'it gets no new request');

    $engine->set_mode('')->signal(a => 1);
    $nginx->reload;
    caught_up($engine, $nginx);
    state_is($nginx, a => 'draining', 'a new watcher knows of the signal');

    $engine->end('a')->run('a')->event(a => 'restart');
    $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'a restart ends it');

    $nginx->reload;
    caught_up($engine, $nginx);
    state_is($nginx, a => 'up', 'for a new watcher too');

    my %signals = (SIGQUIT => 3, winch => 28, 10 => 10, 'SIGRTMIN+3' => 37);

    for my $name (sort keys %signals) {
        $engine->run('a', web(0, stop_signal => $name));
        state_is($nginx, a => 'up', "one that stops by $name runs");

        $engine->signal(a => $signals{$name});
        state_is($nginx, a => 'draining', 'and drains by that');
    }
};

scenario 'draining while the engine restarts' => sub {
    my $engine = fake_docker()->run('a', web(0))->run('b', web(1));
    my $nginx = proxy($engine, block => 'session_timeout 4s;')->listed;

    $engine->signal($_ => 15) for qw(a b);
    state_is($nginx, $_ => 'draining', "$_ drains") for qw(a b);

    $engine->crash->end('a')->run('a')->start;
    state_is($nginx, a => 'up', 'a restart that no event told of ends it');
    state_is($nginx, b => 'draining', 'the other goes on');
};

scenario 'a listing makes up for lost events' => sub {
    my $engine = fake_docker()->run('a', web(0))
        ->run('b', web(1, health => 'healthy'));
    my $nginx = proxy($engine, block => 'session_timeout 4s;')->listed;

    $engine->change(a => undef, status => 'exited')
        ->change(b => undef, health => 'unhealthy')
        ->change(c => undef, web(2), name => 'c', status => 'running');

    $nginx->answers_are('/', [ $at[2] ], 'of an end, a check and a start');
};

scenario "a current Podman's stop and checks have no timely event" => sub {
    my $engine = fake_docker(podman => 1)->run('a', web(0))
        ->run('b', web(1, health => 'starting'));
    my $nginx = proxy($engine,
        block => 'session_timeout 1h; poll_interval 100ms;')->listed;

    $engine->change(a => undef, status => 'stopping')
        ->change(b => undef, health => 'healthy');

    state_is($nginx, a => 'draining', 'a poll finds the stop');
    state_is($nginx, b => 'up', 'and the result of the check');
};

scenario 'names, labels and select' => sub {
    my $engine = fake_docker()
        ->run('web', web(0))
        ->run('blog', web(1, labels => compose(blog => 'web')))
        ->run('once', web(1, labels => compose(qw(shop web oneoff True))))
        ->run('built',
            web(1, labels => compose(shop => 'web', 'container-number', undef)))
        ->run('other', web(1, labels => {}))
        ->run('named', web(2, labels => {
            compose(shop => 'cart')->%*,
            'registry.service' => ' basket ',
            'registry.weight'  => '5',
            zone               => qq{a"\n},
            'db.password'      => 'from-a-label',
        }));

    my $nginx = proxy($engine, watches => {
        api     => 'Shop/web',
        label   => 'basket',
        compose => 'shop/cart',
        all     => '/ select=$arg_s',
        project => 'shop select=$arg_s',
    });

    $nginx->reload(server => 'location ~ ^/(\w+)$ { proxy_pass http://$1; }');

    my %expected = (
        '/api'            => $at[0],
        '/label'          => $at[2],
        '/compose'        => $at[2],
        '/all?s=web.shop' => $at[0],
        '/all?s=web.blog' => $at[1],
        '/all?s=basket'   => $at[2],
        '/all?s=web'      => 'status 502',
        '/project?s=web'  => $at[0],
        '/project?s=cart' => $at[2],
    );

    $nginx->answers_are($_, [ $expected{$_} ], $_) for sort keys %expected;

    my $member = member_of($nginx, 'named', 'label');

    is $member->{key}, 'basket/' . substr($engine->id('named'), 0, 12), 'key';
    is $member->{weight}, 5, 'the weight is from the label';
    is_deeply [ $member->{meta}->@{qw(zone image com.docker.compose.project)} ],
        [ 'a"\x0A', 'example/web:1', 'shop' ], 'labels are metadata';

    wait_until('a snapshot is written', sub { glob $nginx->dir . '/*/*shot' });

    unlike join('', $nginx->get('/_status')->{body}, $nginx->error_log,
            map { read_file($_) } glob $nginx->dir . '/registry/*'),
        qr/from-the-environment|from-a-label/, 'no secret is kept or shown';

    my $other = $engine->id('other');

    is scalar(grep { $_->{path} =~ /$other/ } $engine->requests), 0,
        'a container that no watch takes is never inspected';
};

sub binding ($host, $number) {
    return { HostIp => $host, HostPort => "$number" };
}

my %SHAPES = (
    many => [
        networks => { front => '10.0.1.2', back => '10.0.2.2', none => '' },
        ports    => {
            '53/udp'   => undef,
            '9000/tcp' => [ binding('10.9.9.9', 9001) ],
            '80/tcp'   => undef,
            '443/tcp'  => [ binding('::', 8444), binding('0.0.0.0', 8443) ],
        },
    ],
    bare     => [ networks => { bridge => '10.0.3.2' } ],
    six      => [
        networks => { v6       => 'fd00::2' },
        ports    => { '53/udp' => undef },
    ],
    host     => [ mode => 'host', ports => { '81/tcp' => undef } ],
    rootless => [ ports => { '80/tcp' => [ binding('', 8080) ] } ],
    alone    => [ mode => 'none' ],
);

# A shape, its labels, the watch's parameters, and what status shows.
my @CHOICES = map { [ split / *\| */ ] } split /\n/, <<~'END';
    many | | | 10.0.2.2:80, back front, 80 443 9000
    many | | endpoint=front | 10.0.1.2:80, 80 443 9000
    many | | endpoint=443 | 10.0.2.2:443, back front
    many | | endpoint=front port=82 | 10.0.1.2:82
    many | | endpoint=published | 127.0.0.1:8443, 443 9000
    many | | endpoint=published:9000 | 10.9.9.9:9001
    many | | endpoint=published:80 | no_address
    many | | endpoint=none | no_address
    many | network=Front port=9000/tcp | | 10.0.1.2:9000
    many | network=front port=7 | endpoint=back | 10.0.2.2:7
    many | network=published port=9000 | | 10.9.9.9:9001
    many | network=absent | | no_address
    many | port=http | | bad_port
    many | port=70000 | | bad_port
    many | weight=heavy | | bad_value
    bare | | | no_port
    bare | | endpoint=bridge default_port=83 | 10.0.3.2:83
    six | | | [fd00::2]:53
    host | | | 127.0.0.1:81
    host | port=84 | endpoint=published | 127.0.0.1:84
    rootless | | | 127.0.0.1:8080
    alone | port=80 | | no_address
    host | | endpoint=published:81 | 127.0.0.1:81
    host | | endpoint=published:82 | no_address
    END

sub choice ($nginx, $name) {
    my $upstream = $nginx->listed($name)->upstream($name);
    my ($member) = $upstream->{members}->@*;

    return $upstream->{excluded}[0]{reason} if !$member;
    return join ', ', $member->{address}, map { $member->{meta}{$_} // () }
        qw(ambiguous_network ambiguous_port);
}

scenario 'the choice of an address' => sub {
    my ($engine, %watches) = (fake_docker());

    while (my ($i, $row) = each @CHOICES) {
        my %labels = pairmap { ("registry.$a" => $b) } split /[ =]/,
            "service=s$i $row->[1]";

        $engine->run("c$i", $SHAPES{ $row->[0] }->@*, labels => \%labels);
        $watches{ $i ? "u$i" : 'api' } = "s$i $row->[2]";
    }

    my $nginx = proxy($engine, watches => \%watches);

    while (my ($i, $row) = each @CHOICES) {
        is choice($nginx, $i ? "u$i" : 'api'), $row->[3], "$row->@[0 .. 2]";
    }

    $nginx = proxy($engine, watches => \%watches,
        block => 'host_address 10.7.7.7;');

    is_deeply [ map { choice($nginx, $_) } qw(u18 u20) ],
        [qw(10.7.7.7:81 10.7.7.7:8080)], 'host_address names the machine';
};

scenario 'stream, with a check' => sub {
    plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

    my ($listen, $tcp) = ('127.0.0.1:' . free_port(), $backends->port('tcp'));
    my $engine = fake_docker()->run('a', web(0))
        ->run('dead', web(0, networks => { shop_default => '127.0.0.1' }));

    my $nginx = nginx(
        main   => 'registry main docker { server ' . $engine->url . '; }',
        stream => "upstream api { registry_watch main shop/web port=$tcp;"
            . 'registry_check interval=200ms; }'
            . "server { listen $listen; proxy_pass api; }",
    );

    $engine->run('b', web(1));
    $nginx->answers_are(sub { tcp_who($listen) },
        [ map {"$_:$tcp"} @hosts[ 0, 1 ] ], 'those that listen answer');
    eventually(sub { [ values $nginx->excluded('stream:api')->%* ] },
        ['check_failed'], 'the other fails its check');
};

scenario 'rules by label, and outliers' => sub {
    my $rules = write_file(temp_dir() . '/rules', "version=v2 share=50%\n");
    my $canary = { compose(shop => 'web')->%*, version => 'v2' };
    my $engine = fake_docker()->run('a', web(0))->run('b', web(1))
        ->run('c', web(2, labels => $canary));

    my $nginx = nginx(
        workers => 1,
        main    => 'registry main docker { server ' . $engine->url . '; }'
            . 'registry local file { poll_interval 100ms; }',
        http => 'upstream api { registry_watch main shop/web max_fails=0;'
            . "registry_rules local $rules; registry_outliers eject=1h; }",
        server => 'location / { proxy_pass http://api; }',
    );

    $nginx->answers_are('/', \@at, 'all answer');

    on_leave(sub { $backends->recover($at[2]) });
    $backends->fail($at[2]);
    $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'a bad canary is ejected');

    write_file($rules, "container=a down\n");
    $nginx->answers_are('/', [ $at[1] ], 'a rule picks a container by name');
};

scenario 'a socket that cannot be opened' => sub {
    my $engine = fake_docker()->run('a', web(0));
    my $path = $engine->socket_path;

    rename $path, "$path.away" or die "$path: $!\n";

    my $nginx = proxy($engine, block => 'session_timeout 4s;');

    eventually(errors($nginx), qr/No such file.*start the engine/, 'absent');

    chmod 0, "$path.away";
    rename "$path.away", $path or die "$path: $!\n";
    eventually(errors($nginx), qr/denied.*uid \d+.*socket's group and reload$/,
        'forbidden');

    chmod 0666, $path;
    $nginx->answers_are('/', [ $at[0] ], 'it works once that is mended');
};

for (
    [ '_ping 200 OK', qr/no valid Api-Version/ ],
    [ 'events 403',   qr{/events: HTTP 403: scripted} ],
    [ 'events 0',     qr{/events: no reply came} ],
    [ 'containers/json 500',        qr{/containers/json: HTTP 500: scripted} ],
    [ 'containers/json 200 {}',     qr/no listing/ ],
    [ 'containers/json 200 [{"Id"', qr/no listing/ ],
    [ '\w{64} 403', qr/cannot inspect a container: HTTP 403/ ],
    )
{
    my ($mode, $error) = @$_;

    scenario "a bad reply: $mode" => sub {
        my $engine = fake_docker()->run('a', web(0));
        my $nginx = proxy($engine, block => 'session_timeout 2s;')->listed;

        $engine->set_mode($mode)->run('b', web(1));
        $nginx->reload;

        $nginx->logs($error, 'the cause is named');
        ok member_of($nginx, 'a')->{state}, 'the member stays';

        $engine->set_mode('');
        $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'and all is well afterwards');
    };
}

scenario 'one container in trouble harms no other' => sub {
    my $engine = fake_docker()->run('a', web(0))->run('b', web(1));
    my $huge = { compose(shop => 'web')->%*, text => 'x' x 1_100_000 };

    $engine->set_mode($engine->id('b') . ' 500');

    my $nginx = proxy($engine, block => 'session_timeout 4s;');
    my $reasons = sub { [ sort values $nginx->excluded('api')->%* ] };

    $nginx->answers_are('/', [ $at[0] ], 'its neighbour answers');
    $nginx->logs(qr/cannot inspect container \w{12}: HTTP 500/, 'it is logged');
    eventually($reasons, ['bad_value'], 'and excluded');

    $engine->set_mode($engine->id('a') . ' 200 []')->event(a => 'rename');
    $engine->run('huge', web(2, labels => $huge));
    $nginx->logs(qr/the reply is no container/, 'a known one fails in turn');
    eventually($reasons, ['too_large'], 'one with huge labels is excluded');
    $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'the first two answer');

    $engine->change(a => undef, status => 'exited');
    $nginx->answers_are('/', [ $at[1] ], 'it leaves when it is not listed');
};

scenario 'a new watcher that can inspect nothing keeps the members' => sub {
    my $engine = fake_docker()->run('a', web(0))->run('b', web(1));
    my $nginx = proxy($engine, block => 'session_timeout 4s;');

    $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'both answer');

    $engine->set_mode('\w{64} 500');
    $nginx->reload;

    eventually(errors($nginx), qr/none of its containers can be inspected/,
        'status has the cause');
    is_deeply $nginx->answering, [ sort @at[ 0, 1 ] ], 'both still answer';

    $engine->set_mode('')->end('a');
    $nginx->answers_are('/', [ $at[1] ], 'changes apply afterwards');
};

scenario 'odd events' => sub {
    my $engine = fake_docker()->run('a', web(0));
    my $nginx = proxy($engine)->listed;

    $engine->send_line($_) for '', "\r", '[]', '{"Type":"container"}',
        '{"Type":"container","Actor":{"ID":"../../images/create?x",'
        . '"Attributes":{"registry.service":"shop/web"}}}';
    $engine->signal(a => $_) for -1, 65, 'x', '9' x 30;

    caught_up($engine, $nginx);
    state_is($nginx, a => 'up', 'are skipped');
    is errors($nginx)->(), '', 'with no error';
    is scalar(grep { $_->{path} =~ /images/ } $engine->requests), 0,
        'and reach no URI';

    $engine->send_line('<html>');
    $nginx->logs(qr/an event is no JSON/, 'what is no JSON is an error');

    $engine->run('b', web(1));
    $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'which passes');
};

scenario 'the examples: docker.conf through docker-proxy.conf' => sub {
    my $engine = fake_docker()->run('a', web(0));
    my ($filter, $nginx)
        = map { nginx(conf => '', workers => 1, start => 0) } 1, 2;
    my $address = '127.0.0.1:' . $filter->port;

    for ([ $filter, 'docker-proxy', $engine->url ],
        [ $nginx, 'docker', "http://$address" ])
    {
        my ($instance, $name, $server) = @$_;
        my $text = relocate(read_file("conf/$name.conf"), $instance);

        $text =~ s{unix:/var/run/docker\.sock}{$server}g or die "no socket\n";
        $instance->configure(conf => $text)->start;
    }

    $nginx->answers_are('/', [ $at[0] ], 'a listing gets through');

    $engine->signal(a => 15)->run('b', web(1));
    $nginx->answers_are('/', [ $at[1] ], 'and so do events');

    is http_get($address, $_->[1], method => $_->[0])->{status}, 403, "no @$_"
        for [ POST => '/v1.56/containers/json' ], [ GET => '/v1.56/info' ],
        [ GET => '/v1.56/containers/abc/archive?path=/json' ];
};

# These only run "nginx -t", which opens no socket.
for (
    [ '', 'shop/web', qr/successful/ ],
    [ 'server unix:///run/user@1/a.sock;', '/ select=$host', qr/successful/ ],
    [ 'server unix:docker.sock;',     'a', qr/path must be absolute/ ],
    [ 'server unix:/' . 'x' x 108 . ';', 'a', qr/path is too long/ ],
    [ 'server tcp://engine:2376;', 'a', qr{like "unix:/path" or "http://host} ],
    [ 'host_address 10.0.0.1:80;', 'a', qr/with no port/ ],
    [ '', '/',                     qr{expected "project/service"} ],
    [ '', 'shop/web select=$host', qr{expected "/" or a project} ],
    [ '', 'shop/web leader',       qr/leader/ ],
    )
{
    my ($block, $watch, $expected) = @$_;

    scenario substr("nginx -t: $watch { $block }", 0, 70) => sub {
        my (undef, $output) = nginx(
            start => 0,
            main  => "registry main docker { $block }",
            http  => "upstream api { registry_watch main $watch; }",
        )->check;

        like $output, $expected, 'the verdict';
    };
}

done_testing();
