# A listing at the limits of size harms no neighbour in the watcher.

use v5.36;

use lib 't/lib';
use Test::Registry;

use Time::HiRes ();

my $COUNT = 800_000;

my $etcd = etcd();
my @live = backends(2)->addresses;

sub addresses () {
    return map { join('.', 127, unpack 'xC3', pack 'N', 65_536 + $_) . ':9' }
        1 .. $COUNT;
}

sub megabytes ($nginx, $field = 'VmHWM') {
    my $status = read_file('/proc/' . $nginx->watcher . '/status');

    return int(($status =~ /^$field:\s*(\d+)/m)[0] / 1024);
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

# Lets the watcher run in short steps until the first of the huge watch's own
# members are in the zone, and reloads.  Returns whether that came before it
# had written the rest.
sub reload_midway ($nginx, $before_reload = sub { }) {
    my $watcher = $nginx->watcher;
    my ($worker) = $nginx->workers;
    my $huge;

    wait_until 'the first members are written', sub {
        for (1 .. 100) {
            kill CONT => $watcher;
            Time::HiRes::sleep(0.002);
            kill STOP => $watcher;

            $huge = $nginx->upstream('huge');
            return 1 if grep { !$_->{held} } $huge->{members}->@*;
        }

        return 0;
    }, 180;

    $before_reload->();

    kill HUP => $nginx->master;
    wait_until 'the worker is replaced', sub { !-e "/proc/$worker" };

    kill CONT => $watcher;
    wait_until 'and so is the watcher', sub { !-e "/proc/$watcher" };

    return !$huge->{watches}[0]{unwritten};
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

    eventually sub { megabytes($nginx, 'VmRSS') < 100 }, 1,
        'the memory is given back';
    note megabytes($nginx, 'VmRSS'), ' MB';
};

scenario 'a reload while a snapshot is written to the zone' => sub {
    my $file = write_file(temp_dir() . '/huge', join "\n", addresses());
    my $nginx = beside_a_leader($file);

    has_all($nginx);
    unlink $file;

    reload_midway($nginx->restart) or note 'all were written already';
    has_all($nginx);
};

scenario "a reload while an edited watch's first listing is written" => sub {
    my $old = write_file(temp_dir() . '/old', "$live[1]\n");
    my $new = temp_dir() . '/new';
    my $nginx = beside_a_leader($old)->listed('huge');

    $nginx->reload(
        http => "upstream huge { registry_watch files $new hold=10m; }",
        main => 'registry files file { zone_size 1m; session_timeout 60s; }',
        server => '',
    );

    kill STOP => $nginx->watcher;
    write_file($new, join "\n", addresses());

    my $mark = $nginx->log_mark;

    reload_midway($nginx, sub { unlink $new })
        or plan skip_all => 'the watcher wrote all before it could be stopped';

    $nginx->logs(qr/cannot watch/, 'the new watcher gets no listing', $mark);

    ok scalar(grep { $_ eq $live[1] } $nginx->members('huge')->@*),
        'the old member is still there';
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
