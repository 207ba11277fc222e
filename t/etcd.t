# Members come and go with the keys of a real etcd.

use v5.36;

use MIME::Base64 qw(encode_base64);

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_protocol);

my $etcd = etcd();
my $backends = backends(3);
my ($one, $two, $three) = $backends->addresses;

sub proxy ($watch, %options) {
    my $url = delete $options{url} // $etcd->url;

    return nginx(
        main   => "registry main etcd { server $url; }",
        http   => "upstream api { registry_watch main $watch; }",
        server => 'location / { proxy_pass http://api; }',
        %options,
    );
}

sub keys_of ($nginx) {
    return [ sort map { $_->{key} } $nginx->upstream('api')->{members}->@* ];
}

scenario 'keys are listed, added, changed and deleted' => sub {
    $etcd->put('/basic/a', $one);

    my $nginx = proxy('/basic');

    $nginx->answers_are('/', [$one], 'listed');

    my $traffic = $nginx->traffic('/');

    $etcd->put('/basic/b', $two);
    $nginx->answers_are('/', [ $one, $two ], 'added');

    $etcd->put('/basic/b', $three);
    $nginx->answers_are('/', [ $one, $three ], 'the old address is retired');

    $etcd->del('/basic/a');
    $nginx->answers_are('/', [$three], 'deleted');
    $nginx->logs(qr{member \Q$one\E left.*/basic/a},
        'the log has the previous address');

    $traffic->none_failed;

    $etcd->del('/basic/b');
    $nginx->answers_are('/', ['status 502'], 'the last member goes too');
    ok !$nginx->upstream('api')->{watches}[0]{holding}, 'and is not held';
};

scenario 'one watcher serves every worker' => sub {
    my $link = link_to($etcd->url);

    $etcd->put('/many/a', $one);

    my $nginx = proxy('/many', url => $link->url, workers => 8);

    $etcd->put('/many/b', $two);
    $nginx->answers_are('/', [ $one, $two ], 'both answer');

    is scalar(my @workers = $nginx->workers), 8, 'eight workers';
    is $nginx->registry->{protocol}, etcd_protocol(), 'the protocol';

    # The gateway takes one for calls, and one for the watch.
    is $link->accepted, etcd_protocol() eq 'json' ? 2 : 1, 'connections';
};

scenario 'a restarted server survives its predecessor' => sub {
    my ($old, $new) = ($etcd->grant(60), $etcd->grant(60));

    $etcd->put('/lease/z-old', $one, $old);

    my $nginx = proxy('/lease')->listed;
    my $traffic = $nginx->traffic('/');

    $etcd->put('/lease/a-new', $one, $new);
    $nginx->excluded_are('api', { '/lease/z-old' => 'superseded' },
        'the later registration counts');

    $etcd->revoke($old);
    $nginx->excluded_are('api', {}, 'the old lease has ended');
    is_deeply keys_of($nginx), ['/lease/a-new'], 'the member stays';
    ok $nginx->upstream('api')->{members}[0]{ephemeral}, 'it is ephemeral';

    $etcd->put('/lease/brief', $two, $etcd->grant(1));
    $nginx->logs(qr/member \Q$two\E left/, 'a lease that runs out removes');

    $traffic->none_failed;
};

scenario 'a path has its own key and those below it, not siblings' => sub {
    $etcd->put_many(
        '/nodes/master'               => $one,
        '/nodes/master/a'             => $two,
        '/nodes/master-coordinator'   => $three,
        '/nodes/master-coordinator/a' => $three,
        '/nodes/master0'              => $three,
    );

    for my $path ('/nodes/master', '/nodes/master/') {
        my $nginx = proxy($path);

        $nginx->members_are('api', [ $one, $two ], "$path: listed");

        $etcd->put('/nodes/master-coordinator/b', $three);
        $etcd->put('/nodes/master/deep/b', '127.0.0.9:9');

        eventually sub { keys_of($nginx) },
            [qw(/nodes/master /nodes/master/a /nodes/master/deep/b)],
            "$path: followed";

        $etcd->del('/nodes/master/deep/b');
    }
};

scenario 'a path need not start with a slash, and may be the root' => sub {
    my $own = etcd();

    $own->put_many('user.rpc/1' => $one, '/a/b' => $two);

    proxy('user.rpc', url => $own->url)->members_are('api', [$one], 'bare');
    proxy('/', url => $own->url)->members_are('api', [$two], 'root');
};

scenario 'each bad entry is excluded with its reason' => sub {
    my %bad = (
        no_address          => '{"name":"nobody"}',
        bad_address         => '300.1.2.3:80',
        no_port             => '127.0.0.9',
        bad_port            => '127.0.0.9:70000',
        port_zero           => '127.0.0.9:0',
        unspecified_address => '0.0.0.0:80',
        multicast_address   => '224.0.0.1:80',
        bad_value           => '{"address":',
        too_large           => '127.0.0.9:9' . ' ' x (1024 * 1024),
        not_allowed         => '169.254.0.9:80',
    );

    my $long = '/bad/' . 'k' x 5000;

    # Status alone is asked: nothing is proxied.
    my $live = proxy('/bad', server => '');

    $etcd->put("/bad/$_", $bad{$_}) for keys %bad;
    $etcd->put('/bad/good', $one);

    for my $nginx ($live, proxy('/bad', server => '')) {
        $nginx->excluded_are('api', { map { ("/bad/$_" => $_) } keys %bad },
            'the reasons');
        $nginx->members_are('api', [$one], 'the neighbour serves');
    }

    $etcd->del_prefix('/bad/');
    $etcd->put_many($long => $two, '/bad/good' => $one);

    eventually sub { [ values $live->excluded('api')->%* ] }, ['too_large'],
        'a long key';

    $etcd->del($long);
    $live->excluded_are('api', {}, 'which can be deleted');

    is $live->registry('main')->{reconnects}, 0, 'the link was not disturbed';
};

scenario 'a value of exactly a megabyte is read' => sub {
    $etcd->put('/edge/a', $one . ' ' x (1024 * 1024 - length $one));

    proxy('/edge')->members_are('api', [$one], 'it is a member');
};

scenario 'a transaction that swaps the only member fails no request' => sub {
    $etcd->put('/swap/0', $one);

    my $nginx = proxy('/swap')->listed;
    my $traffic = $nginx->traffic('/');

    for my $n (1 .. 100) {
        my ($old, $new, $value) = map { encode_base64($_, '') }
            '/swap/' . ($n - 1), "/swap/$n", $n % 2 ? $two : $three;

        $etcd->call('kv/txn', { success => [
            { request_delete_range => { key => $old } },
            { request_put          => { key => $new, value => $value } },
        ] });
    }

    eventually sub { keys_of($nginx) }, ['/swap/100'], 'the last one stands';
    $traffic->none_failed;
};

scenario 'an idle link stays connected' => sub {
    $etcd->put('/idle/a', $one);

    my $nginx = proxy('/idle',
        main => 'registry main etcd { session_timeout 3s; server '
            . $etcd->url . '; }')->listed;

    stays sub { [ $nginx->registry('main')->@{qw(state reconnects)} ] },
        [ 'connected', 0 ], 'with no write to etcd', 3.5;
};

done_testing();
