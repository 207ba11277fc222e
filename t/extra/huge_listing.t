# A listing at the limits of size harms no neighbour in the watcher.

use v5.36;

use lib 't/lib';
use Test::Registry;

my $COUNT = 800_000;

my $etcd = etcd();
my @live = backends(2)->addresses;

sub addresses () {
    return map { join('.', 127, unpack 'xC3', pack 'N', 65_536 + $_) . ':9' }
        1 .. $COUNT;
}

sub megabytes ($nginx) {
    my $status = read_file('/proc/' . $nginx->watcher . '/status');

    return int(($status =~ /^VmHWM:\s*(\d+)/m)[0] / 1024);
}

# The zone is small, so that status stays so; the watcher has every entry.
sub beside_a_leader ($path) {
    $etcd->put('/leader', $live[0]);

    return nginx(
        main => 'registry main etcd { server ' . $etcd->url . ';
                     session_timeout 3s; }
                 registry files file { zone_size 1m; session_timeout 60s; }',
        http => "upstream api { registry_watch main /leader leader; }
                 upstream huge { registry_watch files $path; }",
        server  => 'location / { proxy_pass http://api; }',
        workers => 1,
    );
}

sub has_all ($nginx, $count = $COUNT) {
    return eventually sub {
        my $huge = $nginx->upstream('huge');

        sleep 1;
        $huge->{members}->@* + $huge->{watches}[0]{unwritten};
    }, $count, 'every entry is taken', 180;
}

sub unharmed ($nginx, $traffic, $mark) {
    $traffic->none_failed('the leader gets every request');

    my $doubt = qr/"main" (?:is suspended|is disconnected|failed)/;

    is_deeply [ $nginx->log_lines($doubt, $mark) ], [], 'etcd is never doubted';

    return;
}

scenario 'a file of 800,000 lines, and its snapshot' => sub {
    my $file = write_file(temp_dir() . '/huge', "127.0.0.1:9\n");
    my $nginx = beside_a_leader($file)->listed->listed('huge');
    my $traffic = $nginx->traffic;

    write_file($file, join "\n", addresses());
    has_all($nginx);

    wait_until 'it is saved', sub {
        grep { -s > 40 * $COUNT } glob $nginx->dir . '/registry/*.snapshot';
    }, 120;

    unharmed($nginx, $traffic, 0);

    cmp_ok length $nginx->error_log, '<', 1_000_000, 'bytes of log';
    cmp_ok megabytes($nginx), '<', 480, 'megabytes in the watcher';
    note megabytes($nginx), ' MB';

    $nginx->stop;
    unlink $file;

    my $mark = $nginx->log_mark;

    $nginx->start;
    wait_until 'the leader serves', sub { $nginx->who('/') eq $live[0] };
    $traffic = $nginx->traffic;

    has_all($nginx);
    ok $nginx->upstream('huge')->{watches}[0]{from_snapshot},
        'from the snapshot';

    write_file($file, qq(["127.0.0.1:9"]));
    has_all($nginx, 1);

    unharmed($nginx, $traffic, $mark);
};

scenario 'a JSON array of as many' => sub {
    my $file = write_file(temp_dir() . '/huge', "127.0.0.1:9\n");
    my $nginx = beside_a_leader($file)->listed->listed('huge');
    my $traffic = $nginx->traffic;

    write_file($file, '["' . join('","', addresses()) . '"]');
    has_all($nginx);

    unharmed($nginx, $traffic, 0);
};

done_testing();
