# "announce" on a real Consul.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Consul qw(consul);
use Test::Registry::ConsulAnnouncing
    qw(announcing forgetting instances main_block);

use JSON::XS qw(decode_json);

my $consul = consul(acl => 1);
my $address = backends(1)->address;

sub token ($number, $rules) {
    my $secret = "00000000-0000-4000-8000-0000000000$number";

    $consul->add_token($secret, $rules);

    return $secret;
}

sub observer ($watch) {
    return nginx(main_block($consul, ''),
        http   => "upstream api { registry_watch main $watch hold=0; }",
        server => 'location / { proxy_pass http://api; }');
}

announcing($consul);

scenario 'as another nginx sees it' => sub {
    my $observer = observer('seen match=tag.blue=true');
    my $nginx = nginx(main_block($consul,
            "announce seen address=$address weight=4 tag=blue meta=zone=eu;"));

    $observer->answers_are('/', [$address], 'it answers');

    my ($member) = $observer->upstream('api')->{members}->@*;

    is_deeply [ $member->{weight}, $member->{meta}{zone} ], [ 4, 'eu' ],
        'with its weight and metadata';

    my $traffic = $observer->traffic;

    $nginx->reload->upgrade;
    $traffic->wait_for(50)->none_failed('through a reload and an upgrade');
};

scenario 'rights' => sub {
    my $write = 'service "own" { policy = "write" }';
    my @secrets = (token(10, 'service "own" { policy = "read" }'),
        map { token($_, $write) } 11, 12);

    my $file = write_file(temp_dir() . '/token', $secrets[0]);
    my $observer = observer('own');
    my $nginx = nginx(main_block($consul, "announce own address=$address;",
            token => $file, timeout => '3s'));

    eventually sub { $nginx->registry->{session}{last_error} },
        qr/cannot create .*403.*Permission denied/, 'reading is not enough';

    write_file($file, $secrets[1]);
    $observer->members_are('api', [$address], 'writing the service is');

    my $old = $consul->request(GET => '/v1/acl/token/self', '',
        'X-Consul-Token' => $secrets[1])->{body};

    write_file($file, $secrets[2]);
    $consul->call(DELETE => '/v1/acl/token/'
            . ($old =~ /"AccessorID": ?"([^"]+)/)[0]);

    stays sub { $observer->members('api') }, [$address], 'a new token', 4;

    $nginx->stop;
    $observer->members_are('api', [], 'reaches the catalog');
};

scenario 'an agent without ACLs that loses its data' => sub {
    my $open = consul();
    my $nginx = nginx(main_block($open, "announce web address=$address;",
            timeout => '3s'));
    my $count = sub { scalar instances($open, 'web')->@* };

    eventually $count, 1, 'it is registered';

    $open->wipe;
    eventually $count, 1, 'and again';

    $nginx->stop;
    forgetting($open);
};

# No setting makes the agent do it in under a minute, and its API does not show
# the time.  The checks that it saves do.
scenario 'the agent will remove what a crash leaves' => sub {
    my $nginx = nginx(main_block($consul, "announce dead address=$address;"));
    my $id = wait_until('it is registered',
        sub { instances($consul, 'dead')->[0]{ID} });

    eventually sub {
        [ map { decode_json($_)->{ChkType}{DeregisterCriticalServiceAfter} }
            grep {/\Q$id\E/} map { read_file($_) }
            grep {-f} glob "$consul->{data}/checks/*" ];
    }, [ 60 * 1e9 ], 'a minute after its check has run out';
};

done_testing();
