package Test::Registry::Electing;

# What "elect" does on every type that has it.

use v5.36;

use Exporter qw(import);
use Test::More;

use Test::Registry::Client qw(tcp_who);
use Test::Registry::Environment qw(nginx_has);
use Test::Registry::Link qw(link_to);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Announce qw(role session);
use Test::Registry::Scope qw(scenario);
use Test::Registry::Wait qw(eventually stays wait_until);

our @EXPORT_OK = qw(candidate electing election term_of);

my $ACTIVE  = qr/^active [1-9]\d*$/;
my $STANDBY = 'standby 0';

sub electing ($registry) {
    my @scenarios = (
        [ 'a handover'                    => \&_handover ],
        [ 'what status and stream see'    => \&_status ],
        [ 'reloads and respawns'          => \&_reloads ],
        [ 'a restart after a crash'       => \&_restart ],
        [ 'a binary upgrade'              => \&_upgrade ],
        [ 'an entry that is deleted'      => \&_deleted ],
        [ 'a deletion while out of touch' => \&_unseen ],
        [ 'a server that hangs'           => \&_failover ],
        [ 'a link that hangs'             => \&_hang ],
        [ 'a frozen watcher'              => \&_frozen_watcher ],
        [ 'a dead watcher'                => \&_dead_watcher ],
        [ 'a frozen nginx'                => \&_frozen ],
        [ 'a session that is dropped'     => \&_dropped ],
    );

    for my $scenario (@scenarios) {
        my ($name, $code) = @$scenario;

        scenario $name => sub { $code->($registry, $registry->path) };
    }

    return;
}

sub _line ($path, $port) {
    return "elect boss $path address=127.0.0.2:$port;";
}

sub election ($nginx) {
    return $nginx->registry->{elections}{boss};
}

# An nginx that has joined the election; the port tells it from others.
sub candidate ($registry, $path, $port, %options) {
    my $nginx = $registry->nginx(_line($path, $port), %options);

    wait_until('nginx stands', sub { election($nginx)->{key} });

    return $nginx;
}

# Waits until it is active.
sub term_of ($nginx) {
    return wait_until('nginx is active',
        sub { (role($nginx) =~ /^active (\d+)$/)[0] });
}

sub _handover ($registry, $path) {
    my $observer = $registry->observer("$path leader");
    my @fleet = map { candidate($registry, $path, $_) } 1 .. 3;
    my $term = 0;

    for my $port (1 .. 3) {
        my $leader = shift @fleet;
        my $next = term_of($leader);

        cmp_ok $next, '>', $term, "number $port leads, in a later term";
        $term = $next;

        is role($_), $STANDBY, 'a later one stands by' for @fleet;

        $observer->members_are('fleet', ["127.0.0.2:$port"],
            'a watch with "leader" follows');

        $leader->stop;

        like $leader->error_log, qr/standby in election.*(?:ended|confirmed)/s,
            'it says standby before it gives the role up';
    }

    $observer->members_are('fleet', [], 'nobody is left');

    return;
}

sub _status ($registry, $path) {
    my $port = free_port();
    my $server = 'location = /metrics { registry_status prometheus; } '
        . 'location = /role { return 200 '
        . '"$registry_role_BOSS $registry_term_boss"; }';

    my @stream = (stream => "server { listen 127.0.0.1:$port; "
            . 'return "$registry_role_boss $registry_term_boss"; }');

    my $leader = candidate($registry, $path, 1,
        server => $server, nginx_has('stream') ? @stream : ());
    my $term = term_of($leader);
    my $other = candidate($registry, $path, 2, server => $server);

    my $key = election($leader)->{key};
    my %common = (
        path   => $path,
        leader => { key => $key, address => '127.0.0.2:1', term => $term },
    );

    is_deeply election($leader),
        { %common, key => $key, role => 'active', term => $term },
        'the leader knows that it leads';
    is_deeply { election($other)->%{qw(path leader role term)} },
        { %common, role => 'standby', term => 0 }, 'the other knows who does';

    for my $case ([ $leader, 1 ], [ $other, 0 ]) {
        my $labels = 'registry="main",election="boss"';
        my $body = $case->[0]->get('/metrics')->{body};

        is_deeply [ $body =~ /^nginx_registry_election_(.*)$/mg ], [
            "active{$labels} $case->[1]",
            "term{$labels} $term",
            qq(leader_info{$labels,address="127.0.0.2:1"} 1),
            ],
            'the metrics agree';
    }

    my $id = $registry->entries($path)->{$key}{session};
    my $name = $registry->type eq 'etcd' ? sprintf('%x', $id)
        : $registry->type eq 'oxia'      ? '[[:xdigit:]]{16}-\d{6}'
        :                                  '.*-\d{10}';

    ok $id, 'the entry is ephemeral';
    like $key, qr{^$path/$name$}, "its key follows the registry's convention";

SKIP: {
        skip 'nginx has no stream module', 1 if !nginx_has('stream');
        is tcp_who($port), "active $term", 'stream has the variables';
    }

    return;
}

sub _reloads ($registry, $path) {
    my $leader = candidate($registry, $path, 1);
    my $other = candidate($registry, $path, 2);
    my $term = term_of($leader);
    my $traffic = $leader->traffic(
        sub ($number) { role($leader) =~ s/^active /active:/r },
        clients => 1, pause => 0.01);

    $leader->reload;
    $leader->reload(
        main => $registry->block(_line($path, 1) . 'zone_size 1m;'));
    $leader->kill_watcher;
    $leader->reload;
    $leader->reload(main => $registry->block(_line($path, 1),
        via => [ $registry->address, '127.0.0.1:' . free_port() ]));

    my $result = $traffic->wait_for(10)->stop;

    is_deeply [ keys $result->{who}->%* ], ["active:$term"], 'the term is kept';
    is $result->{errors}{$STANDBY}, undef, 'with no moment of standby';
    is role($other), $STANDBY, 'and the other waits';

    $leader->reload(main => $registry->block(_line($path, 3)));

    cmp_ok term_of($other), '>', $term, 'a changed line is a new candidate';
    is role($leader), $STANDBY, 'who waits for its turn';

    eventually sub { $registry->addresses($path) },
        [ '127.0.0.2:2', '127.0.0.2:3' ], 'with the new address';

    $other->reload(server => '',
        main => $registry->block("announce $path-x address=:1;"));

    eventually sub { role($leader) }, $ACTIVE, 'a removed line hands over';

    return;
}

sub _restart ($registry, $path) {
    my $nginx = candidate($registry, $path, 1);
    my $term = term_of($nginx);
    my $key = election($nginx)->{key};

    $nginx->crash->start;

    eventually sub { election($nginx)->{leader}{key} }, $key,
        'its predecessor still leads';
    stays sub { role($nginx) }, $STANDBY, 'and it inherits nothing';

    $registry->del($key);

    cmp_ok term_of($nginx), '>', $term, 'until that entry is gone';

    return;
}

sub _upgrade ($registry, $path) {
    my $nginx = candidate($registry, $path, 1);
    my $term = term_of($nginx);

    $nginx->upgrade;

    cmp_ok term_of($nginx), '>', $term, 'the new binary wins a new term';
    is scalar $registry->keys_at($path)->@*, 1, 'and is the only candidate';

    return;
}

sub _deleted ($registry, $path) {
    my @fleet = map { candidate($registry, $path, $_) } 1, 2;
    my $term = term_of($fleet[0]);

    $registry->del(election($fleet[0])->{key});

    eventually sub { role($fleet[0]) }, $STANDBY, 'to lose means standby';
    cmp_ok term_of($fleet[1]), '>', $term, 'the next one leads';

    $registry->await($path, 2);
    stays sub { role($fleet[0]) }, $STANDBY, 'the loser stands again, behind';

    return;
}

sub _unseen ($registry, $path) {
    my $link = link_to($registry->address);
    my $leader = candidate($registry, $path, 1, via => [ $link->address ]);
    my $other = candidate($registry, $path, 2);
    my $term = term_of($leader);

    $link->cut;

    wait_until('it is suspended',
        sub { session($leader)->{state} eq 'suspended' });
    is role($leader), "active $term", 'a short outage costs no role';

    $registry->del(election($leader)->{key});
    term_of($other);
    $link->restore;

    eventually sub { role($leader) }, $STANDBY,
        'but the role is worked out again after it';

    return;
}

sub _failover ($registry, $path) {
    my @links = map { link_to($registry->address) } 1, 2;
    my $nginx = candidate($registry, $path, 1,
        timeout => '12s', via => [ map { $_->address } @links ]);

    my $term = term_of($nginx);
    my $mark = $nginx->log_mark;

    $links[0]->hang;

    $nginx->logs(qr/session is connected/, 'it moves to another', $mark);
    eventually sub { role($nginx) }, "active $term", 'and has the same term';

    return;
}

# Once the other is active, the old leader must not be, whatever its state.
sub _supplanted ($registry, $path, $harm, %options) {
    my $leader = candidate($registry, $path, 1, timeout => '3s', %options);
    my $term = term_of($leader);
    my $other = candidate($registry, $path, 2);

    my ($heal, $ask) = $harm->($leader);

    cmp_ok term_of($other), '>', $term, 'the other takes over';
    is $ask ? $ask->() : role($leader), $STANDBY,
        'by when the old leader has stepped down';

    $heal->();

    $registry->await($path, 2);
    stays sub { role($leader) }, $STANDBY, 'and it comes back as a standby',
        0.3;

    return;
}

sub _hang ($registry, $path) {
    my $link = link_to($registry->address);

    return _supplanted($registry, $path, sub ($leader) {
        $link->hang;
        return sub { $link->restore };
    }, via => [ $link->address ]);
}

sub _frozen_watcher ($registry, $path) {
    return _supplanted($registry, $path, sub ($leader) {
        my $watcher = $leader->watcher;

        kill STOP => $watcher;
        return sub { kill CONT => $watcher };
    });
}

# A master that is frozen cannot replace it.
sub _dead_watcher ($registry, $path) {
    return _supplanted($registry, $path, sub ($leader) {
        my $watcher = $leader->watcher;

        $leader->allow_log(qr/exited on signal 9|was locked by/);

        kill STOP => $leader->master;
        kill KILL => $watcher;
        return sub { kill CONT => $leader->master };
    });
}

# The worker is thawed alone, with a request waiting.
sub _frozen ($registry, $path) {
    return _supplanted($registry, $path, sub ($leader) {
        $leader->signal_all('STOP');

        my $ask = sub {
            my $request = $leader->start_request('/role');

            kill CONT => $leader->workers;
            return $request->finish->{body};
        };

        return sub { $leader->signal_all('CONT') }, $ask;
    });
}

sub _dropped ($registry, $path) {
    my $nginx = candidate($registry, $path, 1);
    my $incarnation = session($nginx)->{incarnation};

    term_of($nginx);

    $registry->expire(map { $_->{session} }
            values $registry->entries($path)->%*);

    $nginx->logs(qr/standby in election/, 'it steps down long before its time');
    $nginx->logs(qr/session $incarnation has expired/, 'and says why');

    term_of($nginx);
    isnt session($nginx)->{incarnation}, $incarnation,
        'it wins again as another incarnation';

    return;
}

1;
