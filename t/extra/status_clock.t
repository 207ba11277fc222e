# What status remembers for minutes or an hour, with nginx's clock put forward.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds);
use Test::Registry::Missing qw(missing);

my ($library) = glob '/usr/lib/*/faketime/libfaketimeMT.so.1';

missing('libfaketime is not installed') if !$library;

my $etcd = etcd();
my $address = backends(1)->address;

# Returns the proxy, and a function that sets by how many seconds it is ahead.
sub hasty ($kind, $upstream) {
    my $dir = temp_dir('clock');
    my $ahead = sub ($seconds) {
        write_file("$dir/next", "+$seconds\n");
        rename "$dir/next", "$dir/offset" or die "rename: $!\n";
    };

    my %settings = (
        FAKETIME_TIMESTAMP_FILE      => "$dir/offset",
        FAKETIME_NO_CACHE            => 1,
        FAKETIME_DONT_FAKE_MONOTONIC => 1,
    );

    chmod 0755, $dir;
    $ahead->(0);

    local @ENV{ 'LD_PRELOAD', keys %settings } = ($library, values %settings);

    return front($kind, $etcd, { api => $upstream },
        main => join '', map {"env $_;"} keys %settings), $ahead;
}

scenario 'a service that has vanished' => sub {
    $etcd->put_many('/all/cart/a' => $address, '/all/shop/a' => $address);

    my ($front, $ahead) =
        hasty(http => 'registry_watch main /all select=$arg_s;');
    my $shown = sub { [ $front->upstream('api')->@{qw(health services)} ] };
    my $kept = [ degraded => { cart => 1, shop => 0 } ];

    eventually $shown, [ ok => { cart => 1, shop => 1 } ], 'at first';

    $etcd->del('/all/shop/a');
    eventually $shown, $kept, 'stays';

    $ahead->(59 * 60);
    is_deeply $shown->(), $kept, 'for 59 minutes';

    $ahead->(60 * 60);
    eventually $shown, [ ok => { cart => 1 } ], 'but not for 60';
};

for my $kind (kinds()) {
    scenario "$kind: a dead server that gets few requests" => sub {
        $etcd->put('/dead/a', '127.0.0.1:' . free_port());

        my ($front, $ahead) = hasty($kind, 'registry_watch main /dead;');
        my $reasons = sub { $front->upstream('api')->{reasons} };

        $front->who('api');
        eventually $reasons, ['failing'], 'one failure shows';

        $ahead->(60);
        eventually $reasons, [], 'for fail_timeout';

        $front->spread('api', 2);
        $ahead->(60 + 4 * 60);
        is_deeply $reasons->(), ['failing'], 'three show for longer';

        $ahead->(60 + 5 * 60);
        eventually $reasons, [], 'but not for five minutes';
    };
}

# Otherwise it would seem that all who serve are failing.
scenario 'a backup behind such a server' => sub {
    $etcd->put('/spare/a', '127.0.0.1:' . free_port());

    my ($front, $ahead) = hasty(
        http => "registry_watch main /spare; server $address backup;");

    for my $minute (1 .. 3) {
        is $front->who('api'), $address, 'it gets the retry';
        $ahead->($minute * 60);
    }

    is_deeply [ $front->upstream('api')->@{qw(serving reasons)} ],
        [ 2, [qw(failing backup)] ], 'and counts as serving';
};

done_testing();
