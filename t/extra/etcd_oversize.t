# Keys and values far over the limits, on an etcd that takes them.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_proxy registry_field watch_field);

my $etcd = etcd(flags => [ '--max-request-bytes' => 30_000_000 ]);
my ($one, $two) = ('127.0.0.2:80', '127.0.0.3:80');

sub proxy () {
    return etcd_proxy($etcd->url, timeout => '120s');
}

sub reasons ($nginx) {
    return sub { [ values $nginx->excluded('api')->%* ] };
}

scenario 'keys that differ only at their ends, over many pages' => sub {
    my $long = '/api/' . 'k' x 5000;

    $etcd->put_many(map { ("$long$_" => $two) } 1 .. 600);
    $etcd->put_many('/api/a' => $one, '/api/z' => $two);

    my $nginx = proxy();

    $nginx->members_are(api => [ $one, $two ], 'those around them are listed');
    eventually reasons($nginx), [ ('too_large') x 600 ], 'each is an entry';

    $etcd->del("${long}7");
    eventually reasons($nginx), [ ('too_large') x 599 ], 'and goes alone';

    $etcd->del_prefix('/api/');
};

# It is the last of the first page, so the second has to start from it.
scenario 'a key of 20 megabytes' => sub {

    # etcd itself takes many seconds over each request with that key.
    local $ENV{TEST_REGISTRY_TIMEOUT} = 120;

    my $huge = '/api/' . 'k' x 20_000_000;
    my $follower = proxy()->listed;

    $etcd->put_many('/api/z' => $two, map { ("/api/a$_" => $one) } 1 .. 255);
    $etcd->put($huge, '127.0.0.4:80');

    my $lister = proxy();
    my $large = sub ($nginx) {
        return sub { scalar grep {/too_large/} reasons($nginx)->()->@* };
    };

    eventually $large->($follower), 1, 'is one entry in an event';
    eventually $large->($lister), 1, 'and in a listing';

    $_->members_are(api => [ $one, $two ], 'the others serve')
        for $follower, $lister;

    $etcd->del($huge);

    for my $nginx ($follower, $lister) {
        eventually $large->($nginx), 0, 'its deletion removes that entry';
        is registry_field($nginx, 'reconnects')->(), 0, 'on one link';
        is watch_field($nginx, 'last_error')->(), undef, 'with no error';
    }
};

# Siblings are read and left out, so all that they take is the reply's.
scenario 'a page of 60 megabytes' => sub {
    my $peak = sub {
        my $nginx = proxy();

        $nginx->members_are(api => [$one], 'the key after it is listed');

        return read_file('/proc/' . $nginx->watcher . '/status')
            =~ /^VmHWM:\s*(\d+)/m && $1 / 1024;
    };

    $etcd->del_prefix('/api');
    $etcd->put('/api/a', $one);

    my $usual = $peak->();

    $etcd->put("/api-old/$_", 'v' x 300_000) for 1 .. 200;

    cmp_ok $peak->() - $usual, '<', 30, 'megabytes more in the watcher';

    $etcd->del_prefix('/api');
};

scenario 'a candidate whose value is too large' => sub {
    $etcd->put('/boss/rival', 'v' x 1_200_000);

    my $nginx = nginx(main => 'registry main etcd { server ' . $etcd->url
            . '; session_timeout 120s; elect boss /boss address=:1; }');
    my $election = sub { $nginx->registry->{elections}{boss} };

    eventually sub { $election->()->{leader}{key} }, '/boss/rival', 'leads';
    is $election->()->{role}, 'standby', 'and nginx waits behind it';

    $etcd->del('/boss/rival');
    eventually sub { $election->()->{role} }, 'active', 'until it is gone';
};

done_testing();
