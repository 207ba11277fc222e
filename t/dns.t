# The dns type against dnsmasq: what records mean, and the configuration.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Dnsmasq qw(dnsmasq);
use Test::Registry::Example qw(relocate);
use Test::Registry::Watching qw(fields rejects watch_field watching);

use Digest::MD5 qw(md5_hex);

my $SRV = '_api._tcp.test';

my $backends = backends(4);
my @at = $backends->addresses;
my @hosts = $backends->hosts;
my $port = $backends->port;

sub block ($server) {
    return 'server ' . $server->address . '; min_ttl 100ms;';
}

# The lines for a target at this address, which is named after it.
sub srv ($address, $priority = 0, $weight = 0, $name = $SRV) {
    my ($host, $number) = split /:/, $address;
    my $target = ($host =~ tr/./-/r) . '.test';

    return "host-record=$target,$host",
        "srv-host=$name,$target,$number,$priority,$weight";
}

# An nginx with that upstream in http and stream, and a probe for each.
sub both ($dns, $body) {
    my ($upstream, $listen) = ("upstream api { $body }", free_port());
    my $stream = nginx_has('stream');

    my $nginx = nginx(
        workers => 1,
        main    => 'registry main dns { ' . block($dns) . ' }',
        http    => $upstream,
        server  => 'location / { proxy_pass http://api; }',
        stream  => $stream
        ? "$upstream server { listen 127.0.0.1:$listen; proxy_pass api; }"
        : undef,
    );

    my $session = sub (@) { http_get("127.0.0.1:$listen", '/')->{who} };

    return $nginx, http => '/', $stream ? (stream => $session) : ();
}

scenario 'each priority serves when the better ones fail' => sub {
    my @groups = (backends(2), map { backends(1) } 1 .. 4);
    my @priorities = (5, 10, 300, 65_535);
    my $static = $groups[-1]->address;

    my @lines;

    for my $i (keys @priorities) {
        push @lines, map { srv($_, $priorities[$i]) } $groups[$i]->addresses;
    }

    my ($nginx, %probes) = both(dnsmasq(@lines),
        "registry_watch main $SRV fail_timeout=1s; server $static backup;");

    $nginx->listed;

    my $traffic = $nginx->traffic('/', pause => 0.02);

    for my $i (keys @groups) {
        $groups[ $i - 1 ]->crash if $i;

        $nginx->answers_are($probes{$_}, [ $groups[$i]->addresses ],
            "$_: tier $i") for sort keys %probes;
    }

    $groups[1]->start;
    $nginx->answers_are($probes{$_}, [ $groups[1]->addresses ],
        "$_: a better one is back") for sort keys %probes;

    $traffic->none_failed;
};

scenario 'priorities change, and checks skip a tier' => sub {
    my $dns = dnsmasq(map { srv($at[$_], $_ + 1) } 0 .. 2);
    my ($nginx) = both($dns, "registry_watch main $SRV;"
            . 'registry_check type=http interval=100ms fails=1;');

    $nginx->answers_are('/', [ $at[0] ], 'the best serves');

    is_deeply fields($nginx, api => 'state')->(),
        { $at[0] => 'up', $at[1] => 'backup', $at[2] => 'backup' },
        'the others are backups';
    is_deeply fields($nginx, api => 'meta')->()->{ $at[2] },
        { priority => 3, target => ($hosts[2] =~ tr/./-/r) . '.test' },
        'with their priority and target';

    on_leave(sub { $backends->recover($at[0]) });
    $backends->fail($at[0]);
    $nginx->answers_are('/', [ $at[1] ], 'the second, after a failed check');

    $dns->restart(srv($at[0], 1), srv($at[1], 4), srv($at[2], 3));
    $nginx->answers_are('/', [ $at[2] ], 'which then falls behind the third');

    wait_until('the snapshot has that', sub {
        grep { read_file($_) =~ /priority\x004\0/ }
            glob $nginx->dir . '/registry/*';
    });

    $dns->stop;
    $nginx->restart->answers_are('/', [ $at[2] ], 'also from the snapshot');
};

scenario 'a backup watch keeps its priorities, after those of others' => sub {
    my @groups = map { backends(1) } 1 .. 4;
    my $dns = dnsmasq(map {
        srv($groups[$_]->address, 9 - $_ + 2 * ($_ % 2),
            0, $_ < 2 ? $SRV : '_spare._tcp.test')
    } keys @groups);

    my ($nginx) = both($dns, "registry_watch main $SRV;"
            . 'registry_watch main _spare._tcp.test backup;');

    for my $i (keys @groups) {
        $nginx->answers_are('/', [ $groups[$i]->address ], "tier $i");
        $groups[$i]->crash;
    }
};

scenario 'priorities under a share, and in status' => sub {
    my @groups = map { backends(1) } 1 .. 3;
    my @all = map { $_->address } @groups;
    my $dns = dnsmasq(map { srv($all[$_], 30_000 * $_) } keys @all);
    my $rules = write_file(temp_dir() . '/rules', "priority=60000 share=50%\n");

    my $nginx = nginx(
        workers => 1,
        main    => 'registry main dns { ' . block($dns) . ' }'
            . 'registry local file { }',
        http => "upstream api { registry_watch main $SRV fail_timeout=1h;"
            . "registry_rules local $rules; }",
        server => 'location / { proxy_pass http://api; }',
    );

    my $serving = sub {
        [ map { $_->{serving} ? $_->{address} : () }
                $nginx->upstream('api')->{members}->@* ];
    };

    for my $i (keys @all) {
        $nginx->answers_are('/', [ $all[$i] ], "tier $i");
        eventually $serving, [ $all[$i] ], 'as status says';
        $groups[$i]->crash;
    }
};

scenario 'a session keeps a further priority only while that serves' => sub {
    plan skip_all => '"sticky" needs nginx 1.29.6' if !nginx_since('1.29.6');

    my @standbys = (srv($at[1], 2), srv($at[2], 2), srv($at[3], 3));
    my ($dead, $dns) = ('127.0.0.1:' . free_port(), dnsmasq());

    my $nginx = nginx(
        workers => 1,
        main    => 'registry main dns { ' . block($dns) . ' }',
        http => "upstream api { registry_watch main $SRV; sticky cookie id; }",
        server => 'location / { proxy_pass http://api; }',
    );

    my $session = sub ($address) {
        my %headers = (Cookie => 'id=' . md5_hex($address));

        return sub (@) { $nginx->get('/', headers => \%headers)->{who} };
    };

    $dns->restart(srv($dead, 1), @standbys);
    $nginx->answers_are($session->($at[2]), [ $at[2] ], 'it sticks');
    $nginx->answers_are($session->($at[3]), [ @at[ 1, 2 ] ], 'not to a worse');

    $dns->restart(srv($at[0], 1), @standbys);
    $nginx->answers_are($session->($at[2]), [ $at[0] ], 'and goes back');
};

scenario 'an address in two priorities has the better' => sub {
    my $dns = dnsmasq(srv($at[0], 1), srv($at[1], 1), srv($at[1], 2),
        "host-record=z.test,$hosts[0]", "srv-host=$SRV,z.test,$port,2");

    watching(dns => block($dns), api => $SRV)
        ->answers_are('/api', [ @at[ 0, 1 ] ], 'both serve');
};

scenario 'weights' => sub {
    my %weights = (
        plain => [ [ 3, 1 ], [ 3, 1 ] ],
        zeros => [ [ 0, 0 ], [ 7, 7 ] ],
        mixed => [ [ 0, 5 ], [ 0.01, 5 ] ],
        large => [ [ 65_535, 13_107, 1, 0 ], [ 6553.5, 1310.7, 0.1, 0.01 ] ],
    );

    my @lines = srv($at[3], 9, 65_535, 'zeros.test');

    for my $name (keys %weights) {
        my $given = $weights{$name}[0];

        push @lines,
            map { srv($at[$_], 0, $given->[$_], "$name.test") } keys @$given;
    }

    my $nginx = nginx(
        workers => 1,
        main => 'registry main dns { ' . block(dnsmasq(@lines)) . ' }',
        http => join('',
            map {"upstream $_ { registry_watch main $_.test weight=7; }"}
                keys %weights),
        server => 'location ~ /(.+) { proxy_pass http://$1; }',
    );

    for my $name (sort keys %weights) {
        my $wanted = $weights{$name}[1];
        my $got = fields($nginx->listed($name), $name => 'weight')->();

        is_deeply [ $got->@{ @at[ keys @$wanted ] } ], $wanted, $name;
    }

    is_deeply $nginx->spread('/plain', 40), { $at[0] => 30, $at[1] => 10 },
        'requests go by weight';
    is_deeply $nginx->spread('/zeros', 40), { $at[0] => 20, $at[1] => 20 },
        'equally if all are 0';
    is_deeply $nginx->spread('/mixed', 501), { $at[0] => 1, $at[1] => 500 },
        'rarely to a 0 beside others';
    is_deeply $nginx->spread('/large', 60), { $at[0] => 50, $at[1] => 10 },
        'and in proportion up to 65535';
};

scenario 'host names, aliases, and how a name is written' => sub {
    my $dns = dnsmasq(
        (map {"host-record=web.test,$_"} @hosts[ 0, 1 ]),
        'host-record=six.test,127.0.0.9,::1',
        'cname=alias.test,web.test',
        srv($at[2], 0, 0, 'web.test'),
        "srv-host=$SRV,Alias.Test,$port",
    );

    my $nginx = watching(
        dns     => block($dns),
        host    => "WEB.Test. default_port=$port",
        service => 'web.test',
        alias   => "alias.test port=$port",
        target  => uc($SRV) . '. default_port=1',
        six     => 'six.test default_port=80',
        four    => 'six.test default_port=80 allow=0.0.0.0/0',
    );

    $nginx->answers_are("/$_", [ @at[ 0, 1 ] ], $_) for qw(host alias target);
    $nginx->answers_are('/service', [ $at[2] ], 'the same name without a port');
    $nginx->members_are(six => [qw(127.0.0.9:80 [::1]:80)], 'both families');
    $nginx->members_are(four => ['127.0.0.9:80'], 'or one');

    is watch_field($nginx, host => 'path')->(), 'web.test', 'one spelling';
    is fields($nginx, target => 'key')->()->{ $at[0] },
        "$SRV/alias.test:$port/$hosts[0]", 'in keys too';
};

scenario 'a missing name is doubted' => sub {
    my $dns = dnsmasq(srv($at[0]));
    my $nginx = watching(dns => block($dns), api => "$SRV hold=1h");
    my $holding = watch_field($nginx, api => 'holding');

    for my $case ([ NXDOMAIN => () ], [ NODATA => "txt-record=$SRV,x" ]) {
        my ($name, @lines) = @$case;

        $nginx->answers_are('/api', [ $at[0] ], 'it answers');

        $dns->restart(@lines);
        eventually sub { !!$holding->() }, !!1, "$name is held";
        is $nginx->who('/api'), $at[0], 'and the member serves';

        $dns->restart(srv($at[0]));
        eventually sub { !!$holding->() }, !!0, 'until it is back';
    }
};

scenario '1,000 targets come over TCP' => sub {
    my @many = map { '127.1.' . int($_ / 250) . '.' . ($_ % 250 + 1) } 0 .. 999;

    my @lines = map { (
        "host-record=t$_.test,$many[$_]",
        "srv-host=$SRV,t$_.test,80",
        "cname=c$_.test,t$_.test",
        "srv-host=asked.test,c$_.test,80",
        "host-record=all.test,$many[$_]",
    ) } keys @many;

    my $nginx = watching(
        dns   => 'server ' . dnsmasq('local-ttl=60', @lines)->address . ';',
        given => $SRV,
        asked => 'asked.test',
        host  => 'all.test default_port=80',
    );

    $nginx->members_are($_ => [ map {"$_:80"} @many ], $_)
        for qw(given asked host);
};

scenario 'a name that outgrows a limit keeps its members' => sub {
    my @wide = map {"host-record=wide.test,127.1.0.$_"} 1 .. 128;
    my $dns = dnsmasq(srv($at[0]));
    my $nginx = watching(dns => block($dns), api => "$SRV hold=0");

    $nginx->answers_are('/api', [ $at[0] ], 'it answers');

    for my $case (
        [ 129,  'wide.test', qr/its targets have over 16384 addresses/ ],
        [ 3000, 'long.test', qr/too large for DNS, even over TCP/ ],
        )
    {
        my ($count, $target, $error) = @$case;

        $dns->restart(@wide, map {"srv-host=$SRV,$target,$_"} 1 .. $count);

        eventually watch_field($nginx, api => 'last_error'), $error,
            "$count records: status has the cause";
        is_deeply $nginx->members('api'), [ $at[0] ], 'and no part is taken';
    }

    $dns->restart(srv($at[1]));
    $nginx->answers_are('/api', [ $at[1] ], 'changes apply afterwards');
};

scenario 'a name server on IPv6' => sub {
    my @ports = 1 .. 100;
    my $dns = dnsmasq('listen-address=::1', srv($at[0]),
        "host-record=a.test,$hosts[0]",
        map {"srv-host=many.test,a.test,$_"} @ports);

    my $nginx = watching(
        dns  => 'server ' . ($dns->address =~ s/.*:/[::1]:/r) . ';',
        api  => $SRV,
        many => 'many.test',
    );

    $nginx->answers_are('/api', [ $at[0] ], 'by UDP');
    $nginx->members_are(many => [ map {"$hosts[0]:$_"} @ports ], 'and by TCP');
};

scenario 'rules and ejections lead to the next priority' => sub {
    my $rules = write_file(temp_dir() . '/rules', '');
    my $dns = dnsmasq(srv($at[0], 1), srv($at[1], 1), srv($at[2], 2),
        srv($at[3], 3));

    my $nginx = nginx(
        workers => 1,
        main    => 'registry main dns { ' . block($dns) . ' }'
            . 'registry local file { poll_interval 100ms; }',
        http => "upstream api { registry_watch main $SRV max_fails=0;"
            . "registry_rules local $rules; registry_outliers eject=1h; }",
        server => 'location / { proxy_pass http://api; }',
    );

    $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'the best priority serves');

    on_leave(sub { $backends->recover($at[0]) });
    $backends->fail($at[0]);
    $nginx->answers_are('/', [ $at[1] ], 'but for the member that fails');

    write_file($rules, "$at[1] drain\n");
    $nginx->answers_are('/', [ $at[2] ], 'the second, once the other drains');

    write_file($rules, "$at[1] backup\npriority=2 down\n");
    $nginx->answers_are('/', [ $at[3] ], "the third, before a rule's backup");
};

scenario 'the example' => sub {
    my $dns = dnsmasq(
        'local=/example.com/',
        srv($at[0], 10, 1, '_http._tcp.api.example.com'),
        srv($at[1], 20, 1, '_http._tcp.api.example.com'),
        "host-record=web.example.com,$hosts[2]",
    );

    my $nginx = nginx(conf => '', workers => 1, start => 0);
    my $text = read_file('conf/dns.conf') =~ s/default_port=\K\d+/$port/r;

    $text =~ s/^\s*server \K[\d. ]+;/$dns->address . ';'/me;

    $nginx->configure(conf => relocate($text, $nginx))->start;
    $nginx->answers_are('/api/', [ $at[0] ], 'the SRV name');
    $nginx->answers_are('/', [ $at[2] ], 'the host name');
};

scenario 'mistakes' => sub {
    my $server = 'server 127.0.0.1:' . free_port() . ';';

    my %blocks = (
        'server ns.test;'        => qr/"ns.test", it must be an IP address/,
        'server 127.0.0.1/x;'    => qr/it must be an IP address/,
        'server ::1;'            => qr/IPv6 address must be in brackets/,
        'server 2001:db8::53;'   => qr/IPv6 address must be in brackets/,
        'min_ttl 0;'             => qr/"min_ttl".* from 100ms to 1d/,
        'max_ttl 1s; max_ttl 2s;' => qr/"max_ttl" directive is duplicate/,
        'min_ttl 2s; max_ttl 1s;' => qr/"min_ttl" above its "max_ttl"/,
        'resolver 127.0.0.1;'    => qr/from "server", not from "resolver"/,
        'poll_interval 1s;'      => qr/does not apply to registry type "dns"/,
    );

    my %watches = (
        'a..test'          => qr/invalid DNS name "a..test", each label/,
        '.'                => qr/each label/,
        '/services/api'    => qr/each label/,
        'a' x 64           => qr/1 to 63/,
        'a.' x 128         => qr/longer than 253/,
        'web.test:80'      => qr/a port belongs in "default_port="/,
        '127.0.0.2'        => qr/an IP address belongs in a "server" line/,
        'test select=$uri' => qr/"select" does not apply to registry type/,
    );

    rejects($blocks{$_}, dns => "$server $_", api => $SRV)
        for sort keys %blocks;
    rejects($watches{$_}, dns => $server, api => $_) for sort keys %watches;
};

done_testing();
