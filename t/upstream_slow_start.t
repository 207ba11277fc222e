# "slow_start" ramps up a member that joins or recovers.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds methods);

my $etcd = etcd();
my @live = backends(20)->addresses;

my @METHODS = qw(round_robin least_conn random random_two);

sub ramping ($kind, $watch, %options) {
    my %methods = methods($kind);

    return front($kind, $etcd,
        { map { $_ => "$methods{$_} registry_watch main $watch;" } @METHODS },
        %options);
}

# The member's requests, as a part of an even share.
sub share ($front, $name, $address, $members) {
    return ($front->spread($name, 16 * $members)->{$address} // 0) / 16;
}

sub joins ($kind, $members) {
    my $path = "/$kind/$members";
    my ($new, @old) = @live[ 0 .. $members - 1 ];

    $etcd->put("$path/$_", $_) for @old;

    my $front = ramping($kind, "$path slow_start=1h");

    $etcd->put("$path/new", $new);
    $front->wait_members($_, $new, @old) for @METHODS;

    cmp_ok share($front, $_, $new, $members), '<', 0.35, "$_: it starts low"
        for @METHODS;

    $front->instance->reload;
    cmp_ok share($front, 'round_robin', $new, $members), '<', 0.35,
        'a reload does not skip the ramp';

    $etcd->del("$path/$_") for @old;
    $front->answers_are($_, [$new], "$_: alone, it gets all") for @METHODS;
}

sub ends ($kind) {
    my $path = "/$kind/ends";

    $etcd->put("$path/old", $live[0]);

    my $front = ramping($kind, "$path slow_start=2s");

    $etcd->put("$path/new", $live[1]);
    eventually sub { share($front, $_, $live[1], 2) >= 1 }, 1,
        "$_: it comes to its whole share"
        for @METHODS;

    $front->instance->reload;
    is share($front, 'round_robin', $live[1], 2), 1,
        'a reload does not start it again';
}

sub recovers ($kind) {
    my $path = "/$kind/recovers";
    my $sick = backends(1);
    my $address = $sick->address;

    $etcd->put("$path/sick", $address);

    my $front = front($kind, $etcd, { api => "server $live[0];"
        . "registry_watch main $path slow_start=1h fail_timeout=1s;" });

    is share($front, 'api', $address, 2), 1, 'the first listing has no ramp';

    $sick->crash;
    $front->spread('api', 4);
    $sick->start;

    wait_until 'it has recovered', sub { $front->who('api') eq $address };
    cmp_ok share($front, 'api', $address, 2), '<', 0.35, 'a recovery has';
}

scenario 'a record has its own' => sub {
    $etcd->put('/own/old', $live[0]);

    my $front = front('http', $etcd, {
        api  => 'registry_watch main /own;',
        slow => 'registry_watch main /own slow_start=1h;',
    });

    $etcd->put('/own/new', "server $live[1] slow_start=1h;");
    $front->wait_members('api', @live[ 0, 1 ]);
    cmp_ok share($front, 'api', $live[1], 2), '<', 0.35, 'it starts low';

    $etcd->put('/own/new', "server $live[1] slow_start=0;");
    eventually sub { share($front, $_, $live[1], 2) }, 1, "$_: 0 ends the ramp"
        for qw(api slow);
};

for my $kind (kinds()) {
    scenario "$kind: it joins a few" => sub { joins($kind, 3) };
    scenario "$kind: it joins many" => sub { joins($kind, 18) };
    scenario "$kind: the ramp ends" => sub { ends($kind) };
    scenario "$kind: it recovers" => sub { recovers($kind) };
}

done_testing();
