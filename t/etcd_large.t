# Many paths, and many keys.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_proxy registry_field watch_field);

my $backends = backends(2);
my ($one, $two) = $backends->addresses;

sub address ($n) {
    return sprintf '127.1.%d.%d:9', $n / 250, 1 + $n % 250;
}

scenario 'a thousand upstreams use four connections' => sub {
    my $etcd = etcd();
    my $link = link_to($etcd->url);
    my @paths = map {"s$_"} 1 .. 999;

    $etcd->put_many(map { ("/$_/a" => $one) } 'api', @paths);

    my $nginx = etcd_proxy($link->url, paths => \@paths, timeout => '60s');

    my $serving = sub {
        my $upstreams = $nginx->status->{upstreams};
        my %count;

        $count{ $_->{address} }++
            for map { $_->{members}->@* } values %$upstreams;

        return \%count;
    };

    eventually $serving, { $one => 1000 }, 'each is listed', 120;

    $etcd->put_many(map { ("/$_/a" => $two) } 'api', @paths);
    eventually $serving, { $two => 1000 }, 'and followed', 120;

    cmp_ok $link->accepted, '<=', 4, 'connections';
};

scenario 'a listing of many pages, while keys change' => sub {
    my $etcd = etcd();
    my $padding = ' ' x 3000;

    $etcd->put_many(map { ("/api/$_" => address($_) . $padding) } 1 .. 3000);

    my $writer = spawn(sub {
        for my $n (1 .. 300) {
            $etcd->del('/api/' . 10 * $n);
            $etcd->put("/api/$n-new", address(3000 + $n));
        }
    });

    my $nginx = etcd_proxy($etcd->url, timeout => '60s');

    is $writer->finish, 0, 'the writer is done';

    $nginx->members_are('api',
        [ map { address($_) } grep { $_ % 10 || $_ > 3000 } 1 .. 3300 ],
        'no key is lost or left over');

    $etcd->del_prefix('/api/');
    eventually sub { scalar $nginx->members('api')->@* }, 0,
        'one message removes all', 120;

    is registry_field($nginx, 'reconnects')->(), 0, 'on one link';
    is watch_field($nginx, 'last_error')->(), undef, 'with no error';
};

for my $when (qw(before after)) {
    scenario "one deletion of many keys, put $when the listing" => sub {
        my $etcd = etcd();
        my @keys = map { ("/api/$_" => address($_)) } 1 .. 1000;

        $etcd->put_many($when eq 'before' ? @keys : @keys[ 0, 1 ]);

        my $nginx = etcd_proxy($etcd->url, timeout => '60s')->listed;
        my $count = sub { scalar $nginx->members('api')->@* };

        $etcd->put_many(@keys) if $when eq 'after';
        eventually $count, 1000, 'all are members';

        $etcd->put('/api/last', $one);
        eventually $count, 1001, 'and are followed';

        my $reads = $etcd->metric('etcd_mvcc_range_total');

        $etcd->del_prefix('/api/');
        eventually $count, 0, 'all leave';

        cmp_ok $etcd->metric('etcd_mvcc_range_total') - $reads, '<', 100,
            'etcd does not look each one up';
        $nginx->logs(qr/member 127\.1\.\d+\.\d+:9 left/,
            'a removal has the previous address all the same');
        is registry_field($nginx, 'reconnects')->(), 0, 'on one link';
    };
}

# A watch starts at the revision of its listing, whose events it gets again.

scenario 'a watch that starts at a large deletion' => sub {
    my $etcd = etcd();

    $etcd->put_many(map { ("/api/$_" => address($_)) } 1 .. 1000);
    $etcd->del_prefix('/api/');

    my $reads = $etcd->metric('etcd_mvcc_range_total');
    my $nginx = etcd_proxy($etcd->url, timeout => '60s')->listed;

    $etcd->put('/api/last', $one);
    $nginx->members_are('api', [$one], 'it is followed');

    cmp_ok $etcd->metric('etcd_mvcc_range_total') - $reads, '<', 100,
        'etcd does not look each key up';
};

scenario 'a reconnect after a large deletion that has left a key' => sub {
    my $etcd = etcd();
    my $link = link_to($etcd->url);

    $etcd->put_many('/api/a' => $one,
        map { ("/api/old/$_" => address($_)) } 1 .. 1000);

    my $nginx = etcd_proxy($link->url, timeout => '60s')->listed;

    $etcd->del_prefix('/api/old/');
    $nginx->members_are('api', [$one], 'they leave');

    my $reads = $etcd->metric('etcd_mvcc_range_total');

    $link->cut->restore;

    eventually registry_field($nginx, 'reconnects'), 1, 'the link is back';
    eventually watch_field($nginx, 'state'), 'connected', 'and has listed';

    $etcd->put('/api/b', $two);
    $nginx->members_are('api', [ $one, $two ], 'it is followed');

    cmp_ok $etcd->metric('etcd_mvcc_range_total') - $reads, '<', 100,
        'etcd does not look each key up';
};

scenario 'one deletion that spans many small paths' => sub {
    my $etcd = etcd();
    my @paths = map {"small$_"} 0 .. 9;
    my $fill = sub (@names) {
        for my $name (@names) {
            $etcd->put_many(map { ("/$name/$_" => address($_)) } 1 .. 100);
        }
    };

    $fill->(@paths[ 0 .. 4 ]);
    $etcd->put_many(map { ("/$_/1" => address(1)) } @paths[ 5 .. 9 ]);

    my $nginx = etcd_proxy($etcd->url, paths => \@paths, timeout => '60s');
    my $count = sub { scalar map { $nginx->members($_)->@* } @paths };

    $nginx->listed($_) for @paths;
    $fill->(@paths[ 5 .. 9 ]);
    eventually $count, 1000, 'all are members';

    $etcd->put_many(map { ("/$_/last" => $one) } @paths);
    eventually $count, 1010, 'and are followed';

    my $reads = $etcd->metric('etcd_mvcc_range_total');

    $etcd->del_prefix('/small');
    eventually $count, 0, 'all leave';

    cmp_ok $etcd->metric('etcd_mvcc_range_total') - $reads, '<', 300,
        'etcd looks up only a few';
};

done_testing();
