# The zone that holds each peer's counts, up to its limit and beyond.

use v5.36;

use lib 't/lib';
use Test::Registry;

my $FULL = qr/registry traffic zone is full/;

my ($early, $late) = backends(2)->addresses;
my $dir = temp_dir();

sub idle ($count) {
    return map { sprintf "127.1.%d.%d:9\n", $_ / 250, 1 + $_ % 250 }
        1 .. $count;
}

write_file("$dir/api",  "$early\n");
write_file("$dir/idle", idle(16_000));

# The counts have a part for each worker, even where one process does it all.
# With this many, some 21,700 peers fill the zone.
my $nginx = nginx(
    master  => 0,
    workers => 1000,
    main    => 'registry main file { poll_interval 50ms; }',
    http    => <<~"END",
        upstream idle { registry_watch main $dir/idle; }
        upstream api {
            registry_watch main $dir/api;
            registry_outliers eject=1h;
            least_time header;
            zone api 64k;
        }
        END
    server => 'location / { proxy_pass http://api; }',
);

# Waits until the worker has a peer for each member.
sub has_idle ($count) {
    return wait_until "$count members serve", sub {
        my $members = $nginx->upstream('idle')->{members};

        $count == grep { $_->{serving} } @$members;
    };
}

sub requests () {
    return { map { $_->{address} => $_->{requests} }
            $nginx->upstream('api', '?traffic=1')->{members}->@* };
}

has_idle(16_000);
is scalar $nginx->log_lines($FULL), 0, '16,000 peers fit';

write_file("$dir/idle", idle(22_000));
has_idle(22_000);
is scalar $nginx->log_lines($FULL), 1, 'one warning says that more do not';

write_file("$dir/api", "$early\n$late\n");
$nginx->answers_are('/', [ $early, $late ], 'a member without room serves');
ok requests()->{$early}, 'status counts for one that has room';
is requests()->{$late}, 0, 'and not for the other';

write_file("$dir/api", "$early\n");
$nginx->answers_are('/', [$early], 'it leaves');

write_file("$dir/idle", idle(1));
has_idle(1);

write_file("$dir/api", "$late\n");
$nginx->answers_are('/', [$late], 'it returns');
ok requests()->{$late}, 'and finds the room of those that have left';

done_testing();
