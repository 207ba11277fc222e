# conf/patroni.conf before a real Patroni pair, through a switchover.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Example qw(relocate);

use JSON::XS qw(encode_json);

my ($initdb) = reverse glob '/usr/lib/postgresql/*/bin/initdb';

missing('Patroni or PostgreSQL is not installed')
    if !$initdb || !-x '/usr/bin/patroni';
plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

my $bin = $initdb =~ s{/initdb$}{}r;
my $SLOW = 120;

# PostgreSQL refuses to run as root.
my @unprivileged =
    $> ? () : qw(setpriv --reuid=nobody --regid=nogroup --clear-groups);

sub listening ($port) {
    return map { $_ => "127.0.0.1:$port" } qw(listen connect_address);
}

sub patroni ($name, $etcd) {
    my ($dir, $port, $api) = (temp_dir($name), free_port(), free_port());
    my $user = { username => 'postgres' };

    chmod 0777, $dir or die "$dir: $!\n";

    my $file = write_file("$dir/patroni.yml", encode_json({
        scope   => 'main',
        name    => $name,
        etcd3   => { host => $etcd->address },
        restapi => { listening($api) },

        watchdog  => { mode => 'off' },
        bootstrap => {
            dcs    => { ttl => 30, loop_wait => 1, retry_timeout => 10 },
            initdb => [ 'no-sync', { auth => 'trust' } ],
        },
        postgresql => {
            listening($port),
            bin_dir        => $bin,
            data_dir       => "$dir/data",
            pgpass         => "$dir/pgpass",
            parameters     => { unix_socket_directories => '', fsync => 'off' },
            authentication => { superuser => $user, replication => $user },
        },
    }));

    my $process = spawn(@unprivileged, 'env', '-C', $dir, "HOME=$dir",
        '/usr/bin/patroni', $file);

    on_leave(sub { $process->stop });

    return { port => $port, api => $api };
}

sub psql ($address, $query) {
    return "$bin/psql", '-XAt', "postgresql://postgres\@$address/postgres",
        '-c', $query;
}

# The port of the server that answers, and whether it takes writes.
sub server_behind ($address) {
    my $query = 'SELECT inet_server_port(), NOT pg_is_in_recovery()';

    return sub { (run_command(psql($address, $query)))[1] =~ s/\n\z//r };
}

scenario 'a switchover' => sub {
    my $etcd = etcd();
    my $nginx = nginx(conf => '', workers => 1, start => 0);

    my $text = relocate(read_file('conf/patroni.conf'), $nginx)
        =~ s{http://127.0.0.1:2379}{$etcd->url}er;

    my @listen = $text =~ /\blisten\s+([^\s;]+)/g;
    my ($primary, $replicas) = map { server_behind($_) } @listen;

    $nginx->configure(conf => $text)->start;

    my $first = patroni('pg1', $etcd);

    eventually $primary, "$first->{port}|t", 'the first is primary', $SLOW;

    my $next = patroni('pg2', $etcd);

    eventually $replicas, "$next->{port}|f", 'the second is a replica', $SLOW;

    # PostgreSQL has no cause to end this session when it is promoted.
    my $reader = spawn(psql($listen[1], 'SELECT pg_sleep(600)'));
    my $sleepers = 'SELECT count(*) FROM pg_stat_activity'
        . q{ WHERE wait_event = 'PgSleep'};

    wait_until 'a reader is connected',
        sub { (run_command(psql($listen[1], $sleepers)))[1] eq "1\n" };

    my $reply = http_get($first->{api}, '/switchover',
        method => 'POST',
        body   => encode_json({ leader => 'pg1', candidate => 'pg2' }));

    is $reply->{status}, 200, 'Patroni switches over' or diag $reply->{body};

    eventually $primary,  "$next->{port}|t",  'the second is primary',  $SLOW;
    eventually $replicas, "$first->{port}|f", 'the first is a replica', $SLOW;
    eventually sub { $reader->output }, qr/closed the connection/,
        "the reader's session on the promoted server was ended";

    note $_ for $nginx->log_lines(qr/stream upstream/);
};

done_testing();
