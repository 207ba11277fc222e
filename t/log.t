# registry_log, the line about an upstream's last member, and keys in the log.

use v5.36;

use lib 't/lib';
use Test::Registry;

use IO::Socket::INET;
use JSON::XS qw(encode_json);

my $etcd = etcd();
my @at = backends(3)->addresses;
my $LAST = qr/\[error\] .* no member (?:is )?left to serve/;

sub block ($url = $etcd->url, $more = '') {
    return "registry main etcd { server $url; $more }";
}

# The error log has Debian's default level.
sub proxy ($upstream, %parts) {
    return nginx(
        main      => block(),
        http      => "upstream api { $upstream }",
        log_level => 'error',
        workers   => 1,
        %parts,
    );
}

sub has_line ($file, $regex, $name) {
    return eventually(sub { -e $file ? read_file($file) : '' }, $regex, $name);
}

sub last_lines ($nginx) {
    return [ map {s/^.*?\d+#\d+: |, registry: .*//gsr}
            $nginx->log_lines($LAST) ];
}

sub log_dir () {
    my $dir = temp_dir('log');

    chmod 0755, $dir;

    return $dir;
}

scenario 'a log of its own' => sub {
    my $dir = log_dir();
    my ($log, $terse) = map {"$dir/$_.log"} qw(registry terse);

    my $nginx = proxy('registry_watch main /own;',
        main => "registry_log $terse warn;"
            . block($etcd->url, 'announce /fleet address=:80;')
            . "registry_log $log;")->listed;

    $etcd->put('/own/a', $at[0]);
    $etcd->put('/own/bad', '127.0.0.1:0');

    has_line($log, qr/\[notice\] .* member \Q$at[0]\E joined/, 'a join');
    has_line($log, qr/registry "main" is connected/, 'a state');
    has_line($log, qr{registered "/fleet/}, 'an announcement');
    has_line($_, qr/\[warn\] .* excluded: /, 'an exclusion') for $log, $terse;

    unlike read_file($terse), qr/\[notice\]/, 'each has its level';
    unlike read_file($log), qr/start worker|signal/, 'no line of nginx itself';
    unlike $nginx->error_log, qr/joined|excluded/, 'the error log has its own';

    rename $log, "$log.1" or die "rename: $!\n";
    kill USR1 => $nginx->master;

    my $n = 0;

    eventually sub {
        $etcd->put('/own/b', $at[ 1 + $n++ % 2 ]);
        return -e $log && read_file($log);
    }, qr/joined/, 'the watcher reopens it';

    $etcd->del_prefix('/own/');

    has_line($log, $LAST, 'the last member');
    $nginx->logs($LAST, 'also in the error log');
};

scenario "a worker's lines" => sub {
    my $log = log_dir() . '/registry.log';
    my $servers = backends(4);
    my @own = $servers->addresses;

    $etcd->put_many(map { ("/worker/$_" => $own[$_]) } keys @own);

    my $nginx = proxy('registry_watch main /worker; registry_outliers;',
        main   => block() . "registry_log $log;",
        server => 'location / { proxy_pass http://api; }');

    $nginx->answers_are('/', \@own, 'all serve');
    $servers->fail($own[0]);

    eventually sub { $nginx->spread; read_file($log) },
        qr/\[warn\] .* upstream "api": .*\Q$own[0]\E.* ejected/, 'an ejection';
};

scenario 'the error log keeps its lines' => sub {
    my $log = log_dir() . '/registry.log';

    $etcd->put('/keeps/a', $at[0]);

    my $nginx = proxy('registry_watch main /keeps;',
        main => block() . "registry_log $log error;", log_level => 'notice');

    $nginx->logs(qr/joined/, 'beyond the level of registry_log');
    is read_file($log), '', 'which has none of them';

    $nginx->reload(main => block()
            . "registry_log $log; error_log $log warn;");
    $etcd->put('/keeps/b', $at[1]);
    $etcd->put('/keeps/bad', '127.0.0.1:0');
    $etcd->del('/keeps/b');

    has_line($log, qr/ left/, 'a reload changes it');
    is scalar(() = read_file($log) =~ /excluded: /g), 1,
        'a file that both name gets a line once';
};

scenario 'syslog and stderr' => sub {
    my $socket = IO::Socket::INET->new(LocalAddr => '127.0.0.1',
        Proto => 'udp', Blocking => 0) or die "socket: $!\n";
    my $port = $socket->sockport;

    $etcd->put('/syslog/a', $at[0]);

    my $nginx = proxy('registry_watch main /syslog;',
        main => block() . 'registry_log stderr;'
            . "registry_log syslog:server=127.0.0.1:$port,tag=members;");

    eventually sub { $socket->recv(my $line, 4096); $line // '' },
        qr/^<189>.* members: .* joined/, 'syslog';

    # The harness reads stderr only until nginx has started.
    has_line('/proc/' . $nginx->master . '/fd/2', qr/joined/, 'stderr');
};

scenario 'mistakes' => sub {
    my %says = (
        'registry_log;'              => qr/invalid number of arguments/,
        'registry_log off;'          => qr/needs a file/,
        'registry_log stderr loud;'  => qr/invalid log level "loud"/,
        'registry_log /no/such/log;' => qr{"/no/such/log" failed},
        'registry_log syslog:tag=a;' => qr/no syslog server/,
    );

    for my $line (sort keys %says) {
        my ($status, $output) = nginx(main => $line, start => 0)->check;

        ok $status, "$line is refused";
        like $output, $says{$line}, 'with the cause';
    }
};

scenario 'the last member of several watches' => sub {
    $etcd->put('/one/a', $at[0]);
    $etcd->put('/two/a', $at[1]);

    my $nginx = proxy('registry_watch main /one; registry_watch main /two;');
    my $line = 'upstream "api": no member is left to serve';

    $nginx->members_are('api', [ @at[ 0, 1 ] ], 'both serve');
    $nginx->reload;

    $etcd->del('/one/a');
    $nginx->members_are('api', [ $at[1] ], 'one watch is empty');

    $etcd->put('/two/a', $at[2]);
    $nginx->members_are('api', [ $at[2] ], 'the other member is replaced');
    is_deeply last_lines($nginx), [], 'none of that is an error';

    $etcd->put('/two/a',
        encode_json({ address => $at[2], state => 'draining' }));
    eventually sub { last_lines($nginx) }, [$line], 'the last one drains';

    $etcd->del('/two/a');
    $etcd->put('/one/a', $at[0]);
    $nginx->members_are('api', [ $at[0] ], 'another comes');

    $etcd->del('/one/a');
    eventually sub { last_lines($nginx) }, [ $line, $line ], 'and leaves';
};

scenario 'a reload that excludes every member' => sub {
    my $watch = 'registry_watch main /edit';
    my $line = 'upstream "api": no member is left to serve';

    $etcd->put('/edit/a', $at[0]);

    for my $edit ("$watch allow=192.0.2.0/24;", "$watch match=env=test;",
        "$watch; server $at[0] down;")
    {
        my $nginx = proxy("$watch;");

        $nginx->members_are('api', [ $at[0] ], 'it serves');
        $nginx->reload(http => "upstream api { $edit }");

        eventually sub { last_lines($nginx) }, [$line], $edit;
    }
};

scenario 'a reload with an empty watch in another registry' => sub {
    $etcd->put('/full/a', $at[0]);

    my $nginx = proxy('registry_watch empty /none; registry_watch main /full;',
        main => block() =~ s/main/empty/r . block());

    $nginx->members_are('api', [ $at[0] ], 'it serves');
    $nginx->reload;
    $etcd->put('/full/b', $at[1]);
    $nginx->members_are('api', [ @at[ 0, 1 ] ], 'the new watcher runs');

    is_deeply last_lines($nginx), [], 'and has found no fault';
};

scenario 'static servers, in stream' => sub {
    $etcd->put('/static/a', $at[0]);

    my $nginx = nginx(main => block(), log_level => 'error', stream => "
        upstream with { registry_watch main /static; server $at[1]; }
        upstream down { registry_watch main /static; server $at[1] down; }");

    $nginx->members_are('stream:down', [ $at[0] ], 'it serves');
    $etcd->del('/static/a');

    eventually sub { [ sort { $a cmp $b } last_lines($nginx)->@* ] }, [
        'stream upstream "down": no member is left to serve',
        'stream upstream "with": no member is left to serve, '
            . 'only static servers',
    ], 'the line says whether any remain';
};

scenario 'services' => sub {
    $etcd->put_many('/all/a"b/1' => $at[0], '/all/a"b/2' => $at[1],
        '/all/c/1' => $at[2]);

    my $nginx = proxy('registry_watch main /all select=$arg_s;');
    my @lines = map {"upstream \"api\": $_ left to serve"}
        'service "a\x22b" has no member', 'service "c" has no member',
        'no member is';

    $nginx->members_are('api', \@at, 'all serve');

    $etcd->del("/all/a\"b/$_") for 1, 2;
    eventually sub { last_lines($nginx) }, [ $lines[0] ], 'one has nobody';

    $etcd->del('/all/c/1');
    eventually sub { last_lines($nginx) }, \@lines, 'none has';
};

scenario 'rules' => sub {
    $etcd->put_many('/m/a/1' => $at[0], '/m/b/1' => $at[1], '/n/1' => $at[2]);

    my $rules = write_file(temp_dir() . '/rules', "$at[2] down");
    my $nginx = proxy(
        'registry_watch main /m; registry_watch other /n;'
            . "registry_rules local $rules; } upstream all {"
            . "registry_watch main /m select=\$arg_s;"
            . "registry_rules local $rules;",
        main => block() . block() =~ s/main/other/r
            . 'registry local file { poll_interval 100ms; }')->listed;

    my $write = sub (@lines) {
        write_file($rules, join "\n", @lines);
        wait_until 'the rules are in force', sub {
            "@lines" eq join ' ',
                map { $_->{text} } $nginx->upstream('api')->{rules}->@*;
        };
    };

    my $lines = sub { [ sort { $a cmp $b } last_lines($nginx)->@* ] };
    my @lines = map {"upstream $_ left to serve"} '"all": no member is',
        (map {qq{"all": service "$_" has no member}} qw(a b)),
        '"api": no member is';

    $write->("$at[0] drain", "$at[1] share=0% backup", "$at[2] down");
    eventually $lines, [ $lines[1] ], 'a rule empties a service';

    $write->("$at[0] down", "$at[1] weight=0");
    eventually $lines, [ @lines[ 0 .. 2 ] ],
        'and an upstream, but not one that gets another member back';

    $write->(map {"$_ down"} @at);
    eventually $lines, \@lines, 'until that is out too';

    $nginx->reload;
    $etcd->put('/m/c/1', '127.0.0.1:1 state=down');
    $nginx->members_are('all', [ @at[ 0, 1 ], '127.0.0.1:1' ], 'a reload');
    is_deeply $lines->(), \@lines, 'is no news';
};

scenario 'disconnected=drop' => sub {
    my $link = link_to($etcd->url);

    $etcd->put('/drop/a', $at[0]);

    my $nginx = nginx(
        main => block($link->url, 'session_timeout 2s;'),
        http => 'upstream keep { registry_watch main /drop; }'
            . 'upstream api { registry_watch main /drop disconnected=drop; }');

    $nginx->members_are('api', [ $at[0] ], 'it serves');
    $link->cut;

    eventually sub { last_lines($nginx) },
        ['upstream "api": no member is left to serve'], 'until it is dropped';
};

scenario 'keys' => sub {
    my $nginx = proxy(q{registry_watch main '/k"';}, log_level => 'notice',
        main => block($etcd->url, q{announce '/n"\\\\' address=:80;}))->listed;

    $etcd->put(qq{/k"/a", b\\x0A\n}, $at[0]);

    my $line = 'key: "/k\x22/a\x22, b\x5Cx0A\x0A", registry: "main", '
        . 'path: "/k\x22"';

    $nginx->logs(qr/joined, \Q$line\E$/m, 'quotes and backslashes are escaped');
    $nginx->logs(qr{registered "/n\\x22\\x5C/}, "also in nginx's own");
};

done_testing();
