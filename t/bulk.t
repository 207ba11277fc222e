# What many entries, and entries of many addresses, cost in log and memory.

use v5.36;

use lib 't/lib';
use Test::Registry;

use JSON::XS qw(encode_json);
use List::Util qw(sum0);

sub address ($n) {
    return sprintf '127.1.%d.%d:9', $n / 250, 1 + $n % 250;
}

sub peak_megabytes ($pid) {
    return (read_file("/proc/$pid/status") =~ /^VmHWM:\s*(\d+)/m)[0] / 1024;
}

scenario 'repeated log lines are summed up' => sub {
    my $file = write_file(temp_dir() . '/api',
        map { (address($_) . "\n", "127.0.0.1:x$_\n") } 1 .. 5000);

    my $nginx = nginx(
        main => 'registry main file { poll_interval 50ms; }',
        http => "upstream api { registry_watch main $file; }",
    );

    my $accounts = sub ($line, $sum) {
        my $lines = sub { scalar(() = $nginx->log_lines($line)) };

        eventually sub {
            $lines->() + sum0 map {/(\d+) more/} $nginx->log_lines($sum);
        }, 5000, "all are counted in $sum";

        is $lines->(), 500, 'and few have a line';
    };

    $accounts->(qr/member \S+ joined/, qr/more members joined/);
    $accounts->(qr/excluded: bad_port, key/, qr/more entries excluded: bad_p/);

    write_file($file, "127.2.0.1:9\n");

    $accounts->(qr/member \S+ left/, qr/more members left/);
    $nginx->logs(qr/member 127\.2\.0\.1:9 joined/, 'a later one has its line');
};

scenario 'a directory that takes many turns to scan' => sub {
    my $dir = temp_dir();

    for my $service (0 .. 2) {
        mkdir "$dir/s$service";
        write_file("$dir/s$service/$_", address($service * 1000 + $_))
            for 1 .. 1000;
    }

    write_file("$dir/bad$_", "\0") for 1 .. 600;

    # Files that have yet to settle would be read in different polls.

    utime 1, 1, glob "$dir/bad*";

    my $nginx = nginx(
        main => 'registry main file { poll_interval 200ms; }',
        http => "upstream api { registry_watch main $dir select=\$arg_s; }",
    );

    $nginx->members_are('api', [ map { address($_) } 1 .. 3000 ], 'all files');
    $nginx->logs(qr/cannot read 100 more files/, 'faulty ones are summed up');

    unlink "$dir/s2/1000";
    $nginx->members_are('api', [ map { address($_) } 1 .. 2999 ], 'one leaves');
};

scenario 'entries of many addresses under long keys' => sub {
    my $etcd = etcd();
    my @keys = map { '/api/' . 'k' x 4000 . $_ } 0 .. 1;

    my $value = sub (@numbers) {
        encode_json({
            targets => [ map { address($_) } @numbers ],
            labels  => { note => 'n' x 200 },
        });
    };

    my $nginx = nginx(
        main => 'registry main etcd { server ' . $etcd->url . '; }',
        http => 'upstream api { registry_watch main /api; }',
        workers => 1,
    )->listed;

    my $count = sub { scalar $nginx->members('api')->@* };
    my $before = peak_megabytes($nginx->watcher);

    $etcd->put($keys[$_], $value->($_ * 7000 + 1 .. $_ * 7000 + 7000)) for 0, 1;

    eventually $count, 14_000, 'every address is a member';
    $nginx->logs(qr/abridged/, 'the log says that the keys are abridged');

    # Copies of the keys alone would take 53. A sanitizer keeps what is freed.

    SKIP: {
        skip 'under a sanitizer', 1
            if read_file('/proc/' . $nginx->watcher . '/maps') =~ /asan/;

        cmp_ok peak_megabytes($nginx->watcher) - $before, '<', 40, 'megabytes';
    }

    $etcd->stop;
    $nginx->restart;
    eventually $count, 14_000, 'the snapshot has them';

    $etcd->start;
    $etcd->put($keys[0], $value->(1));
    eventually $count, 7001, 'an entry shrinks';

    is_deeply [ map { $_->{key} }
            grep { $_->{address} eq address(1) }
            $nginx->upstream('api')->{members}->@* ],
        [ $keys[0] ], 'and has its whole key';

    $etcd->del($keys[1]);
    $nginx->members_are('api', [ address(1) ], 'an abridged one is removed');
};

done_testing();
