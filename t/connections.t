# How many connections the watcher can have, and what it says at the limit.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Ports qw(listen_on);

# Each etcd registry keeps a connection in the event loop, for its watch.

sub many ($count, $server, %parts) {
    my $main = delete $parts{main} // '';
    my $http = delete $parts{http} // '';

    for my $n (1 .. $count) {
        $main .= "registry r$n etcd { server $server; zone_size 256k;"
            . " session_timeout 2m; }\n";
        $http .= "upstream u$n { registry_watch r$n /api; }\n";
    }

    return nginx(main => $main, http => $http, workers => 1, %parts);
}

sub errors ($nginx) {
    return map { $_->{last_error} // () }
        values $nginx->status->{registries}->%*;
}

sub serving ($nginx, $address) {
    return scalar grep { $_->{address} eq $address }
        map { $_->{members}->@* } values $nginx->status->{upstreams}->%*;
}

sub limit_files ($soft) {
    my ($status, $output) =
        run_command('prlimit', "--pid=$$", "--nofile=$soft:");

    die "prlimit failed: $output\n" if $status;

    return;
}

my ($soft, $hard) =
    read_file('/proc/self/limits') =~ /^Max open files +(\d+) +(\d+)/m;

my $etcd = etcd();

scenario '600 registries, under the usual soft limit' => sub {
    missing("only $hard files may be open") if $hard < 4096;

    $etcd->put('/api/a', '127.0.0.1:1');

    limit_files(1024);
    on_leave(sub { limit_files($soft) });

    my $nginx = many(600, $etcd->url, main => 'registry_state_path off;');

    eventually sub { serving($nginx, '127.0.0.1:1') }, 600, 'all are listed';

    $etcd->put('/api/a', '127.0.0.1:2');

    eventually sub { serving($nginx, '127.0.0.1:2') }, 600, 'and followed';
    is_deeply [ $nginx->log_lines(qr/failed|not enough/) ], [], 'with no error';
};

my %limits = (
    'open files' => {
        parts => [ main => 'worker_rlimit_nofile 100;', connections => 100 ],
        cause => '100 open files are not enough, raise "worker_rlimit_nofile"',
    },
    'master_process off' => {
        parts => [ master => 0, connections => 32 ],
        cause => '32 connections are not enough, raise "worker_connections"',
    },
);

for my $name (sort keys %limits) {
    scenario "the limit is named: $name" => sub {
        my $cause = $limits{$name}{cause};
        my $port  = free_port();
        my $deaf  = listen_on($port);
        my $nginx =
            many(40, "http://127.0.0.1:$port", $limits{$name}{parts}->@*);

        $nginx->logs(qr/registry "r\d+" failed on .*\Q$cause/,
            'by the registries that go without');

        is scalar $nginx->log_lines(qr/out of connections: \Q$cause/), 1,
            'and once for the watcher';
    };
}

scenario 'files are left for snapshots' => sub {
    my $port = free_port();
    my $deaf = listen_on($port);
    my $file = write_file(temp_dir() . '/list', "127.0.0.1:1\n");

    my $nginx = many(
        40, "http://127.0.0.1:$port",
        connections => 100,
        main        => 'worker_rlimit_nofile 100; registry list file { }',
        http        => "upstream api { registry_watch list $file; }",
    );

    eventually sub { join "\n", errors($nginx) }, qr/open files are not enough/,
        'status has the cause';

    write_file($file, "127.0.0.77:1\n");

    eventually sub {
        return join '', map { read_file($_) }
            glob $nginx->dir . '/registry/list-*.snapshot';
    }, qr/127\.0\.0\.77/, 'a file is still read, and its snapshot written';
};

done_testing();
