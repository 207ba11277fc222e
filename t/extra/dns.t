# The dns type against Consul's DNS, and on the system's name servers.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Consul qw(consul);
use Test::Registry::Files qw(append_file);
use Test::Registry::Watching qw(fields watch_field watching);

use Cwd qw(abs_path);

# The mount is this namespace's own, and so is the folder below /run.
sub resolv_conf ($text) {
    my $file = write_file(temp_dir() . '/resolv.conf', $text);
    my $link = readlink('/etc/resolv.conf') // '';

    write_file($link =~ s/^[.][.]//r) if $link =~ m{^(?:[.][.])?/run/};

    my ($status, $output) =
        run_command(qw(mount -n --bind), $file, abs_path('/etc/resolv.conf'));

    return $status ? die "mount: $output\n" : $file;
}

my $resolv = resolv_conf("nameserver 127.0.0.1\n");

my $backends = backends(6, hosts => [ map {"192.0.2.$_"} 11 .. 16 ]);
my @at = $backends->addresses;
my @hosts = $backends->hosts;
my $port = $backends->port;

scenario "the system's name servers" => sub {
    my $dns = dns(port => 53)->put('web.test', [ $hosts[0], '127.0.0.2' ]);

    truncate $resolv, 0;
    append_file($resolv, "nameserver 192.0.2.53\nnameserver 127.0.0.1\n");

    my $nginx = watching(dns => '', api => "web.test default_port=$port");

    $nginx->answers_are('/api', [ $at[0] ], 'one has the name');
    is $nginx->registry->{server}, '127.0.0.1:53', 'the one that listens';

    truncate $resolv, 0;
    append_file($resolv, "nameserver 127.0.0.1\n");

    $dns->put('web.test', [ $hosts[1], '127.0.0.2' ]);
    $nginx->reload->answers_are('/api', [ $at[1] ], 'it goes on after an edit');
    $nginx->excluded_are(api => { 'web.test/127.0.0.2' => 'not_allowed' },
        'a server on loopback does not admit loopback');
};

scenario "Consul's DNS" => sub {
    my $consul = consul(dns => 1);
    my $block = 'server ' . $consul->dns_address . '; min_ttl 100ms;';

    $consul->register(web => "m$_", $at[$_], Tags => [ $_ ? 'rest' : 'first' ],
        Weights => { Passing => $_ + 1, Warning => 1 }) for 0 .. 4;
    $consul->register(web => bare => ":$port",
        node => { Address => $hosts[5] });

    my $nginx = watching(
        dns  => $block,
        api  => 'web.service.consul hold=1h',
        tag  => '_web._first.service.consul',
        host => "web.service.consul default_port=$port",
        many => 'many.service.consul',
    );

    $nginx->answers_are("/$_", \@at, "$_: more than its 3 to a datagram")
        for qw(api host);
    $nginx->answers_are('/tag', [ $at[0] ], 'by tag');

    is fields($nginx, api => 'weight')->()->{ $at[4] }, 5, 'with its weights';
    is_deeply [ map { $_->{target} }
            fields($nginx, api => 'meta')->()->@{ @at[ 0, 5 ] } ],
        [qw(c000020b.addr.dc1.consul web-bare.node.dc1.consul)], 'and targets';

    my $traffic = $nginx->traffic('/api', pause => 0.02);

    $consul->register(web => m1 => $at[1], status => 'critical');
    $consul->deregister(web => 'm2');
    $nginx->answers_are("/$_", [ @at[ 0, 3 .. 5 ] ], "$_: two are gone")
        for qw(api host);

    my @many = map {"192.0.2.$_:80"} 101 .. 200;

    $consul->register(many => "m$_", $many[$_]) for keys @many;
    $nginx->members_are(many => \@many, 'more than a datagram holds');
    stays sub { scalar $nginx->upstream('many')->{members}->@* }, 100,
        'and no answer has only some';

    $consul->crash;
    eventually sub { $nginx->registry->{last_error} }, qr/contact DNS/,
        'an outage is noticed';

    $consul->wipe;
    eventually sub { !!watch_field($nginx, api => 'holding')->() }, !!1,
        'an empty catalog is doubted';
    $traffic->none_failed;
};

done_testing();
