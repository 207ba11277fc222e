# "elect" on the type oxia.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Announce qw(announce_to role session);
use Test::Registry::Electing qw(candidate electing election term_of);

electing(announce_to('oxia', order => 'natural'));

sub sessions_shard ($registry) {
    return $registry->server->call(shard_of => 'ngx_registry_module');
}

scenario 'a later candidate whose key sorts first' => sub {
    my $registry = announce_to('oxia');
    my $oxia = $registry->server;
    my $leader = candidate($registry, '/e', 1);

    $oxia->put('/e/0', '127.0.0.2:9',
        identity => 'ngx_registry_module elect',
        session  => $oxia->call(open => 'ngx_registry_module', 300_000));

    is_deeply election(candidate($registry, '/e', 2))->{leader}, {
        key     => election($leader)->{key},
        address => '127.0.0.2:1',
        term    => term_of($leader),
        },
        'is not shown as the leader';
};

scenario 'the shard moves, and splits' => sub {
    my $registry = announce_to('oxia', nodes => 2);
    my ($oxia, $shard) = ($registry->server, sessions_shard($registry));

    my @fleet = map { candidate($registry, '/e', $_, timeout => '4s') } 1, 2;
    my $term = term_of($fleet[0]);
    my $incarnation = session($fleet[0])->{incarnation};
    my $mark = $fleet[0]->log_mark;

    $oxia->script(lead => $shard, 1 - $shard % 2);
    $oxia->script('publish');

    $fleet[0]->logs(qr/session is connected/, 'it finds the leader', $mark);
    is role($fleet[0]), "active $term", 'and has the same term';
    is session($fleet[0])->{incarnation}, $incarnation, 'and session';

    $oxia->script(split => $shard);

    $fleet[0]->logs(qr/$incarnation has expired/, 'a split ends the session');

    my $next = wait_until('one is active', sub {
        (join(' ', map { role($_) } @fleet) =~ /active (\d+)/)[0];
    });

    cmp_ok $next, '>', $term, 'and a later term begins';
    is scalar(grep { role($_) =~ /active/ } @fleet), 1, 'for one of them';
};

# Such a server still takes heartbeats, and answers reads.
scenario 'a leader of the shard that has lost its quorum' => sub {
    my $registry = announce_to('oxia');
    my $oxia = $registry->server;
    my $nginx = candidate($registry, '/e', 1, timeout => '3s');
    my $incarnation = session($nginx)->{incarnation};

    term_of($nginx);
    $oxia->script(hold => 'Write');

    eventually sub { role($nginx) }, 'standby 0', 'cannot prolong the role';

    $oxia->script('hold');
    term_of($nginx);

    isnt session($nginx)->{incarnation}, $incarnation,
        'nor can a heartbeat that comes after the deadline';
};

done_testing();
