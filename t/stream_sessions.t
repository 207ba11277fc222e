# What only stream has: UDP, and "close_removed".

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front methods record);

plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

my $etcd = etcd();
my $backends = backends(3, with => ['udp']);
my @live = $backends->addresses;
my @udp = $backends->addresses('udp');

sub udp_front (%upstreams) {
    my %ports = map { $_ => free_port() } keys %upstreams;
    my $nginx = nginx(
        workers => 1,
        main    => 'registry main etcd { server ' . $etcd->url . '; }',
        stream  => join '', map {
            "upstream $_ { $upstreams{$_} } server { proxy_pass $_;"
                . "listen 127.0.0.1:$ports{$_} udp; proxy_responses 1; }"
        } sort keys %upstreams,
    );

    return $nginx, sub ($name, %options) {
        sub ($number) {
            udp_who($ports{$name}, from => "127.100.$number.1", %options);
        };
    };
}

# Whether a session that has been opened still carries a request.
sub works ($session) {
    local $SIG{PIPE} = 'IGNORE';

    return eval { $session->get('/')->{who} } // 'closed';
}

sub open_session ($front, $name) {
    my $session = http_start($front->port($name));

    return $session, $session->finish->{who};
}

sub closes ($session, $test) {
    eventually sub { $session->answered }, 1, $test;
    is works($session), 'closed', 'and carries no more';
}

scenario 'UDP with each method' => sub {
    my %methods = methods('stream');
    my @names = sort keys %methods;

    $etcd->put("/udp/$_", $udp[$_]) for 0, 1;

    my ($nginx, $probe) = udp_front(
        map { $_ => "$methods{$_} registry_watch main /udp;" } @names);

    $nginx->members_are("stream:$_", [ @udp[ 0, 1 ] ], $_) for @names;
    $nginx->answers_are($probe->($_), [ @udp[ 0, 1 ] ], "$_: two") for @names;

    $etcd->put('/udp/0', $udp[2]);
    $nginx->answers_are($probe->($_), [ @udp[ 1, 2 ] ], "$_: one moves")
        for @names;
};

scenario 'a UDP member that refuses is set aside' => sub {
    my $dead = backends(1, with => ['udp'])->crash->address(0, 'udp');

    $etcd->put_many('/refuse/a' => $udp[0], '/refuse/b' => $dead);

    my ($nginx, $probe)
        = udp_front(api => 'registry_watch main /refuse fail_timeout=1h;');

    $nginx->members_are('stream:api', [ $udp[0], $dead ], 'both are members');
    is $nginx->spread($probe->('api', timeout => 4), 10)->{ $udp[0] }, 9,
        'after one datagram';
};

my %ENDS = (
    removed  => undef,
    excluded => '127.0.0.1:0',
    down     => record($live[0], state => 'down'),
    moved    => $live[1],
);

for my $end (sort keys %ENDS) {
    scenario "close_removed: a member that is $end" => sub {
        $etcd->put("/$end/a", $live[0]);

        my $front = front('stream', $etcd, {
            closing => "registry_watch main /$end close_removed;",
            keeping => "registry_watch main /$end;",
        });
        my ($closed) = open_session($front, 'closing');
        my ($kept) = open_session($front, 'keeping');

        defined $ENDS{$end}
            ? $etcd->put("/$end/a", $ENDS{$end})
            : $etcd->del("/$end/a");

        closes($closed, 'its session is closed');
        is works($kept), $live[0], 'but not without the parameter';
    };
}

scenario 'close_removed spares a member that stays' => sub {
    $etcd->put("/stay/$_", $live[$_]) for 0, 1;

    my $front = front('stream', $etcd,
        { api => 'registry_watch main /stay close_removed;' });
    my %session = map { reverse open_session($front, 'api') } 0, 1;

    $etcd->put('/stay/renamed', record($live[0], state => 'draining'));
    $etcd->del("/stay/$_") for 0, 1;

    closes($session{ $live[1] }, 'one has left');
    is works($session{ $live[0] }), $live[0], 'one drains, under another key';
};

scenario 'close_removed follows rules' => sub {
    $etcd->put("/ruled/$_", $live[$_]) for 0, 1;

    my $front = front('stream', $etcd, {
        api => 'registry_watch main /ruled close_removed;'
            . 'registry_rules main /rules;',
    });
    my %session = map { reverse open_session($front, 'api') } 0, 1;

    $etcd->put('/rules/a', "$live[0] drain\n$live[1] down");

    closes($session{ $live[1] }, 'one is down');
    is works($session{ $live[0] }), $live[0], 'one drains';
};

scenario 'close_removed in an exiting worker' => sub {
    $etcd->put('/leader', $live[0]);

    my $front = front('stream', $etcd,
        { api => 'registry_watch main /leader leader close_removed;' });
    my ($session) = open_session($front, 'api');
    my ($worker) = $front->instance->workers;

    $front->instance->reload for 1, 2;
    stays sub { works($session) }, $live[0], 'the session outlives reloads';

    $etcd->put('/leader', $live[1]);
    closes($session, 'but not its leader');
    eventually sub { alive($worker) ? 'alive' : 'gone' }, 'gone',
        'the worker exits';
};

scenario 'close_removed with a frozen watcher' => sub {
    $etcd->put('/frozen', $live[0]);

    my $front = front('stream', $etcd,
        { api => 'registry_watch main /frozen leader close_removed;' },
        registry => 'session_timeout 2s;');
    my ($session, $who) = open_session($front, 'api');
    my $watcher = $front->instance->watcher;

    is $who, $live[0], 'a session to the leader';

    kill STOP => $watcher;
    on_leave sub { kill CONT => $watcher };

    closes($session, 'is closed after session_timeout');
};

scenario 'a retry reaches a member that joined meanwhile' => sub {
    my $hung = link_to($live[0]);
    my $tls = backends(1, with => ['tls'])->address(0, 'tls');

    $hung->hang;
    $etcd->put('/retry/a', $hung->address);

    my $front = front('stream', $etcd, { api => 'registry_watch main /retry;' },
        proxy => 'proxy_ssl on;');
    my $request = $front->start('api');

    wait_until 'the handshake has begun', sub { $hung->accepted };
    $etcd->put('/retry/a', $tls);
    $front->wait_members('api', $tls);
    $hung->cut;

    is $front->finish($request), $tls, 'the newcomer answers';
} if nginx_has('stream_ssl');

done_testing();
