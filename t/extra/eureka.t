# The eureka type against Spring Cloud's server and client.  They are slow to
# start, so everything shares one of each.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::Eureka;
use Test::Registry::Eureka qw(eureka);
use Test::Registry::Example qw(relocate);
use Test::Registry::Watching qw(fields watching);

my @at = backends(4)->addresses;
my $eureka = eureka();
my $spring = $eureka->spring_client('Orders', $at[0]);
my $driver = Test::Registry::Driver::Eureka->new($eureka->start);
my $password = write_file(temp_dir() . '/password', $eureka->password);
my $block = $driver->directives($eureka->address, $password);

sub discovered () {
    return ($spring->output =~ /^found (.*)\n/mg)[-1] // '';
}

sub spring_is_listed () {
    return wait_until('the Spring client has registered',
        sub { $eureka->ids('orders')->@* }, 300);
}

# This comes first, while the server has counted too few heartbeats.
scenario 'self-preservation' => sub {
    $eureka->preserve(1);
    on_leave(sub { $eureka->preserve(0) });

    my @processes = map { $driver->registrant(kept => "m$_", $at[$_]) } 0 .. 2;
    my $nginx = watching(eureka => $block, api => 'kept');

    $nginx->answers_are('/api', [ @at[ 0 .. 2 ] ], 'all answer');

    $processes[2]->stop('KILL');
    $nginx->excluded_are('api', { 'kept/m2' => 'stale' }, 'one has died');
    $nginx->answers_are('/api', [ @at[ 0, 1 ] ], 'the others answer');

    is_deeply $eureka->ids('kept'), [qw(m0 m1 m2)], 'the server lists it still';
    is_deeply [ $nginx->log_lines(qr{kept/m[01].*stale|stale.*kept/m[01]}) ],
        [], 'the cache did not make the others look dead';

    $eureka->call(PUT => '/eureka/apps/kept/m2');
    $nginx->answers_are('/api', [ @at[ 0 .. 2 ] ], 'a heartbeat revives it');
};

scenario 'a Spring client, and overrides' => sub {
    spring_is_listed();

    my $nginx = watching(eureka => $block, api => 'oRDERS');
    my ($id) = $eureka->ids('orders')->@*;
    my $status = "/eureka/apps/ORDERS/$id/status";

    $nginx->answers_are('/api', [ $at[0] ], 'it answers');

    is fields($nginx, api => 'weight')->()->{ $at[0] }, 3, 'with its weight';

    $eureka->call(PUT => "$status?value=OUT_OF_SERVICE");
    $nginx->answers_are('/api', ['status 502'], 'an operator takes it out');

    $eureka->call(DELETE => $status);
    $nginx->answers_are('/api', [ $at[0] ], 'and lets it in again');
};

scenario 'conf/eureka.conf' => sub {
    spring_is_listed();

    $eureka->register(60, orders => 'far', $at[1], metadata => { zone => 'w' });
    $eureka->register(60, cart => 'a', $at[2]);
    on_leave(sub { $eureka->call(DELETE => '/eureka/apps/orders/far') });

    my $nginx = nginx(conf => '', workers => 1, start => 0);
    my $text = relocate(read_file('conf/eureka.conf'), $nginx);

    $text =~ s{http://eureka-\d\S+/eureka}{$eureka->url}ge;
    $text =~ s/password_file \K[^;]+/$password/;
    $nginx->configure(conf => $text)->start;

    $nginx->answers_are('/orders/', [ $at[0] ], 'the near zone serves');

    eventually sub {
        $nginx->get('/', headers => { Host => 'cart.example.com' })->{who};
    }, $at[2], 'an application by its name';

    eventually sub { scalar $eureka->ids('gateway')->@* }, 1, 'it announces';
};

scenario 'deltas of a large registry' => sub {
    $eureka->register(60, 'many-' . $_ % 10, "m$_", "192.0.2.9:$_")
        for 1 .. 100;

    my ($log, $address) = (temp_dir() . '/log', $eureka->address);
    my $proxy = nginx(server =>
            "location / { proxy_pass http://$address; access_log $log; }");
    my $listings = sub { scalar(() = read_file($log) =~ m{/apps/ HTTP}g) };

    # No listing is due for a minute.
    my $proxied = $driver->directives('127.0.0.1:' . $proxy->port, $password);
    my $nginx = watching(eureka => $proxied =~ s/200ms/1s/r,
        api => '/ select=$arg_s')->listed;

    $eureka->register(60, late => 'a', $at[1]);
    $eureka->register(60, late => 'b', $at[2]);
    $nginx->answers_are('/api?s=late', [ @at[ 1, 2 ] ], 'two join');

    my $before = $listings->();

    $eureka->call(DELETE => '/eureka/apps/late/a');
    $eureka->register(60, late => 'c', $at[3]);
    $nginx->answers_are('/api?s=late', [ @at[ 2, 3 ] ], 'one is swapped');

    ok $before && $listings->() == $before, 'with no further listing';

    $eureka->call(DELETE => '/eureka/apps/many-' . $_ % 10 . "/m$_")
        for 1 .. 100;
};

scenario 'a wrong path' => sub {
    my $nginx = watching(eureka => $block =~ s{/eureka;}{;}r, api => 'orders');

    eventually sub { $nginx->registry->{last_error} // '' },
        qr{404.*ends in "/eureka"}, 'status says what to write';
};

# It lives through the restart that is among the conformance cases.
my $lines = 'announce Edge address=127.0.0.1:81 weight=2 meta=zone=east;'
    . 'announce edge address=[::1]:82 meta=secure=true;';
my $edge = nginx(main => "registry main eureka { $block $lines }");
my $both = '[http://127.0.0.1:81 east 2, https://[::1]:82 null null]';

scenario 'Spring discovers what nginx announces' => sub {
    eventually \&discovered, $both, 'both lines, with their metadata', 300;

    my $ids = $eureka->ids('edge');

    $edge->reload;
    stays sub { $eureka->ids('edge') }, $ids, 'a reload leaves no gap';
};

conformance($driver);

scenario 'at the end' => sub {
    spring_is_listed();

    eventually sub { scalar $eureka->ids('edge')->@* }, 2, 'nginx is listed';
    eventually \&discovered, $both, 'and discovered';

    my $nginx = watching(eureka => $block, api => 'orders hold=0');

    $nginx->answers_are('/api', [ $at[0] ], 'the Spring client serves');

    $edge->stop;
    is_deeply $eureka->ids('edge'), [], 'nginx cancels as it stops';
    eventually \&discovered, '[]', 'which Spring sees';

    $spring->stop('TERM');
    $nginx->answers_are('/api', ['status 502'], 'and nginx sees Spring stop');
};

done_testing();
