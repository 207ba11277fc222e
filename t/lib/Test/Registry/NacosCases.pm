package Test::Registry::NacosCases;

# Scenarios that run against more than one real Nacos server, or by both
# protocols.  Each function takes a Test::Registry::Driver::Nacos.

use v5.36;

use Exporter qw(import);
use Test::More;

use Test::Registry::Backends qw(backends);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Nacos qw(nacos $GRPC_OFFSET);
use Test::Registry::Nginx qw(nginx);
use Test::Registry::Ports qw(port_pair);
use Test::Registry::Random qw(one_of random_faults seed);
use Test::Registry::Scope qw(scenario);
use Test::Registry::Wait qw(eventually stays wait_until);
use Test::Registry::Watching qw(fields watching);

our @EXPORT_OK = qw(announce_cases random_cases reading_cases rnacos_cases);

sub _block ($driver, $address = $driver->address) {
    return $driver->directives($address,
        write_file(temp_dir() . '/password', $driver->secret, "\n"));
}

sub reading_cases ($driver) {
    my ($nacos, $block) = ($driver->server, _block($driver));
    my @at = backends(4)->addresses;

    scenario 'namespaces, groups and clusters' => sub {
        my $nginx = watching(nacos => $block,
            plain => 'till',
            full  => 'DEFAULT_GROUP@@till',
            red   => 'red@@till',
            west  => 'red@@till match=clusterName=west')->listed('west');
        my $other = watching(nacos => "$block namespace test;", api => 'till');

        $nacos->register('till', $at[0]);
        $nacos->register('red@@till', $at[1], clusterName => 'east');
        $nacos->register('red@@till', $at[2], clusterName => 'west');
        $nacos->register('till', $at[3], namespaceId => 'test');

        $nginx->answers_are("/$_", [ $at[0] ], "the default group, $_")
            for qw(plain full);
        $nginx->answers_are('/red', [ @at[ 1, 2 ] ], 'all clusters of another');
        $nginx->answers_are('/west', [ $at[2] ], 'one cluster');
        $other->answers_are('/api', [ $at[3] ], 'another namespace');

        is_deeply fields($nginx, west => 'key')->(),
            { $at[2] => "red\@\@till/west/$at[2]" }, 'a key';
        is $nginx->registry->{protocol}, $driver->protocol, 'the protocol';
    };

    scenario 'weights and metadata' => sub {
        $nacos->register('weighed', $at[0], weight => 0.5,
            metadata => { v => '2' });
        $nacos->register('weighed', $at[1], weight => 1.5);
        $nacos->register('weighed', $at[2], weight => 0);

        my $nginx = watching(nacos => $block, api => 'weighed');

        $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'weight 0 gets nothing');

        is_deeply [ fields($nginx, api => 'weight')->()->@{ @at[ 0, 1 ] } ],
            [ 0.5, 1.5 ], 'fractions are kept';
        is fields($nginx, api => 'meta')->()->{ $at[0] }{v}, 2, 'metadata too';
    };

    scenario 'services by name' => sub {
        $nacos->register("green\@\@s$_", $at[0]) for 1 .. 20;
        $nacos->register('green@@s1', $at[1]);
        $nacos->register('greener@@other', $at[3]);

        my $nginx = watching(nacos => $block, api => 'green select=$arg_s');

        $nginx->answers_are('/api?s=s1', [ @at[ 0, 1 ] ], 'one service');
        $nginx->answers_are('/api?s=s20', [ $at[0] ], 'another');
        $nginx->answers_are('/api?s=other', ['status 502'], 'no other group');

        is fields($nginx, api => 'key')->()->{ $at[1] },
            "green/s1/DEFAULT/$at[1]", 'a key';

        $nacos->register('green@@late', $at[2]);
        $nginx->answers_are('/api?s=late', [ $at[2] ], 'a new service');

        $nacos->deregister('green@@late', $at[2]);
        $nginx->answers_are('/api?s=late', ['status 502'], 'is gone again');
    };

    return;
}

# What r-nacos alone allows, or does quickly.
sub rnacos_cases ($driver) {
    my ($nacos, $block) = ($driver->server, _block($driver));
    my $protocol = 'protocol ' . $driver->protocol . ';';
    my @at = backends(2)->addresses;

    scenario 'ephemeral and persistent instances' => sub {
        $driver->registrant('mixed', 'a', $at[0]);
        $nacos->register('mixed', $at[1]);

        my $nginx = watching(nacos => $block, api => 'mixed ephemeral_only');

        $nginx->answers_are('/api', [ $at[0] ], 'the ephemeral one answers');
        $nginx->excluded_are('api',
            { "mixed/DEFAULT/$at[1]" => 'not_ephemeral' }, 'the other is not');
    };

    scenario 'a first heartbeat with port 0' => sub {
        $nacos->register('runtime', 'em-1:0', metadata => {
            instanceId => 'em-1', timestamp => '1', address => 'em-1' });

        my $nginx = watching(nacos => $block, api => 'runtime');

        $nginx->excluded_are('api', { 'runtime/DEFAULT/em-1:0' => 'port_zero' },
            'it is excluded');

        $nacos->register('runtime', $at[0]);
        $nginx->answers_are('/api', [ $at[0] ], 'the next one answers');
    };

    scenario 'no credentials' => sub {
        my $nginx = watching(
            nacos => 'server ' . $nacos->url . "; $protocol", api => 'cart');

        eventually(sub { $nginx->registry->{last_error} },
            qr/ 403.*unknown user/, "status has the server's words");
    };

    scenario 'a token from a file, behind a dead server' => sub {
        my $token = write_file(temp_dir() . '/token', $nacos->login);
        my $servers = sprintf 'http://127.0.0.1:%d %s/nacos',
            port_pair($GRPC_OFFSET), $nacos->url;

        $nacos->register('by-token', $at[0]);

        watching(nacos => "server $servers; token_file $token; $protocol",
            api => 'by-token')->answers_are('/api', [ $at[0] ], 'it answers');
    };

    scenario 'tokens expire' => sub {
        my $brief = nacos(token_ttl => 3);
        my $nginx = watching(nacos => _block($driver, $brief->address),
            api => 'DEFAULT_GROUP select=$arg_s');

        $brief->register('cart', $at[0]);
        $nginx->answers_are('/api?s=cart', [ $at[0] ], 'with the first token');

        $brief->login;
        wait_until('a token younger than that has expired', sub {
            $brief->request(GET => '/nacos/v1/ns/instance/list?serviceName=a')
                ->{status} == 403;
        });

        $brief->register('shop', $at[1]);
        $nginx->answers_are('/api?s=shop', [ $at[1] ], 'with a later one');
        is_deeply [ $nginx->log_lines(qr/(?:HTTP|error) 403/) ], [],
            'with no failure';
    };

    return;
}

sub announce_cases ($driver) {
    my $nacos = $driver->server;
    my @at = backends(3)->addresses;

    scenario 'announce with checks' => sub {
        my $services = backends(3);
        my @own = $services->addresses;

        my $nginx = watching(
            nacos => _block($driver) . join('', map {
                "announce checked address=$_ check=http://$_/ interval=100ms;"
            } @own),
            api => 'checked hold=0');

        $nginx->members_are('api', \@own, 'all are registered');

        my $session = $nginx->registry->{session}{incarnation};

        for my $i (keys @own) {
            $services->fail($own[$i]);
            $nginx->members_are('api', [ @own[ $i + 1 .. $#own ] ],
                'a failure withdraws one');
        }

        $services->recover(@own);
        $nginx->members_are('api', \@own, 'they come back');
        is $nginx->registry->{session}{incarnation}, $session, 'in one session';
    };

    scenario "announce, as Nacos's own client sees it" => sub {
        my $client = $nacos->client(Subscriber => 'edge', 'proxies');
        my $heard = sub { ($client->output =~ /^heard \d+ ?(.*)$/mg)[-1] };
        my $link = $driver->new_link;

        my $main = sub ($lines) {
            return (main => 'registry main nacos { '
                    . _block($driver, $link->address) . "$lines }");
        };

        my $line = "announce edge\@\@proxies address=$at[0] weight=2.5"
            . ' meta=zone=eu meta=clusterName=east;';
        my $one = "$at[0]/2.5/east/true/eu";

        wait_until('the client has subscribed',
            sub { !$client->running || $client->output =~ /^subscribed$/m },
            120);

        my $nginx = nginx($main->($line));

        eventually($heard, $one, 'an ephemeral instance')
            or diag $client->output, $nginx->error_log;

        $link->cut;
        eventually($heard, '', 'it ends with its connection');

        $link->restore;
        eventually($heard, $one, 'and is registered again');

        $nginx->reload($main->("$line announce edge\@\@proxies address=$at[1];"
                . "announce others address=$at[2];"));
        eventually($heard, "$one $at[1]/1.0/DEFAULT/true/null",
            'two in one service');
        eventually(sub { $nacos->listed('others') }, [ $at[2] ], 'and another');

        $nginx->reload($main->($line));
        eventually($heard, $one, 'a line is removed');
        stays($heard, $one, 'and the other stays');

        $nginx->stop;
        eventually($heard, '', 'a stop removes it');
    };

    return;
}

sub random_cases ($driver) {
    my $nacos = $driver->server;

    scenario 'random faults, seed ' . seed() => sub {
        my ($anchor, @addresses) = backends(7)->addresses;
        my $link = $driver->new_link;

        my $put = sub (@fields) {
            $nacos->register('random', one_of(@addresses), @fields);
        };

        # On a busy machine a login can outlast this test's session_timeout.
        my $token = write_file(temp_dir() . '/token', $nacos->login);
        my $block = sprintf 'server %s; token_file %s; protocol %s;',
            $link->url, $token, $driver->protocol;

        $nacos->register('random', $anchor);

        random_faults(
            type    => 'nacos',
            block   => "$block poll_interval 200ms;",
            path    => 'random',
            link    => $link,
            anchor  => $anchor,
            changes => [
                ($put) x 4,
                (sub { $nacos->deregister('random', one_of(@addresses)) }) x 3,
                sub { $put->(enabled => 'false') },
                sub { $nacos->register('random', '127.0.0.9:0') },
            ],
            faults => {
                'Nacos wipe' => sub {
                    $link->cut;
                    $nacos->wipe->register('random', $anchor);
                    write_file($token, $nacos->login);
                    $link->restore;
                },
            },
            routable => sub { grep { !/:0$/ } $nacos->listed('random')->@* },
        );
    };

    return;
}

1;
