# What an edited watch gets from the one before, and for how long.

use v5.36;

use lib 't/lib';
use Test::Registry;

my $etcd      = etcd();
my @addresses = backends(3)->addresses;
my @old       = @addresses[ 0, 1 ];
my @new       = $addresses[2];
my $paths     = 0;

sub registry (@urls) {
    return (main => "registry main etcd { server @urls; }");
}

sub upstream ($arguments, $beside = '') {
    return (http => "upstream api { registry_watch main $arguments; $beside }");
}

sub watch ($nginx) {
    return $nginx->upstream('api')->{watches}[0];
}

sub host ($address) {
    return $address =~ s/:\d+$//r;
}

# An nginx that serves the members of PATH/old.  PATH/new has another one.

sub serving ($parameters = '', $beside = '') {
    my $path = '/edit' . ++$paths;
    my $link = link_to($etcd->url);

    $etcd->put("$path/old/$_", $old[$_]) for 0, 1;
    $etcd->put("$path/new/0", @new);

    my $nginx = nginx(
        registry($link->url),
        upstream("$path/old $parameters", $beside),
        server  => 'location / { proxy_pass http://api; }',
        workers => 1,
    );

    $nginx->answers_are('/', \@old, 'it serves');

    return ($nginx, $link, $path);
}

scenario 'a server is added while the first one hangs' => sub {
    my ($nginx, $link, $path) = serving('hold=0');
    my $traffic = $nginx->traffic;
    my $added   = link_to($etcd->url)->hang;

    $link->hang;
    $nginx->reload(registry($link->url, $added->url));

    is_deeply $nginx->answering, \@old, 'the members stay';
    ok !watch($nginx)->{holding} && !watch($nginx)->{from_snapshot},
        'as its own';

    $etcd->del("$path/old/0");
    $link->cut;
    $added->cut->restore;

    $nginx->answers_are('/', [ $old[1] ], 'it follows through the new server');
    $traffic->none_failed;
};

scenario 'the snapshot follows the list of servers' => sub {
    my ($nginx, $link, $path) = serving();
    my ($first, @closed) =
        ($link->url, map { 'http://127.0.0.1:' . free_port() } 1 .. 3);

    my $from_cold = sub (@urls) {
        return $nginx->restart(registry(@urls))->answering;
    };

    $link->cut;

    is_deeply $from_cold->($first, $closed[0]), \@old, 'one is added';
    ok watch($nginx)->{from_snapshot}, 'status says from where';
    is_deeply $from_cold->(@closed[ 0, 1 ]), \@old, 'the first is replaced';
    is_deeply $from_cold->($closed[1] =~ s/^http/https/r), \@old, 'TLS';
    is_deeply $from_cold->($closed[2]), ['status 502'], 'none is shared';

    $etcd->del("$path/old/0");
    $link->restore;
    $nginx->restart(registry($first, $closed[0]))
        ->answers_are('/', [ $old[1] ], 'a change, under the longer list');
    $link->cut;

    is_deeply $from_cold->($first), [ $old[1] ], 'the newest one is taken';

    $nginx->stop;
    is unlink($nginx->dir . '/registry/main.servers'), 1, 'with no history';
    is_deeply $nginx->configure(registry($first, @closed[ 0, 2 ]))
        ->start->answering, [ $old[1] ], 'an added server is still seen';
};

scenario 'a larger zone takes the part of a snapshot that had no room' => sub {
    my $file = write_file(temp_dir() . '/many',
        join "\n", map {"127.0.0.9:$_"} 1 .. 3000);
    my $sized = sub ($size) {
        return main => "registry main file { zone_size $size; }";
    };

    my $nginx = nginx($sized->('256k'), upstream($file))->listed->stop;

    unlink $file;

    ok watch($nginx->start->listed)->{unwritten}, 'they do not all fit';

    $nginx->reload($sized->('4m'));
    eventually sub { scalar $nginx->members('api')->@* }, 3000, 'now they do';
};

scenario 'old members serve until the first listing' => sub {
    my ($nginx, $link, $path) = serving();
    my $traffic = $nginx->traffic;

    $link->cut;
    $nginx->reload(upstream("$path/new hold=1h"));

    is_deeply $nginx->answering, \@old, 'they serve';
    ok watch($nginx)->{holding}, 'status shows the hold';
    ok $nginx->upstream('api')->{ready}, 'and that it is ready';
    $nginx->logs(qr/holding 2 members from before the reload/, 'the log');

    $nginx->kill_watcher;
    $nginx->reload;
    is_deeply $nginx->answering, \@old, 'also after a crash and a reload';

    $link->restore;

    $nginx->answers_are('/', \@new, 'the listing replaces them');
    ok !watch($nginx)->{holding}, 'and ends the hold';
    $traffic->none_failed;

    $link->cut;
    $nginx->kill_watcher;
    stays sub { $nginx->answering }, \@new, 'they do not come back';
};

scenario 'with the registry up, the new path serves at once' => sub {
    my ($nginx, undef, $path) = serving();

    $nginx->reload(upstream("$path/new"));
    $nginx->answers_are('/', \@new, 'only its member answers');
    $nginx->excluded_are('api', {}, 'nothing is left over');
};

scenario 'an empty path is doubted, for at most hold' => sub {
    my ($nginx, undef, $path) = serving();

    $nginx->reload(upstream("$path/typo hold=1h"));
    $nginx->logs(qr/the first listing is empty/, 'it is listed');
    is_deeply $nginx->answering, \@old, 'the old members serve';

    $nginx->reload(upstream("$path/typo hold=100ms"));
    $nginx->answers_are('/', ['status 502'], 'until the hold is over');
    $nginx->logs(qr/\[warn\].*from before the reload have left/, 'a warning');
};

scenario 'old members are not saved as those of the new path' => sub {
    my ($nginx, undef, $path) = serving();

    $nginx->reload(upstream("$path/typo hold=1h"));
    $nginx->logs(qr/the first listing is empty/, 'it is listed');

    is $nginx->restart->who('/'), 'status 502', 'a restart has none';
};

scenario 'an edit that is undone finds its snapshot' => sub {
    my ($nginx, $link, $path) = serving();

    wait_until 'a snapshot',
        sub { (glob $nginx->dir . '/registry/*.snapshot')[0] };

    $nginx->reload(upstream("$path/new"))->answers_are('/', \@new, 'edited');

    my $traffic = $nginx->traffic;

    $link->cut;
    $nginx->reload(upstream("$path/old hold=100ms"));

    $nginx->answers_are('/', \@old, 'once the hold is over');
    ok watch($nginx)->{from_snapshot}, 'as status shows';
    $traffic->none_failed;
};

scenario 'the stricter rules' => sub {
    my ($nginx, $link, $path) = serving();

    $link->cut;

    $nginx->reload(upstream("$path/new match=a=b allow=" . host($old[1])));
    is_deeply $nginx->answering, [ $old[1] ], 'allow= applies, match= does not';

    $nginx->reload(upstream("$path/new/0 leader"));
    is $nginx->who('/'), 'status 502', 'a leader is never guessed';
};

scenario 'an edit does not put off disconnected=drop' => sub {
    my ($nginx, $link, $path) = serving();
    my $short = 'registry main etcd { server ' . $link->url
        . '; session_timeout 1s; }';

    $nginx->reload(main => $short);
    $link->cut;

    eventually sub { watch($nginx)->{state} }, 'disconnected', 'an outage';

    $nginx->reload(upstream("$path/new disconnected=drop"));
    is $nginx->who('/'), 'status 502', 'nobody serves';
};

scenario 'hold=healthy keeps each while it passes' => sub {
    my ($nginx, $link, $path) = serving();
    my $frail = backends(1);

    $etcd->put("$path/old/frail", $frail->address);
    $nginx->answers_are('/', [ @old, $frail->address ], 'a third member');

    $link->cut;
    $nginx->reload(upstream("$path/new hold=healthy",
        'registry_check interval=100ms fails=1;'));
    $nginx->answers_are('/', [ @old, $frail->address ], 'all three serve');

    $frail->stop;
    $nginx->members_are('api', \@old, 'one that fails leaves');
    $nginx->excluded_are('api', {}, 'for good');
};

scenario 'they serve until the first checks have ended' => sub {
    my $check = 'registry_check type=http timeout=30s';
    my ($nginx, undef, $path) = serving('match=new!=yes', "$check;");
    my $silent = link_to($new[0])->hang;

    $etcd->put("$path/$_/0",
        '{"address":"' . $silent->address . '","metadata":{"new":"yes"}}')
        for qw(silent old/more);

    my $traffic = $nginx->traffic;

    for my $edit ("$path/old match=new=yes", "$path/silent") {
        my $accepted = $silent->accepted;

        $nginx->reload(upstream($edit, "$check;"));
        wait_until 'a check', sub { $silent->accepted > $accepted };

        is_deeply $nginx->answering, \@old, "while one is under way: $edit";
    }

    $silent->restore;
    $nginx->reload->answers_are('/', \@new, 'and then make way');
    $traffic->none_failed;
};

scenario 'each service keeps its own members' => sub {
    my ($nginx, $link, $path) = serving();

    $nginx->reload(upstream("$path select=\$arg_service"));
    $nginx->answers_are('/?service=new', \@new, 'two services');

    $link->cut;
    $nginx->reload(upstream('/moved select=$arg_service'));

    is_deeply $nginx->answering('/?service=old'), \@old, 'one';
    is_deeply $nginx->answering('/?service=new'), \@new, 'the other';

    $nginx->reload(upstream("$path/new"));
    is_deeply $nginx->answering, \@new, 'without select=, only that one serves';
};

scenario 'of several watches, only the edited one holds' => sub {
    my ($nginx, $link, $path) = serving();

    $nginx->reload(upstream("$path/old", "registry_watch main $path/new;"));
    $nginx->answers_are('/', \@addresses, 'two watches');

    $link->cut;
    $nginx->reload(upstream('/moved', "registry_watch main $path/new;"));

    is_deeply $nginx->answering, \@addresses, 'all serve';
    is_deeply [ map { $_->{holding} ? 1 : 0 }
            $nginx->upstream('api')->{watches}->@* ], [ 1, 0 ], 'status';

    $nginx->reload(upstream("$path/new"));
    is_deeply $nginx->answering, \@new, 'one that is removed leaves at once';
};

scenario 'in stream' => sub {
    plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

    my $address = backends(1, with => ['tcp'])->address(0, 'tcp');
    my $link    = link_to($etcd->url);
    my $port    = free_port();

    my $stream = sub ($path) {
        return stream => "upstream db { registry_watch main $path; }"
            . "server { listen 127.0.0.1:$port; proxy_pass db; }";
    };

    $etcd->put('/stream/0', $address);

    my $nginx = nginx(registry($link->url), $stream->('/stream'));

    $nginx->listed('stream:db');
    $link->cut;
    $nginx->reload($stream->('/moved'));

    is tcp_who("127.0.0.1:$port"), $address, 'the old member serves';
};

done_testing();
