# A debug log follows a member from the table to a request.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds);

plan skip_all => 'nginx has no debug log' if !nginx_has('debug');

my $etcd = etcd();
my ($live) = backends(1)->addresses;
my ($dead) = backends(1)->crash->addresses;

sub follow ($kind) {
    my $front = front($kind, $etcd,
        { api => "registry_watch main /$kind; least_conn;" },
        log_level => 'debug');
    my $nginx = $front->instance;
    my ($watcher, $worker) = ($nginx->watcher, $nginx->workers);
    my $table = qr/registry table \p{AHex}{16}/;
    my $get = qr/get registry peer in "api":/;
    my $mark = $nginx->log_mark;

    $etcd->put("/$kind/secret", $live);

    $nginx->logs(qr/ $watcher#.* $table write slot 0: "$live" admitted up/,
        'the watcher writes a row', $mark);
    $nginx->logs(qr/ $watcher#.* $table publish version \d/,
        'and publishes it', $mark);
    $nginx->logs(qr/ $worker#.* registry upstream "api" peer $live rank:256/,
        'the worker has the peer', $mark);
    $nginx->logs(qr/ $worker#.* $table read slot 0: "$live" admitted up/,
        'from that row', $mark);

    is $front->who('api'), $live, 'it answers';
    $nginx->logs(qr/$get $live by least_conn, rank:256 tries:1/, 'the pick');

    $etcd->put("/$kind/secret", $dead);
    $front->answers_are('api', ['nobody'], 'it moves to a dead address');
    $nginx->logs(qr/free registry peer $dead, state:4/, 'the failure');

    $mark = $nginx->log_mark;
    $etcd->del("/$kind/secret");

    $nginx->logs(qr/ $watcher#.* $table write slot \d: empty/,
        'the watcher removes the row', $mark);
    $nginx->logs(qr/ $worker#.* $table read slot \d: empty/,
        'the worker follows', $mark);

    is $front->who('api'), 'nobody', 'nobody answers';
    $nginx->logs(qr/$get none usable/, 'the empty pick', $mark);

    unlike $nginx->error_log, qr/$table.*secret/, 'rows are logged by address';
}

scenario "$_: table changes and picks" => sub { follow($_) } for kinds();

done_testing();
