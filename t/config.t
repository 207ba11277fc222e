# A mistake fails nginx -t with the file, the line and the offending value.

use v5.36;

use lib 't/lib';
use Test::Registry;

my $server = 'server http://127.0.0.1:' . free_port() . ';';
my $nginx  = nginx(start => 0);
my $secret = temp_dir() . '/secret';
my $empty  = temp_dir() . '/empty';

write_file($secret, "word\n");
write_file($empty,  "\n");

# The line of the mistake is the one that is marked "# here".

sub rejects ($message, %parts) {
    my ($status, $output)
        = $nginx->configure(main => '', http => '', stream => undef, %parts)
        ->check;

    my ($file, $line) = $output =~ /\Q$message\E.* in (\S+):(\d+)$/m;

    my $text = $status && $file ? read_file($file) : '';

    like((split /\n/, $text)[ ($line // 1) - 1 ], qr/# here/, $message)
        or diag $output;

    return;
}

sub block_rejects ($directives, $message) {
    return rejects($message,
        main => "registry main etcd {\n$server\n$directives # here\n}");
}

sub watch_rejects ($arguments, $message, $type = "etcd { $server }") {
    return rejects(
        $message,
        main => "registry main $type",
        http => "upstream api {\nregistry_watch $arguments; # here\n}",
    );
}

sub watch_warns ($parameters, $warning) {
    my ($status, $output) = $nginx->configure(
        main   => "registry main etcd { $server }",
        http   => "upstream api { registry_watch main /api $parameters; }",
        stream => undef,
    )->check;

    like "$status $output",
        $warning
        ? qr/\A0 (?!.*hunter2).*\[warn\].*$warning.* in \S+:\d+$/ms
        : qr/\A0 (?!.*\[warn\])/s,
        substr $parameters, 0, 60;

    return;
}

scenario 'a condition that cannot tell members apart is warned of' => sub {
    watch_warns 'match=version=$http_x_version',
        '"match=" on "version" will not work as meant: variables are not '
        . 'expanded here; "registry_subset"';
    watch_warns 'match=a=b "prefer=zone=eu-${zone}"', '"prefer=".*variables';
    watch_warns 'match=$arg_key=1',                   'variables';
    watch_warns 'match=api_token!=hunter2',        'credentials';
    watch_warns 'match=db=pg://me:hunter2@db.test', 'credentials';
    watch_warns 'prefer=cpu_load=0',                'load figures';
    watch_warns 'match=updated_at=1790000000',      'times';
    watch_warns 'match=note=' . 'x' x 1025,         'length';
    watch_warns 'match=metadata.zone=a',            'their own names';
    watch_warns 'match=share=2 weight_field=share', 'another parameter';
    watch_warns 'match=state=up format=plain',      'settings';

    watch_warns $_, undef
        for 'match=zone=a prefer=load=low match=price=5$',
        'match=state=running prefer=node.meta.rack=1 match=last=3',
        'match=meta.zone=a format=plain';
};

scenario 'the registry line' => sub {
    rejects 'unknown registry type "bogus"',
        main => 'registry main bogus { } # here';
    rejects 'invalid registry name "a/b"',
        main => 'registry a/b file { } # here';
    rejects 'duplicate registry "main"',
        main => 'registry main file { }',
        http => 'registry main file { } # here';
    rejects 'registry "main" has no "server"',
        main => "registry main etcd { # here\n}";
    rejects 'has "password_file" but no "user"',
        main => "registry main etcd { # here\n$server password_file $secret; }";
    rejects '"server" directive does not apply to registry type "file"',
        main => "registry main file { $server } # here";
    rejects '"registry_state_path" directive is duplicate',
        main => 'registry_state_path off; registry_state_path off; # here';
};

scenario 'the registry block' => sub {
    my @cases = (
        'bogus 1;'                   => '"bogus" directive is unknown',
        'server 127.0.0.1:2379;'     => '"127.0.0.1:2379", it must look like',
        'server http://localhost:0;' => '"http://localhost:0", its port',
        'server http://[::x]:1;'     => '"http://[::x]:1", its IPv6',
        'server http://a:b@host;'    => '"http://***@host", credentials',
        'server http://a,http://b;'  => 'it must be one address',
        'server;'                    => 'invalid number of arguments',
        'session_timeout soon;'      => 'invalid value "soon"',
        'session_timeout 0;'         => 'invalid value "0"',
        'zone_size 1k;'              => 'invalid value "1k"',
        'resolver dns.test;'         => 'invalid resolver "dns.test"',
        'ssl_verify maybe;'          => 'invalid value "maybe"',
        'datacenter dc1;'            => '"datacenter" directive does not apply',
        'user a; user b;'            => '"user" directive is duplicate',
        "password_file $secret.not;" => "cannot read \"$secret.not\"",
        "password_file $empty;"      => "file \"$empty\" is empty",
    );

    block_rejects splice @cases, 0, 2 while @cases;
};

scenario 'a watch' => sub {
    watch_rejects "main /api $_", "parameter \"$_\"" for qw(
        bogus weight=0 weight=10001 weight=x max_fails=-1 max_conns=many
        fail_timeout=1ms port=0 default_port=65536 hold=forever max_age=8d
        disconnected=maybe format=bogus endpoint= allow=10.0.0.0/33
        allow=example.test match=zone match==a prefer=!=a leader=1
    );

    watch_rejects 'other /api', 'unknown registry "other"';
    watch_rejects 'main ""',    'invalid path ""';
    watch_rejects 'main /api port=1 port=2', 'duplicate parameter "port=2"';
    watch_rejects 'main /api leader hold=1s', '"hold" does not apply';
    watch_rejects 'main /api leader hold=healthy', '"hold" does not apply';
    watch_rejects 'main /api hold=healthy', 'needs "registry_check"';
    watch_rejects 'main /api close_removed',  'only to stream upstreams';
    watch_rejects 'main /a; registry_watch main /b leader', 'the only one';
    watch_rejects 'main /api' . ' prefer=a=b' x 9, '8 of them at most';
    watch_rejects 'main /api ephemeral_only',
        '"ephemeral_only" does not apply to registry type "file"', 'file { }';
};

scenario 'a zone too small for its watches' => sub {
    rejects 'needs a "zone_size" of at least',
        main => 'registry main file { zone_size 128k; } # here',
        http => join '', map {"upstream u$_ { registry_watch main /$_; }"}
        1 .. 100;
};

scenario 'nginx -t contacts nobody' => sub {
    my $link = link_to(backends(1)->address);
    my $url  = 'http://' . $link->address;

    my ($status) = $nginx->configure(
        main => "registry main etcd { server $url; }",
        http => 'upstream api { registry_watch main /api; }',
    )->check;

    is $status, 0, 'the configuration is good';

    http_get($link->address);
    is $link->accepted, 1, 'the only connection was the one of this test';
};

scenario 'a registry may be declared in http, after its use' => sub {
    my $address = backends(1)->address;
    my $file    = temp_dir() . '/members';

    write_file($file, "$address\n");

    my $late = nginx(
        http => "upstream api { registry_watch late $file; }"
            . 'registry late file { }',
        server => 'location / { proxy_pass http://api; }',
    );

    is $late->who('/'), $address, 'the first request is served';
};

done_testing();
