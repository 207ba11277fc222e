# Rules through outages, restarts and reloads; bad ones; status and the log.

use v5.36;

use lib 't/lib';
use Test::Registry;

use Encode qw(encode);

my @at = backends(3)->addresses;

# The members are in a file, and the rules wherever $registry says.
sub parts ($registry, $rules) {
    state $file = write_file(temp_dir() . '/members', join "\n", @at);

    return (
        main => "registry local file { } registry main $registry",
        http => "upstream api { registry_watch local $file;"
            . "registry_rules main $rules; }",
        server => 'location / { proxy_pass http://api; }'
            . 'location /metrics { registry_status prometheus; }',
    );
}

sub on_etcd ($server, $rules = '/rules') {
    return parts('etcd { server ' . $server->url . '; session_timeout 2s; }',
        $rules);
}

sub on_file ($path) {
    return parts('file { poll_interval 100ms; }', $path);
}

sub watch_is ($nginx, $field, $expected, $test) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually sub {
        my $value = $nginx->upstream('api')->{rules_watch}{$field};

        return ref $value ? 0 + $value : $value;
    }, $expected, $test;
}

sub ruled ($nginx, $test) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return is_deeply [ sort keys $nginx->spread('/', 30)->%* ],
        [ sort @at[ 1, 2 ] ], $test;
}

sub errors ($nginx) {
    return [ map {"$_->{key}:$_->{line} $_->{error}"}
            grep { $_->{error} } $nginx->upstream('api')->{rules}->@* ];
}

scenario 'starts, reloads and outages' => sub {
    my $etcd = etcd();

    $etcd->put('/rules/repair', "$at[0] down");

    my $nginx = nginx(on_etcd($etcd));

    ruled($nginx, 'from the first request');

    $etcd->stop;
    watch_is($nginx, state => 'disconnected', 'the registry is lost');
    ruled($nginx, 'through the outage');
    ruled($nginx->reload, 'a reload');

    $nginx->kill_watcher;
    ruled($nginx, "the watcher's death");
    ruled($nginx->restart, 'and a cold start');
    watch_is($nginx, from_snapshot => 1, 'from the snapshot');

    $nginx->reload(on_etcd($etcd, '/other'));
    ruled($nginx, 'an edited path keeps them until it is listed');

    $etcd->start;
    $nginx->answers_are('/', \@at, 'and no longer');
    is_deeply [ $nginx->log_lines(qr/first listing is empty/) ], [],
        'to have no rules is no news';
};

scenario 'no request slips through a reload or an edit' => sub {
    my $etcd = etcd();
    my %parts = on_etcd($etcd);

    $etcd->put('/rules/repair', "$at[0] down");
    $parts{http} =~ s/registry_rules/registry_check; $&/;

    my $nginx = nginx(%parts)->listed;
    my $traffic = $nginx->traffic('/')->wait_for(50);

    for my $share (10, 90, 0, 100) {
        $etcd->put('/rules/repair', "$at[1] share=$share%\n$at[0] down");
        $traffic->wait_for(50);
    }

    $nginx->reload;
    $etcd->stop;
    $nginx->reload(main => $parts{main} =~ s/server \S+/$& $&/r
            =~ s/:\d+;/:${\ free_port()}; zone_size 2m;/r);

    $traffic->wait_for(50)->none_failed('none fails');
    is $traffic->result->{who}{ $at[0] }, undef, 'none reaches the member';
};

scenario 'a cold start waits for rules that come late' => sub {
    my $etcd = etcd();
    my $link = link_to($etcd->url);

    $etcd->put('/rules/repair', "$at[0] down");

    my $nginx = nginx(
        parts('etcd { server ' . $link->hang->url . '; session_timeout 8s; }',
            '/rules'));

    eventually sub { scalar $nginx->upstream('api')->{members}->@* }, 3,
        'the members are known';
    is $nginx->who('/'), 'status 502', 'but do not serve yet';
    ok !$nginx->upstream('api')->{ready}, 'and the upstream is not ready';

    $nginx->answers_are('/', \@at, 'they serve once the attempt has failed');
};

scenario 'a wiped registry' => sub {
    my $etcd = etcd();

    $etcd->put('/rules/repair', "$at[0] down");

    my $nginx = nginx(on_etcd($etcd, '/rules hold=3s'));

    ruled($nginx, 'the rule is in force');

    $etcd->wipe;
    watch_is($nginx, holding => 1, 'its loss is doubted');
    ruled($nginx, 'so it holds');
    $nginx->logs(qr/\[warn\].*rule "\Q$at[0]\E down" is lifted after a hold/,
        'the end of the hold is a warning');
    $nginx->answers_are('/', \@at, 'and lifts it');
};

scenario 'a file as people save it' => sub {
    my $file = write_file(temp_dir() . '/rules', encode('UTF-16',
        "# repairs\r\n\r\n\t$at[0] \t DOWN;  # disk\r\nnonsense\r\n"));

    my $nginx = nginx(on_file($file));

    ruled($nginx, 'its rule is in force');

    my ($rule, $bad) = $nginx->upstream('api')->{rules}->@*;

    is_deeply $rule, {
        key   => $file,
        line  => 3,
        text  => "$at[0] DOWN",
        error => undef,
        share => undef,
        picks => [ $at[0] ],
    }, 'status has it';

    like "$bad->{line} $bad->{error}", qr/^4 it must end in an action/,
        'and the bad line';
    is_deeply [ map { $_->{state} } $nginx->upstream('api')->{members}->@* ],
        [ map { $_ eq $at[0] ? 'down' : 'up' } sort @at ], 'and the states';
    is_deeply [ map { $_->{why} // () }
            $nginx->upstream('api')->{members}->@* ], ['rule'], 'and why';
    is scalar $nginx->upstream('api')->{watches}->@*, 1,
        '"watches" has only that of the members';

    my $metrics = $nginx->get('/metrics')->{body};

    like $metrics, qr/^nginx_registry_$_\{.*upstream="api"\} 1$/m, "metric $_"
        for qw(rules bad_rules);

    $nginx->logs(qr/\[notice\].*"\Q$at[0]\E DOWN" is in force, .*line: 3/,
        'the log has the rule');
    $nginx->logs(qr/\[error\].*"nonsense" is ignored: it must/, 'and a fault');

    unlink $file;
    watch_is($nginx, last_error => qr/stat\(\) failed/, 'it goes missing');
    ruled($nginx, 'which lifts nothing');

    write_file($file, "$at[0] down\n$at[1] share=12.5%\n");
    eventually sub { $nginx->upstream('api')->{rules}[1]{share} }, 12.5,
        'it is back';

    write_file($file, '');
    $nginx->logs(qr/\[notice\].*"\Q$at[0]\E down" is lifted,/,
        'emptied, it lifts its rules without a hold');
    $nginx->answers_are('/', \@at, 'and all serve');
};

scenario 'slips that would leave a rule picking nobody' => sub {
    my @slips = (
        [ q{v='b' down},                      qr/plain double quotes/ ],
        [ "v=\xe2\x80\x9cb\xe2\x80\x9d down", qr/plain double quotes/ ],
        [ 'v="b", z=e down',                  qr/plain double quotes/ ],
        [ 'v=b, z=e down',                    qr/only spaces may separate/ ],
        [ 'v=b; down',                        qr/only spaces may separate/ ],
        [ '10.0.0.0/24 down',                 qr/is not HOST:PORT/ ],
        [ '10.0.0.* down',                    qr/is not HOST:PORT/ ],
        [ '10.0.0.256 down',                  qr/is not HOST:PORT/ ],
        [ '10.0.0.7, down',                   qr/is not HOST:PORT/ ],
    );

    my $nginx = nginx(on_file(write_file(temp_dir() . '/rules', join "\n",
        (map { $_->[0] } @slips), q{v="'b'," z=it's down})))->listed;
    my $errors = errors($nginx);

    like $errors->[$_], $slips[$_][1], $slips[$_][0] for keys @slips;
    is scalar @$errors, scalar @slips, 'in double quotes, anything is a value';
};

scenario 'ceilings' => sub {
    my $dir = temp_dir();

    write_file("$dir/a", join "\n", map {"n=$_ down"} 1 .. 600);
    write_file("$dir/b", 'x' x 2000, " down\n$at[0] down");
    write_file("$dir/c", join "\n", map {"s=$_ share=1%"} 1, 1 .. 17);
    write_file("$dir/d", "#\n" x 600_000);

    my $nginx = nginx(on_file($dir));

    ruled($nginx, 'a good rule among them holds');

    my @expected = (
        qr{/a:513 the entry has over 512 rules},
        qr{/b:1 it is longer than 1024 bytes},
        qr{/c:1 a later rule gives the same selector a share},
        qr{/c:18 the path has over 16 shares},
        qr{/d:0 the entry is too large},
    );

    is scalar errors($nginx)->@*, scalar @expected, 'each is told once';
    like errors($nginx)->[$_], $expected[$_], "error $_" for keys @expected;

    write_file("$dir/e$_", "n=1 down\n" x 512) for 1 .. 8;
    eventually sub { errors($nginx)->[-1] }, qr/the path has over 4096 rules/,
        'too many rules';
    ruled($nginx, 'leave the earlier ones in force');
};

scenario 'too many entries' => sub {
    my $etcd = etcd();

    $etcd->put('/rules/repair', "$at[0] down");

    my $nginx = nginx(on_etcd($etcd));

    $etcd->put_many(map { ("/rules/z/$_" => '#') } 1 .. 4096);
    watch_is($nginx, last_error => qr/over 4096 entries/, 'are an error');
    ruled($nginx, 'which lifts nothing');

    $etcd->del_prefix('/rules/z/');
    watch_is($nginx, last_error => undef, 'and ends with them');
};

scenario '10,000 members' => sub {
    my $dir = temp_dir();
    my @idle = map { sprintf '127.9.%d.%d:1 v=idle', $_ / 250, $_ % 250 + 1 }
        1 .. 10_000;

    write_file("$dir/members", join "\n", @idle, "$at[0] v=a", "$at[1] v=b");
    write_file("$dir/rules", 'v=idle down');

    my $nginx = nginx(on_file("$dir/rules"),
        http => "upstream api { registry_watch local $dir/members;"
            . "registry_rules main $dir/rules; }");

    $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'one rule takes most out');
    is scalar $nginx->upstream('api')->{rules}[0]{picks}->@*, 10_000,
        'status names them';

    write_file("$dir/rules", "v=idle share=0%\nv=a backup");
    $nginx->answers_are('/', [ $at[1] ], 'and another moves them aside');
};

scenario 'mistakes in the configuration' => sub {
    my $watch = 'registry_watch local /m;';

    my %errors = (
        'registry_rules local /r;' => qr/needs "registry_watch"/,
        "$watch registry_rules absent /r;" => qr/unknown registry "absent"/,
        "$watch registry_rules local /r backup;" => qr/"backup"/,
        "$watch registry_rules nacos r;" => qr/"nacos" stores no free text/,
        "$watch registry_rules consul r;" => qr/needs a KV path/,
        "$watch registry_rules local /r; registry_rules local /s;" =>
            qr/is duplicate/,
    );

    for my $body (sort keys %errors) {
        my ($status, $output) = nginx(
            start => 0,
            http  => "upstream api { server 127.0.0.1:1; $body }",
            main  => 'registry local file { }' . join '',
            map {"registry $_ $_ { server http://127.0.0.1:1; }"}
                qw(nacos consul),
        )->check;

        like $status && $output, $errors{$body}, $body;
    }
};

done_testing();
