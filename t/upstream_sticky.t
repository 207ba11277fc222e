# Sessions with "sticky", which nginx has from 1.29.6.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front methods record);

use Digest::MD5 qw(md5_hex);

plan skip_all => '"sticky" needs nginx 1.29.6' if !nginx_since('1.29.6');

my $etcd = etcd();
my @live = backends(4)->addresses;

sub with_cookie ($front, $name, $cookie) {
    return http_get($front->port($name), '/',
        headers => { Cookie => "id=$cookie" });
}

sub session ($front, $name, $cookie) {
    my %seen;

    $seen{ with_cookie($front, $name, $cookie)->{who} } = 1 for 1 .. 8;

    return join ' ', sort keys %seen;
}

scenario 'a cookie, with each method' => sub {
    my %methods = methods('http');
    my @names = sort keys %methods;
    my $id = md5_hex($live[1]);

    $etcd->put("/api/$_", $live[$_]) for 0 .. 2;

    my $front = front('http', $etcd, {
        static => "server $live[1]; sticky cookie id;",
        map { $_ => "$methods{$_} sticky cookie id; registry_watch main /api;" }
            @names
    });

    like with_cookie($front, $_, $id)->{headers}{'set-cookie'}, qr/^id=$id\b/,
        "$_: the id"
        for qw(static round_robin);
    is session($front, $_, $id), $live[1], "$_: it sticks" for @names;

    $etcd->put('/api/1', record($live[1], state => 'draining'));
    $front->answers_are($_, [ @live[ 0, 2 ] ], "$_: others avoid it draining")
        for @names;
    is session($front, $_, $id), $live[1], "$_: the session stays" for @names;

    $etcd->put('/api/1', record($live[1], state => 'down'));
    $etcd->del('/api/2');
    eventually sub { session($front, $_, $id) }, $live[0], "$_: until it's down"
        for @names;
};

scenario 'static routes, and backups' => sub {
    $etcd->put('/route/a', $live[0]);
    $etcd->put('/route/b', record($live[1], state => 'backup'));

    my $front = front('http', $etcd, { api => <<~"END" });
        server $live[2] route=old drain;
        registry_watch main /route;
        sticky route \$cookie_id;
        END

    is session($front, 'api', 'old'), $live[2], 'a static server that drains';
    is session($front, 'api', 'unknown'), $live[0], 'gets no other request';
    is session($front, 'api', md5_hex($live[1])), $live[0],
        'a session leaves a backup';

    $etcd->put('/route/a', record($live[0], state => 'backup'));
    eventually sub { session($front, 'api', md5_hex($live[1])) }, $live[1],
        'unless the backups serve';
};

scenario 'routes from records' => sub {
    $etcd->put('/named/a', "server $live[0] route=a;");
    $etcd->put('/named/b', record($live[1], route => 'tomcat-2'));

    my $front = front('http', $etcd, {
        api    => 'registry_watch main /named; sticky route $cookie_id;',
        cookie => 'registry_watch main /named/a; sticky cookie id;',
    }, workers => 2);
    my $issued = sub {
        my $reply = with_cookie($front, 'cookie', 'none');

        return ($reply->{headers}{'set-cookie'} // '') =~ s/; path=.*//ir;
    };

    is session($front, 'api', 'a'),        $live[0], 'in a server line';
    is session($front, 'api', 'tomcat-2'), $live[1], 'in JSON';
    is $issued->(),                        'id=a',   'it is the cookie';

    $etcd->put('/named/a', "$live[0] route=tomcat-2");
    $etcd->put('/named/b', "$live[1] route=a");
    eventually sub { session($front, 'api', 'a') }, $live[1],
        'a change of the route alone is followed';

    $etcd->put('/named/c', "$live[2] route=a");
    $etcd->put('/named/b', "$live[1] route=a drain");
    eventually sub { session($front, 'api', 'a') }, $live[2],
        'of two with one route, the one that is up';

    for my $route ('', 'route="a; Domain=test"', 'route=' . 'x' x 33) {
        $etcd->put('/named/a', "$live[0] route=" . 'x' x 32);
        eventually $issued, 'id=' . 'x' x 32, 'the longest route';

        $etcd->put('/named/a', "$live[0] $route");
        eventually $issued, 'id=' . md5_hex($live[0]),
            "the usual id with '$route'";
    }
};

scenario 'a route that several members have' => sub {
    $etcd->put("/shared/$_", "$live[$_] route=shop") for 0 .. 2;

    my $front = front('http', $etcd,
        { api => 'registry_watch main /shared; sticky cookie id;' });

    $front->answers_are('api', [ @live[ 0 .. 2 ] ], 'all serve');

    for (0 .. 2) {
        my $reply = http_get($front->port('api'), '/');
        my ($id) = $reply->{headers}{'set-cookie'} =~ /^id=(\w+)/;

        is session($front, 'api', $id), $reply->{who}, 'a session stays';
    }

    $etcd->del("/shared/$_") for 1, 2;
    $etcd->put('/shared/3', $live[3]);
    $front->answers_are('api', [ @live[ 0, 3 ] ], 'one is left with it');

    is session($front, 'api', $_), $live[0], "and answers to $_"
        for 'shop', md5_hex($live[0]);
};

scenario 'learn' => sub {
    $etcd->put("/learn/$_", $live[$_]) for 0 .. 2;

    my $front = front('http', $etcd, { api => <<~'END' }, workers => 2);
        registry_watch main /learn;
        sticky learn create=$cookie_id lookup=$cookie_id zone=ids:1m header;
        END
    my $first = with_cookie($front, 'api', 'one')->{who};

    $etcd->put('/learn/3', $live[3]);
    $front->answers_are('api', \@live, 'another joins');
    is session($front, 'api', 'one'), $first, 'the session stays';
};

done_testing();
