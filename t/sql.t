# The types "postgres" and "mysql": which rows are members.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::SQL qw(on_each start_databases watching);

start_databases();

sub query ($db, $text) {
    $text =~ tr/`/"/ if $db->type eq 'postgres';

    return source => 'query "' . $text =~ s/"/\\"/gr . '";';
}

sub error_is ($nginx, $pattern, $name) {
    return eventually sub { $nginx->upstream('api')->{watches}[0]{last_error} },
        $pattern, $name;
}

on_each 'rows come, change and go' => sub ($db) {
    my ($one, $two, $three) = backends(3)->addresses;

    $db->put('/nodes/master/a', $one, $db->add_client);
    $db->put($_, $three)
        for qw(/nodes/master-coordinator /nodes/MASTER/b /nodes/maste);

    my $nginx = watching($db, '/nodes/master/');

    $nginx->answers_are('/', [$one], 'only keys below the path, by case too');

    $db->put('/nodes/master/c', $two);
    $nginx->answers_are('/', [$one, $two], 'a new row');

    my $members = $nginx->upstream('api')->{members};

    is_deeply [map { 0 + $_->{ephemeral} } @$members], [1, 0],
        'data_type says which is ephemeral';

    $db->put('/nodes/master/c', $three)->del('/nodes/master/a');
    $nginx->answers_are('/', [$three], 'a changed and a deleted row');

    $db->put('/nodes/master/b0', $three);
    $nginx->excluded_are(api => { '/nodes/master/c' => 'superseded' },
        'of two rows with one address, the greater id counts');
};

on_each 'services by name' => sub ($db) {
    my ($cart, $shop) = backends(2)->addresses;

    $db->put('/apps/cart/a', $cart);

    my $nginx = watching($db, '/apps select=$arg_to');

    $nginx->answers_are('/?to=cart', [$cart], 'one from the start');
    is $nginx->who('/?to=shop'), 'status 502', 'an unknown one';

    $db->put('/apps/shop/a', $shop);
    $nginx->answers_are('/?to=shop', [$shop], 'is served once it registers');
};

on_each 'paths are values' => sub ($db) {
    my @paths = ("/it's", '/a%_!', '/b\\', "/\xe2\x98\x83", '/?$1', 'bare');

    for my $i (keys @paths) {
        utf8::decode(my $key = "$paths[$i]/a");
        $db->put($key, "127.0.0.2:8$i");
    }

    $db->put('/abc!/a', '127.0.0.3:80');

    my $nginx = nginx(
        main => $db->block,
        http => join "\n",
        'upstream all { registry_watch main /; }',
        map { qq(upstream u$_ { registry_watch main "$paths[$_]"; })
                =~ s/\\/\\\\/r } keys @paths,
    );

    $nginx->members_are("u$_", ["127.0.0.2:8$_"], "path $_") for keys @paths;
    $nginx->members_are(all => ['127.0.0.3:80', map {"127.0.0.2:8$_"} 0 .. 4],
        'the root');
    is $db->connections, 1, 'one connection serves them all';
};

on_each 'more paths than one statement names' => sub ($db) {
    $db->put("/s$_/a", "127.0.0.2:$_") for 1, 300;

    my $nginx = nginx(
        main => $db->block,
        http => join "\n",
        map {"upstream u$_ { registry_watch main /s$_; }"} 1 .. 300,
    );

    $nginx->members_are("u$_", ["127.0.0.2:$_"], "path $_") for 1, 300;
};

on_each 'long and bad values' => sub ($db) {
    my $record = sub ($port, $length) {
        qq({"pad":"@{[ ' ' x $length ]}","host":"127.0.0.2","port":$port});
    };

    $db->put('/api/long', $record->(81, 5000));
    $db->put('/api/huge', $record->(82, 1024 * 1024));
    $db->put('/api/none', '');

    my $nginx = watching($db, '/api');

    $nginx->members_are(api => ['127.0.0.2:81'], 'a long value is whole');
    $nginx->excluded_are(
        api => { '/api/huge' => 'too_large', '/api/none' => 'no_address' },
        'the others have their reasons');
};

on_each 'a row lives by its client' => sub ($db) {
    my $brief = $db->add_client(timeout => 2);
    my $beats = $db->keep_beating($brief);
    my $patient = $db->add_client;
    my $gone = $db->add_client;

    $db->put('/api/brief',   '127.0.0.2:80', $brief);
    $db->put('/api/patient', '127.0.0.3:80', $patient);
    $db->put('/api/gone',    '127.0.0.4:80', $gone)->drop_client($gone);
    $db->put('/api/old',     '127.0.0.5:80', $db->add_client(skew => -601));

    my $nginx = watching($db, '/api');
    my %stale = map { ("/api/$_" => 'stale') } qw(gone old);

    $nginx->excluded_are(api => \%stale, 'no heartbeat, or an old one');
    is_deeply $nginx->members('api'), ['127.0.0.2:80', '127.0.0.3:80'],
        'the others serve';

    $beats->stop('KILL');
    $nginx->members_are(api => ['127.0.0.3:80'], 'each has its own timeout');

    $db->drop_client($patient);
    $nginx->members_are(api => [], 'the last one is not held');
};

on_each 'clients with wrong clocks' => sub ($db) {
    my $slow = $db->add_client(skew => -3600);

    $db->put('/api/slow', '127.0.0.2:80', $slow);
    $db->put('/api/fast', '127.0.0.3:80',
        $db->add_client(skew => 3600, timeout => 1));

    my $nginx = watching($db, '/api');

    $nginx->excluded_are(
        api => { '/api/slow' => 'stale', '/api/fast' => 'stale' },
        'a beat in the future does not last');

    $db->beat($slow);
    $nginx->members_are(api => ['127.0.0.2:80'],
        'a slow clock serves from its next beat');
};

on_each 'a late commit is not missed' => sub ($db) {
    my $nginx = watching($db, '/api');
    my $slow = $db->session;

    $slow->begin_work;
    $slow->do('INSERT INTO t_ds_jdbc_registry_data (data_key, data_value, '
            . 'data_type, client_id) '
            . q{VALUES ('/api/a', '127.0.0.2:80', 'PERSISTENT', 0)});

    $db->put('/api/b', '127.0.0.3:80');
    $nginx->members_are(api => ['127.0.0.3:80'], 'the greater id comes first');

    $slow->commit;
    $nginx->members_are(api => ['127.0.0.2:80', '127.0.0.3:80'], 'then both');
};

on_each 'a query' => sub ($db) {
    my $columns = 'up AS alive, address AS value, name AS `key`, n AS id';
    my $nginx = watching($db, 'api', query($db, "SELECT $columns FROM own"));

    error_is($nginx, qr/own.*exist/, 'a missing table is an error');
    is $nginx->registry->{state}, 'connected', 'of the watch alone';

    $db->run('CREATE TABLE own (n int, name text, address text, up boolean)');
    $db->run(<<~'END');
        INSERT INTO own VALUES
            (9, 'api/a', '127.0.0.2:80', true),
            (8, 'api/b', '127.0.0.2:80', true),
            (1, 'api/c', '127.0.0.3:80', false),
            (2, 'api/d', '127.0.0.4:80', NULL),
            (3, 'api/127.0.0.5:80', NULL, true),
            (4, NULL, '127.0.0.6:80', true),
            (5, 'web/a', '127.0.0.7:80', true)
        END

    $nginx->members_are(api => ['127.0.0.2:80', '127.0.0.5:80'],
        'columns go by name');
    $nginx->excluded_are(api =>
            { 'api/b' => 'superseded', 'api/c' => 'stale', 'api/d' => 'stale' },
        'id and alive count');

    $db->run('DROP TABLE own');
    eventually sub { $nginx->upstream('api')->{watches}[0]{state} },
        qr/suspended|disconnected/, 'the table goes';
    is_deeply $nginx->members('api'), ['127.0.0.2:80', '127.0.0.5:80'],
        'an error is no listing';
};

on_each 'most rows of a query stop being alive after a fault' => sub ($db) {
    my @at = backends(3)->addresses;
    my $columns = 'name AS `key`, address AS value, up AS alive';

    $db->run('CREATE TABLE beats (name text, address text, up boolean)');
    $db->run('INSERT INTO beats VALUES (?, ?, true)', "api/$_", $at[$_])
        for keys @at;

    my $nginx = watching($db, 'api hold=1h',
        query($db, "SELECT $columns FROM beats"));
    my $state = sub { $nginx->upstream('api')->{watches}[0]{state} };

    $nginx->answers_are('/', \@at, 'all answer');

    $db->run('ALTER TABLE beats RENAME TO away');
    eventually $state, qr/suspended|disconnected/, 'the table goes';
    $db->run('ALTER TABLE away RENAME TO beats');
    eventually $state, 'connected', 'and comes back';

    $db->run(q{UPDATE beats SET up = false WHERE name = 'api/0'});
    $nginx->answers_are('/', [ @at[ 1, 2 ] ], 'the first is believed');

    $db->run(q{UPDATE beats SET up = false WHERE name = 'api/1'});
    $nginx->answers_are('/', \@at, 'the second brings it back');
};

on_each 'queries of the wrong shape' => sub ($db) {
    my $many = join ', ', 1 .. 70;
    my $pair = q{'api/a' AS `key`, '127.0.0.2:80' AS value};

    my %errors = (
        'SELECT 1 AS value'          => qr/no column named "key"/,
        'SELECT 1 AS `key`'          => qr/no column named "value"/,
        "SELECT $pair, $many"        => qr/more than 64 columns/,
        'SELEKT'                     => qr/syntax/,
        "SELECT $pair WHERE 1 = ?"   => qr/syntax|"\?" with no value/,
        'DELETE FROM t_ds_jdbc_registry_data' => qr/denied/,
    );

    my @texts = (sort(keys %errors), "SELECT $pair, 'maybe' AS alive");

    my $nginx = nginx(
        main => join('',
            map { $db->block(name => "r$_", query($db, $texts[$_])) }
                keys @texts),
        http => join '',
        map {"upstream u$_ { registry_watch r$_ api; }"} keys @texts,
    );

    for my $i (0 .. $#texts - 1) {
        eventually sub { $nginx->upstream("u$i")->{watches}[0]{last_error} },
            $errors{ $texts[$i] }, substr $texts[$i], 0, 30;
    }

    $nginx->excluded_are("u$#texts", { 'api/a' => 'bad_value' },
        'an "alive" that is no boolean');
};

on_each 'a server whose transactions last by default' => sub ($db) {
    my ($change, $undo) = $db->type eq 'mysql'
        ? map {"SET GLOBAL autocommit = $_"} 0, 1
        : map {"ALTER ROLE nginx SET default_transaction_isolation = $_"}
        'serializable', 'DEFAULT';

    $db->put('/api/a', '127.0.0.2:80')->run($change);
    on_leave(sub { $db->run($undo) });

    my $nginx = watching($db, '/api');

    $nginx->members_are(api => ['127.0.0.2:80'], 'listed');

    $db->put('/api/a', '127.0.0.3:80');
    $nginx->members_are(api => ['127.0.0.3:80'], 'each poll reads afresh');
};

on_each 'a leader is not held' => sub ($db) {
    $db->put('/selector', '127.0.0.2:80');

    my $nginx = watching($db, '/selector leader');

    $nginx->members_are(api => ['127.0.0.2:80'], 'it is listed');

    $db->del('/selector');
    $nginx->members_are(api => [], 'an empty listing ends it');
    is_deeply [ $nginx->log_lines(qr/holding/) ], [], 'with no doubt';
};

done_testing();
