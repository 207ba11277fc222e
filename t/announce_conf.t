# What "nginx -t" makes of "announce", "elect" and their variables.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Optional qw(has_type);

my %START = (
    etcd      => 'etcd { server http://127.0.0.1:1;',
    remote    => 'etcd { server http://192.0.2.1:1;',
    file      => 'file {',
    consul    => 'consul { server http://127.0.0.1:1;',
    nacos     => 'nacos { server http://127.0.0.1:1;',
    zookeeper => 'zookeeper { server 127.0.0.1:1;',
    postgres  => 'postgres { server postgresql://127.0.0.1:1/db; user u;',
    mysql     => 'mysql { server mysql://127.0.0.1:1/db; user u;',
);

my $nginx = nginx(start => 0);

sub check ($type, $lines, %parts) {
    $nginx->configure(main => "registry main $START{$type} $lines }",
        server => '', http => '', stream => undef, %parts);

    my ($status, $output) = $nginx->check;

    return $status ? $output : 'accepted';
}

my @cases = (
    [ etcd => 'announce /a address=:80; elect a /a-b address=h:1', 'accepted' ],
    [ etcd => 'announce / address=[::1]:80 weight=0.01',           'accepted' ],

    [ etcd => 'announce /a',               'has no "address="' ],
    [ etcd => 'announce address=:80',      'has no path' ],
    [ etcd => 'elect a',                   'invalid number of arguments' ],
    [ etcd => 'elect /a address=:80',      'invalid election name "/a"' ],
    [ etcd => 'announce /a address=h',     'must end in ":PORT"' ],
    [ etcd => 'announce /a address=h:0',   'a port from 1 to 65535' ],
    [ etcd => 'announce /a address=$h:1',  'the host must be' ],
    [ etcd => 'announce /a address=::1:1', 'the host must be' ],
    [ etcd => 'announce /a address=[1]:1', 'excluded as "bad_address"' ],

    [ etcd => 'announce /a address=:1 address=:2', 'an address already' ],
    [ etcd => 'announce /a address=:1 weight=0',   'from 0.01 to 10000' ],
    [ etcd => 'announce /a address=:1 meta=a',     'meta=KEY=VALUE' ],
    [ etcd => 'announce /a address=:1 backup',     'parameter "backup"' ],
    [ etcd => 'elect a /a address=:1 weight=1',    'takes only "address="' ],

    [ etcd   => 'announce /a address=0.0.0.0:1',   '"unspecified_address"' ],
    [ etcd   => 'elect a /a address=[::]:1',       '"unspecified_address"' ],
    [ etcd   => 'announce /a address=224.0.0.1:1', '"multicast_address"' ],
    [ etcd   => 'announce /a address=[fe80::1]:1', '"not_allowed"' ],
    [ remote => 'announce /a address=127.0.0.1:1', '"not_allowed"' ],
    [ remote => 'announce /a address=localhost:1', '"not_allowed"' ],

    [ etcd => 'announce /a address=:1; announce /a/ address=:1', 'duplicate' ],
    [ etcd => 'elect a /a address=:1; elect A /b address=:1',    'duplicate' ],
    [ etcd => 'elect a /a address=:1; elect b /a address=:2',    'overlaps' ],
    [ etcd => 'announce /a/b address=:1; elect a /a address=:1', 'overlaps' ],

    [ etcd => 'announce /' . 'a' x 200 . ' address=:1', 'longer than 200' ],
    [
        etcd => 'announce /a address=:1' . (' meta=a=' . 'b' x 1000) x 9,
        'larger than 8k',
    ],
    [
        etcd => join(';', map {"announce /a address=:$_"} 1 .. 33),
        'a registry takes 32',
    ],

    [ zookeeper => 'announce a address=:1', 'invalid ZooKeeper path "a"' ],

    [ file => 'announce /a address=:1',       'does not apply' ],
    [ etcd => 'announce /a address=:1 tag=a', 'has no tags' ],
    [ etcd => 'elect a /a address=:1 check=tcp', 'takes only "address="' ],

    (
        map { [ etcd => "announce /a address=:1 $_->[0]", $_->[1] ] } (
            [ 'check=HTTP://[::1]/a?b method=HEAD', 'accepted' ],
            [ 'check=udp://:53 send=a expect=b',    'accepted' ],
            [ 'check=',                      'it must be "tcp", or a URL' ],
            [ 'check=/health',               'it must be "tcp", or a URL' ],
            [ 'check=tcp check=tcp',         'more than one "check="' ],
            [ 'interval=1s',                 'needs "check="' ],
            [ 'check=tcp interval=1ms',      'a time from 10ms to 1d' ],
            [ 'check=tcp fails=0',           'a positive number' ],
            [ 'check=tcp status=200',        'does not apply to a check by' ],
            [ 'check=http://h ssl_verify',   'does not apply to a check by' ],
            [ 'check=tcp fail_open',         'parameter "fail_open"' ],
            [ 'check=tcp://h',               'must end in ":PORT"' ],
            [ 'check=http://h:0/',           'a port from 1 to 65535' ],
            [ 'check=http:///a',             'no host and no port' ],
            [ 'check=http://[1]/',           'no IPv6 address' ],
            [ 'check=http://$host/',         'the host must be' ],
            [ 'check=http://u:p@h/',         '"check=http://***@h/", a user' ],
            [ '"check=http://h/#a"',         'a fragment' ],
            [ '"check=http://h/a b"',        'without spaces' ],
            [ 'check=grpc://h:1/a',          'have a path' ],
        )
    ),
    (
        map { [ consul => "announce $_->[0]", $_->[1] ] } (
            [ 'a address=:1 weight=2.00 tag=a meta=A_b-1=', 'accepted' ],
            [ '/a address=:1',                   'the name of a service' ],
            [ 'a address=:1; datacenter x',      'without "datacenter"' ],
            [ 'a address=:1 weight=1.5',         'a whole number' ],
            [ 'a address=:1 tag=',               'it is empty' ],
            [ 'a address=:1 meta=a.b=c',         'may have letters' ],
            [ 'a address=:1 meta=consul-a=b',    'cannot start with' ],
            [ 'a address=:1 meta=a=' . 'b' x 513,            'values of 512' ],
            [ 'a address=:1' . (' tag=' . 'b' x 1000) x 9,   'larger than 8k' ],
            [ join(' meta=k', 'a address=:1', map {"$_="} 0 .. 64), '64 keys' ],
        )
    ),
    (
        map { [ $_ => 'elect a /a address=:1', 'does not apply' ] }
            qw(file consul nacos postgres mysql)
    ),
    (
        map { [ $_ => 'query q; announce /a address=:1', 'with the "query"' ] }
            qw(postgres mysql)
    ),
);

for my $case (@cases) {
    my ($type, $lines, $expected) = @$case;

SKIP: {
        skip "the type $type is not built", 1
            if $type =~ /zookeeper|postgres|mysql/ && !has_type($type);

        like check($type, "$lines;"), qr/\Q$expected/,
            "$type: " . substr $lines, 0, 60;
    }
}

like check(etcd => 'elect a /a address=:1;',
    server => 'return 200 $registry_role_b;'),
    qr/unknown "registry_role_b" variable/, 'a variable needs its election';

is check(etcd => '', http => 'map $registry_term_late $x { } '
        . "registry late $START{etcd} elect late /a address=:1; }"),
    'accepted', 'which may be declared after it';

SKIP: {
    skip 'nginx has no stream module', 1 if !nginx_has('stream');

    like check(etcd => '', stream => 'map $registry_term_b $x { }'),
        qr/unknown "registry_term_b" variable/, 'in stream too';
}

done_testing();
