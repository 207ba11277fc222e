# The link to etcd fails, and etcd itself does.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(
    etcd_protocol etcd_proxy registry_field watch_field
);

my $backends = backends(4);
my ($one, $two, $three, $four) = $backends->addresses;

scenario 'the link goes silent' => sub {
    my $etcd = etcd();
    my $link = link_to($etcd->url);

    $etcd->put_many('/api/a' => $one, '/api/b' => $two);

    my $nginx = etcd_proxy($link->url)->listed;
    my $traffic = $nginx->traffic('/');

    $link->silence;
    $etcd->put('/api/c', $three);
    $etcd->del('/api/a');

    $nginx->answers_are('/', [ $two, $three ], 'the changes arrive');
    $nginx->logs(qr/failed on .*no answer within/, 'the silence is logged');

    $etcd->put('/api/d', $four);
    $nginx->answers_are('/', [ $two, $three, $four ], 'and so do later ones');

    $traffic->none_failed;
};

scenario 'a key is deleted and compacted while the link is down' => sub {
    my $etcd = etcd();
    my $link = link_to($etcd->url);

    $etcd->put_many('/api/a' => $one, '/api/b' => $two, '/api/c' => $three);

    my $nginx = etcd_proxy($link->url)->listed;
    my $traffic = $nginx->traffic('/');

    $link->cut;
    $etcd->compact($etcd->del('/api/a'));

    eventually registry_field($nginx, 'last_error'), qr/Connection refused/,
        'status has the cause';

    $link->restore;
    $nginx->answers_are('/', [ $two, $three ], 'the deletion is not lost');
    $nginx->logs(qr/member \Q$one\E left/, 'and is logged');

    $traffic->none_failed;
};

scenario 'etcd is restarted, then wiped' => sub {
    my $etcd = etcd();

    $etcd->put("/api/$_", $_) for $one, $two, $three;

    my $nginx = etcd_proxy($etcd->url, watch => 'hold=60s')->listed;
    my $traffic = $nginx->traffic('/');

    $etcd->restart->put("/api/$four", $four);
    $nginx->answers_are('/', [ $backends->addresses ], 'after the restart');
    eventually registry_field($nginx, 'protocol'), etcd_protocol(),
        'with the same protocol';

    $etcd->wipe;
    eventually sub { !!watch_field($nginx, 'holding')->() }, !!1,
        'the empty listing is doubted';

    $etcd->put("/api/$one", $one);
    $etcd->put('/api/marker', '127.0.0.9:0');

    $nginx->excluded_are('api', { '/api/marker' => 'port_zero' },
        'events at lower revisions count');
    $nginx->answers_are('/', [ $backends->addresses ],
        'the first one back is not alone');

    $etcd->put("/api/$_", $_) for $two, $three, $four;
    eventually sub { !!watch_field($nginx, 'holding')->() }, !!0, 'all back';

    $etcd->del("/api/$four");
    $nginx->answers_are('/', [ $one, $two, $three ], 'deletions apply');

    $traffic->none_failed;
};

scenario 'etcd stays empty for longer than hold' => sub {
    my $etcd = etcd();

    $etcd->put('/api/a', $one);

    my $nginx = etcd_proxy($etcd->url, watch => 'hold=2s')->listed;

    $etcd->wipe;
    eventually sub { !!watch_field($nginx, 'holding')->() }, !!1, 'held';
    $nginx->answers_are('/', ['status 502'], 'then the upstream empties');

    $etcd->put('/api/b', $two);
    $nginx->answers_are('/', [$two], 'and fills again');
};

scenario 'disconnected=keep and disconnected=drop' => sub {
    my $etcd = etcd();
    my $link = link_to($etcd->url);

    $etcd->put('/api/a', $one);

    my ($keep, $drop) =
        map { etcd_proxy($link->url, watch => "disconnected=$_")->listed }
        qw(keep drop);

    my $traffic = $keep->traffic('/');

    $link->cut;
    eventually sub { [ registry_field($drop, 'state')->(), $drop->who('/') ] },
        [ 'suspended', $one ], 'a suspended watch still serves';

    eventually registry_field($_, 'state'), 'disconnected', 'disconnected'
        for $keep, $drop;

    $drop->answers_are('/', ['status 502'], 'drop');
    $keep->answers_are('/', [$one], 'keep');

    $link->restore;
    $drop->answers_are('/', [$one], 'the member is back with the link');

    $traffic->none_failed;
};

done_testing();
