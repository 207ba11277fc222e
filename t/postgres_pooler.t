# The type "postgres" behind PgBouncer, as it is configured by default.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::PgBouncer qw(pgbouncer);
use Test::Registry::Announce qw(announce_to);
use Test::Registry::SQL qw(watching);

my $registry = announce_to('postgres');
my $db = $registry->server;
my ($one, $two) = ('127.0.0.2:80', '127.0.0.3:80');

sub waiting () {
    return $db->value('SELECT count(*) FROM pg_locks WHERE NOT granted');
}

for my $mode (qw(session transaction statement)) {
    scenario "$mode pooling: watch and announce" => sub {
        my $pooler = pgbouncer($db->clear, $mode, $mode eq 'session' ? 3 : 1);
        my $nginx = watching($db, '/api', address => $pooler->address,
            more => "session_timeout 60s; announce /api address=$one;");

        $nginx->members_are(api => [$one], 'nginx finds its own entry');

        $db->put('/api/b', $two);
        $nginx->members_are(api => [ $one, $two ], 'and a new one');

        is $nginx->registry->{reconnects}, 0, 'on one connection';
        is $pooler->value('SHOW statement_timeout'), '0',
            'another client of the pool gets no timeout from it';

        $nginx->stop;
        eventually sub { $registry->keys_at('/api') }, ['/api/b'], 'it leaves';
    };

    scenario "$mode pooling: a locked table" => sub {
        my $pooler = pgbouncer($db->clear->put('/api/a', $one), $mode, 1);
        my $nginx = watching($db, '/api', address => $pooler->address,
            more => 'session_timeout 2s;');

        $nginx->members_are(api => [$one], 'listed');

        my $lock = $db->lock_table('t_ds_jdbc_registry_data');

        wait_until 'a statement waits', \&waiting;
        $nginx->crash;
        eventually \&waiting, 0, 'an abandoned statement ends';
    };
}

done_testing();
