# The nacos type against Nacos's own server, by both protocols.  It is slow to
# start, so everything shares one.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::NacosJava;
use Test::Registry::Nacos qw(nacos $GRPC_OFFSET);
use Test::Registry::NacosCases qw(announce_cases reading_cases);
use Test::Registry::Ports qw(port_pair);
use Test::Registry::Watching qw(fields watching);

my $ca = ca();
my $nacos = nacos(java => 1, certificate => $ca->issue);
my @drivers =
    map { Test::Registry::Driver::NacosJava->new($nacos, $_) } qw(grpc json);
my $password = write_file(temp_dir() . '/password', $nacos->password);
my $server = 'server ' . $nacos->url . '; poll_interval 200ms;';
my $login = "user nacos; password_file $password;";
my $block = "$server $login protocol json;";
my @at = backends(4)->addresses;

# Nacos dials persistent instances, so this one stays unhealthy.
my $dead = '127.0.0.1:' . free_port();

sub set_threshold ($service, $share, %fields) {
    return $nacos->call_form(PUT => '/v3/admin/ns/service',
        serviceName => $service, protectThreshold => $share,
        ephemeral => 'false', %fields);
}

sub switch_v1 ($enabled) {
    $nacos->set_v1($enabled);

    return wait_until 'Nacos has read its settings', sub {
        $nacos->request(GET => '/nacos/v1/ns/instance/list?serviceName=a')
            ->{status} == ($enabled ? 200 : 410);
    };
}

$nacos->register('blue@@cart', $at[0], weight => 0.5);
$nacos->register('blue@@cart', $at[1], clusterName => 'east');
$nacos->register('blue@@cart', $at[2], clusterName => 'west');
$nacos->register('cart', $at[3], namespaceId => 'staging');

scenario 'groups, clusters and namespaces, over either version' => sub {
    for my $version (qw(v3 v1)) {
        switch_v1($version eq 'v1');

        my $nginx = watching(nacos => $block,
            all  => 'blue@@cart',
            west => 'blue@@cart match=clusterName=west');

        $nginx->answers_are('/all', [ @at[ 0 .. 2 ] ], "$version: all answer");
        $nginx->answers_are('/west', [ $at[2] ], 'one cluster');

        is fields($nginx, all => 'weight')->()->{ $at[0] }, 0.5, 'a weight';

        watching(nacos => "$block namespace staging;", api => 'cart')
            ->answers_are('/api', [ $at[3] ], 'another namespace');

        watching(nacos => $block, api => 'blue select=$arg_s')
            ->answers_are('/api?s=cart', [ @at[ 0 .. 2 ] ], 'by its name');
    }
};

scenario 'an ephemeral instance joins and leaves' => sub {
    $nacos->register('shop', $at[0], ephemeral => 'true');

    my $nginx = watching(nacos => $block, api => 'shop ephemeral_only');

    $nacos->register('shop', $at[1], ephemeral => 'true');
    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'it joins');

    $nacos->beat('shop', $at[0]);
    $nacos->deregister('shop', $at[1], ephemeral => 'true');
    $nginx->members_are('api', [ $at[0] ], 'it leaves');
};

scenario 'the default protect threshold' => sub {
    $nacos->register('fallen', $dead, healthy => 'false');

    my @nginxes = map { watching(nacos => $_, api => 'fallen') } $block,
        "$server $login protocol grpc;";

    eventually fields($_, api => 'state'), { $dead => 'down' },
        'none without saved settings' for @nginxes;

    set_threshold('fallen', 0);

    for my $nginx (@nginxes) {
        eventually fields($nginx, api => 'state'), { $dead => 'backup' },
            'with them, 0 is a threshold';
        $nginx->logs(qr/"fallen" has reached its protect/, 'a warning');
    }
};

scenario 'v1 goes and comes back' => sub {
    $nacos->register('half', $at[0]);
    $nacos->register('half', $dead, healthy => 'false');

    my $nginx = watching(nacos => "$block session_timeout 10s;", api => 'half');
    my $states = fields($nginx, api => 'state');

    eventually $states, { $at[0] => 'up', $dead => 'down' }, 'one is down';

    switch_v1(0);
    $nginx->logs(qr/has no v1 listing/, 'a warning');

    switch_v1(1);
    $nginx->logs(qr/the v1 listing is back/, 'a notice');

    set_threshold('half', 0.6);
    eventually $states, { $at[0] => 'up', $dead => 'backup' },
        'the threshold is seen, as only v1 allows';
};

scenario 'statuses stand in for the flag, as on 1.x' => sub {
    my %in = (namespaceId => 'staging');

    my $old = fake_http(sub ($request, $socket) {
        my $reply = $nacos->request(GET => $request->{path});

        $reply->{body} =~ s/"reachProtectionThreshold"/"removed"/;

        return [ $reply->@{qw(status body)} ];
    }, port_pair($GRPC_OFFSET));

    $nacos->register('old', $at[0], %in);
    $nacos->register('old', $dead, %in, healthy => 'false');

    my $nginx = watching(
        nacos => 'server ' . $old->url . '; namespace staging;',
        api   => 'old');
    my $states = fields($nginx, api => 'state');

    eventually $states, { $at[0] => 'up', $dead => 'down' }, 'one is down';

    set_threshold('old', 0.6, %in);
    $nginx->logs(qr/"old" has reached its protect threshold/, 'a warning');
    stays $states, { $at[0] => 'up', $dead => 'backup' }, 'it is not believed';
};

scenario 'credentials that are wrong or missing' => sub {
    my $file = write_file(temp_dir() . '/password', 'wrong');

    for my $user (qw(nacos stranger)) {
        my $nginx = watching(
            nacos => "$server user $user; password_file $file;",
            api   => 'cart');

        eventually sub { $nginx->registry->{last_error} },
            qr/as "$user": .*the user or the password may be wrong/, $user;
    }

    for my $protocol (qw(json grpc)) {
        my $nginx =
            watching(nacos => "$server protocol $protocol;", api => 'cart');

        eventually sub { $nginx->registry->{last_error} },
            qr/ 403.*the server wants a "user" or a token/, "none, $protocol";
    }
};

scenario 'TLS on the gRPC port' => sub {
    my $token = write_file(temp_dir() . '/token', $nacos->login);
    my $secure = 'server https://' . $nacos->address
        . "; protocol grpc; token_file $token; ssl_trusted_certificate ";

    watching(nacos => $secure . $ca->file . ';', api => 'blue@@cart')
        ->answers_are('/api', [ @at[ 0 .. 2 ] ], 'its members answer');

    my $nginx = watching(nacos => $secure . ca()->file . ';', api => 'cart');

    eventually sub { $nginx->registry->{last_error} }, qr/certificate/,
        'another authority is refused';
};

scenario 'the server asks for a new connection' => sub {
    my @links = map { $drivers[0]->new_link } 1 .. 3;
    my $urls = join ' ', map { $_->url } @links;
    my $nginx = watching(nacos => "server $urls; $login", api => 'reset');

    $nacos->register('reset', $at[0]);
    $nginx->answers_are('/api', [ $at[0] ], 'it answers');

    my $clients = $nacos->call_form(GET => '/v3/admin/core/loader/current');

    $nacos->call_form(POST => '/v3/admin/core/loader/reloadClient',
        connectionId => $_, redirectAddress => $links[2]->address)
        for keys $clients->{data}->%*;

    eventually sub { [ $nginx->registry->@{qw(state server protocol)} ] },
        [ 'connected', $links[2]->url, 'grpc' ], 'it goes where it is sent';

    $nacos->register('reset', $at[1]);
    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'and is subscribed again');
};

reading_cases($drivers[0]);
announce_cases($drivers[0]);
conformance($_) for @drivers;

scenario 'a restart with the context path "/"' => sub {
    my @nginxes = map { watching(nacos => $_, api => 'moved') } $block,
        "$server $login announce back address=$at[2];";

    $nacos->register('moved', $at[0]);
    $_->answers_are('/api', [ $at[0] ], 'under /nacos') for @nginxes;

    $nacos->crash->set_context('')->start;

    $nacos->register('moved', $at[1]);
    $_->answers_are('/api', [ @at[ 0, 1 ] ], 'and at the root') for @nginxes;

    eventually sub { $nginxes[1]->registry->{protocol} }, 'grpc', 'by gRPC';
    eventually sub { $nacos->listed('back') }, [ $at[2] ], 'announced again';

    watching(
        nacos => 'server ' . $nacos->url . '/; protocol json; token_file '
            . write_file(temp_dir() . '/token', $nacos->login) . ';',
        api => 'moved',
    )->answers_are('/api', [ @at[ 0, 1 ] ], 'with a token too');
};

done_testing();
