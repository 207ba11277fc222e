# The nacos type against r-nacos, by gRPC, with Nacos's own Java client.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::Nacos;
use Test::Registry::Nacos qw(nacos $GRPC_OFFSET);
use Test::Registry::NacosCases qw(
    announce_cases random_cases reading_cases rnacos_cases
);
use Test::Registry::Ports qw(port_pair);
use Test::Registry::Watching qw(fields watching);

my $nacos = nacos();
my $driver = Test::Registry::Driver::Nacos->new($nacos, 'grpc');
my $password = write_file(temp_dir() . '/password', $driver->secret);
my $login = "user admin; password_file $password;";
my $block = 'server ' . $nacos->url . "; $login";
my @at = backends(2)->addresses;

reading_cases($driver);
rnacos_cases($driver);
announce_cases($driver);

scenario 'nacos-client registers, and is killed' => sub {
    $nacos->register('shop@@java', $at[1]);

    my $nginx = watching(nacos => $block, api => 'shop@@java');
    my $client = $nacos->client(Registrant => qw(shop java), split /:/, $at[0]);

    wait_until 'the client has registered',
        sub { !$client->running || $client->output =~ /^registered$/m }, 120;

    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'its member answers')
        or diag $client->output;

    is fields($nginx, api => 'weight')->()->{ $at[0] }, 2.5, 'with its weight';

    $client->stop('KILL');
    $nginx->members_are('api', [ $at[1] ], 'and leaves');
};

scenario 'a snapshot passes from one protocol to the other' => sub {
    my $link = $driver->new_link;

    my $main = sub ($protocol) {
        return (main => 'registry main nacos { server ' . $link->url
                . "; $login protocol $protocol; }");
    };

    my $nginx = nginx($main->('json'),
        http => 'upstream api { registry_watch main kept; }');

    my $members = sub {
        [ map { [ $_->@{qw(key address weight state meta)} ] }
                $nginx->upstream('api')->{members}->@* ];
    };

    $nacos->register('kept', $at[0], weight => 3, metadata => { v => '2' });
    $nginx->members_are('api', [ $at[0] ], 'by HTTP');

    my $before = $members->();

    wait_until 'the snapshot is written', sub {
        grep { read_file($_) =~ /kept.DEFAULT/ }
            glob $nginx->dir . '/registry/*';
    };

    $nginx->stop;
    $link->cut;
    $nginx->configure($main->('grpc'))->start;
    eventually $members, $before, 'the snapshot opens';

    $link->restore;
    eventually sub { $nginx->upstream('api')->{watches}[0]{state} },
        'connected', 'gRPC lists it';
    is_deeply $members->(), $before, 'as the same member';
};

scenario 'TLS on both ports' => sub {
    plan skip_all => 'this nginx has no stream' if !nginx_has('stream');

    my ($ca, $port) = (ca(), port_pair($GRPC_OFFSET));
    my ($pair, $client) = ($ca->issue, $ca->issue);
    my ($target) = $nacos->address =~ /(\d+)$/;

    nginx(stream => <<~"END");
        ssl_certificate $pair->{certificate};
        ssl_certificate_key $pair->{key};
        ssl_client_certificate @{[ $ca->file ]};
        ssl_verify_client on;
        server { listen 127.0.0.1:$port ssl; proxy_pass 127.0.0.1:$target; }
        server {
            listen 127.0.0.1:@{[ $port + $GRPC_OFFSET ]} ssl;
            ssl_alpn h2;
            proxy_pass 127.0.0.1:@{[ $target + $GRPC_OFFSET ]};
        }
        END

    my $nginx = watching(nacos => <<~"END", api => 'secure');
        server https://127.0.0.1:$port; $login protocol grpc;
        ssl_trusted_certificate @{[ $ca->file ]};
        ssl_certificate $client->{certificate};
        ssl_certificate_key $client->{key};
        announce secure address=$at[0];
        END

    $nginx->answers_are('/api', [ $at[0] ], 'nginx finds what it announces');
};

scenario 'a long list' => sub {
    my $nginx = watching(nacos => $block, api => 'long')->listed;
    my @addresses = map {"192.0.2.1:$_"} 1 .. 50;

    $nacos->register('long', $_, metadata => { note => 'x' x 4000 })
        for @addresses;

    $nginx->members_are('api', \@addresses, 'is pushed');
    watching(nacos => $block, api => 'long')
        ->members_are('api', \@addresses, 'and listed');
    is_deeply [ $nginx->log_lines(qr/failed on/) ], [], 'with no failure';
};

conformance($driver);
random_cases($driver);

done_testing();
