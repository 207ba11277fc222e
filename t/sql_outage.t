# The types "postgres" and "mysql": servers that fail.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::SQL qw(on_each start_databases watching);

start_databases();

sub state_is ($nginx, $state, $name) {
    return eventually sub { $nginx->registry->{state} }, $state, $name;
}

sub descriptors ($pid) {
    return scalar(() = glob "/proc/$pid/fd/*");
}

on_each 'an outage longer than the timeout of the clients' => sub ($db) {
    my $client = $db->add_client(timeout => 3);
    my $beats = $db->keep_beating($client);

    $db->put('/api/a', '127.0.0.2:80', $client);
    $db->put("/api/$_", "127.0.0.3:$_") for 1 .. 2;

    my @all = ('127.0.0.2:80', '127.0.0.3:1', '127.0.0.3:2');

    # The end of the only client would otherwise be held, as a mass expiry.
    my $nginx = watching($db, '/api hold=0');

    $nginx->members_are(api => \@all, 'listed');

    $db->stop;
    $beats->stop('KILL');
    eventually sub { $nginx->registry->{last_contact_ms} > 3500 }, 1,
        'the timeout passes';

    $db->start->put('/api/3', '127.0.0.3:3');
    wait_until 'nginx lists again', sub {
        grep { $_ eq '127.0.0.3:3' } $nginx->members('api')->@*;
    };

    is_deeply $nginx->excluded('api'), {}, 'the client gets time to beat';
    $nginx->excluded_are(api => { '/api/a' => 'stale' }, 'but not for ever');
};

on_each 'a server that hangs' => sub ($db) {
    $db->put('/api/a', '127.0.0.2:80');

    my $link = link_to($db->address);

    my $nginx = nginx(
        main => $db->block(address => $link->address,
            more => 'session_timeout 1s;') . $db->block(name => 'other'),
        http => 'upstream api { registry_watch main /api; }'
            . 'upstream other { registry_watch other /api; }',
    );

    $nginx->members_are($_ => ['127.0.0.2:80'], 'listed') for qw(api other);

    my $before = descriptors($nginx->watcher);

    $link->hang;
    state_is($nginx, 'disconnected', 'silence is noticed');

    $db->put('/api/a', '127.0.0.3:80');
    $nginx->members_are(other => ['127.0.0.3:80'], 'another registry goes on');

    $link->restore;
    $nginx->members_are(api => ['127.0.0.3:80'], 'it recovers');
    eventually sub { $link->connections }, 1, 'no connection is left behind';
    eventually sub { descriptors($nginx->watcher) <= $before }, 1,
        'nor a descriptor';
};

on_each 'a locked table' => sub ($db) {
    $db->put('/api/a', '127.0.0.2:80');

    my $nginx = watching($db, '/api', more => 'session_timeout 1s;');

    $nginx->members_are(api => ['127.0.0.2:80'], 'listed');

    my $lock = $db->lock_table('t_ds_jdbc_registry_data');

    eventually sub { $nginx->upstream('api')->{watches}[0]{state} },
        'disconnected', 'the watch is out of contact';

    $nginx->stop;
    eventually sub { $db->connections }, 0, 'abandoned statements end';
};

on_each 'several servers, and a rare poll' => sub ($db) {
    $db->put('/api/a', '127.0.0.2:80');

    my $nginx = watching($db, '/api',
        address => '127.0.0.1:' . free_port(),
        more    => 'server ' . $db->url(link_to($db->address)->hang->address)
            . ' ' . $db->url . '; session_timeout 2s; poll_interval 1h;');

    $nginx->members_are(api => ['127.0.0.2:80'],
        'after one that refuses and one that hangs');

    my $mark = $nginx->log_mark;

    stays sub { $nginx->upstream('api')->{watches}[0]{state} }, 'connected',
        'contact is kept between polls', 2;
    is_deeply [$nginx->log_lines(qr/suspended/, $mark)], [], 'without a gap';
};

on_each 'a wrong password' => sub ($db) {
    $db->put('/api/a', '127.0.0.2:80');

    my $file = write_file(temp_dir() . '/password', "mistaken\n");
    my $nginx = watching($db, '/api', password_file => $file);

    eventually sub { $nginx->registry->{last_error} },
        qr/password authentication failed|Access denied/, 'the cause shows';

    write_file($file, $db->password);
    $nginx->members_are(api => ['127.0.0.2:80'], 'the file is corrected');
    unlike $nginx->error_log, qr/mistaken|"secret"/, 'no password is logged';
};

on_each 'a server without TLS' => sub ($db) {
    for my $line ('ssl_verify on;', 'ssl_verify off;') {
        my $nginx = watching($db, '/api', more => $line);

        eventually sub { $nginx->registry->{last_error} },
            qr/does not support/, "is refused with $line";
    }
};

done_testing();
