# Reloads of a watch so large that new workers start while the new watcher is
# still writing its table again.

use v5.36;

use lib 't/lib';
use Test::Registry;

scenario 'no worker accepts with half a table' => sub {
    my $address = backends(1)->address;
    my $file = write_file(temp_dir() . '/api',
        (map { sprintf "127.1.%d.%d:9 down\n", $_ / 250, 1 + $_ % 250 }
            1 .. 60_000),
        "$address\n");

    my $nginx = nginx(
        main    => 'registry main file { }',
        http    => "upstream api { registry_watch main $file; }",
        server  => 'location / { proxy_pass http://api; }',
        workers => 2,
    );

    $nginx->answers_are('/', [$address], 'the last line serves');
    $nginx->logs(qr/more members joined/, 'the listing is done');

    my $traffic = $nginx->traffic('/', pause => 0.01);

    for (1 .. 4) {
        $nginx->reload;
        $traffic->wait_for(20);
    }

    $traffic->none_failed;
};

done_testing();
