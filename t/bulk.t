# What many entries, and entries of many addresses, cost in log and memory.

use v5.36;

use lib 't/lib';
use Test::Registry;

use List::Util qw(sum0);

sub address ($n) {
    return sprintf '127.1.%d.%d:9', $n / 250, 1 + $n % 250;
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

done_testing();
