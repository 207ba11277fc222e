# Lookups and checks that hang in one upstream delay none in another.

use v5.36;

use List::Util qw(first uniq);

use lib 't/lib';
use Test::Registry;
use Test::Registry::Ports qw(listen_on);

sub list_of (@addresses) {
    return write_file(temp_dir() . '/list', join '', map {"$_\n"} @addresses);
}

# That many upstreams, each with the members that the code makes.

sub troubled ($upstreams, $members, $make, $more = '') {
    my $text = '';

    for my $n (1 .. $upstreams) {
        my $file = list_of(map { $make->($n, $_) } 1 .. $members);

        $text .= "upstream bad$n { registry_watch main $file; $more }\n";
    }

    return $text;
}

for my $case ([ 1, 1000 ], [ 40, 25 ]) {
    my ($upstreams, $members) = @$case;

    scenario "names hang in $upstreams upstreams" => sub {
        my $backends = backends(2);
        my @hosts    = $backends->hosts;
        my $dns      = dns()->hang('hung.test');
        my $resolver = 'resolver ' . $dns->address . '; poll_interval 100ms;';
        my %file     = map { $_ => list_of() } qw(main other);

        my $nginx = nginx(
            main => "registry main file { $resolver }"
                . " registry other file { $resolver }",
            http => troubled($upstreams, $members,
                    sub ($n, $i) {"m$n-$i.hung.test:80"})
                . "upstream main { registry_watch main $file{main}; }"
                . "upstream other { registry_watch other $file{other}; }",
            server => 'location /main { proxy_pass http://main; }'
                . ' location /other { proxy_pass http://other; }',
        );

        wait_until 'the lookups hang', sub { $dns->asked };

        for my $name (sort keys %file) {
            $dns->put("$name.test", [ $hosts[0] ]);
            write_file($file{$name}, "$name.test:" . $backends->port . "\n");

            $nginx->answers_are("/$name", [ $backends->address(0) ],
                "a new name of the registry $name serves");
        }

        my @asked = uniq $dns->asked;

        cmp_ok first(sub { $asked[$_] eq 'main.test' }, keys @asked) // 1000,
            '<', 1000, 'before the others have all had their turn';

        $dns->put('main.test', [ $hosts[1] ]);
        $nginx->answers_are('/main', [ $backends->address(1) ],
            'and it is followed');
    };

    scenario "checks hang in $upstreams upstreams" => sub {
        my $backends = backends(2);
        my @at       = $backends->addresses;
        my $file     = list_of($at[0]);
        my $port     = free_port();
        my $deaf     = listen_on($port);

        my $nginx = nginx(
            main => 'registry main file { poll_interval 100ms; }',
            http => troubled($upstreams, $members,
                    sub ($n, $i) {"127.0.0.1:$i"},
                    "registry_check type=http port=$port timeout=10m;")
                . "upstream api { registry_watch main $file;"
                . ' registry_check type=http interval=100ms timeout=10s; }',
        );

        my $hung = $deaf->accept;

        write_file($file, "$at[0]\n$at[1]\n");
        $nginx->members_are('api', \@at, 'a newcomer next door passes');

        $backends->fail($at[0]);
        $nginx->members_are('api', [ $at[1] ], 'a member that fails leaves');

        $backends->recover($at[0]);
        $nginx->members_are('api', \@at, 'and comes back');
    };
}

scenario 'names that are known to fail delay none of their upstream' => sub {
    my $backends = backends(1);
    my $dns      = dns()->put('api.test', [ $backends->hosts ]);
    my @names    = map {"m$_.hung.test:80"} 1 .. 600;
    my $file     = list_of(@names);

    my $nginx = nginx(
        main => 'registry main file { poll_interval 100ms; resolver '
            . $dns->address . '; }',
        http => "upstream api { registry_watch main $file; }",
    );

    $nginx->listed;

    my $before = () = $dns->hang('hung.test')->asked;

    my $since = sub {
        my @asked = $dns->asked;
        return uniq @asked[ $before .. $#asked ];
    };

    # By the time the first ones have timed out, all the rest are in line.
    wait_until 'their next lookups hang', sub { $since->() > 64 };

    write_file($file, join '', map {"$_\n"} @names, 'api.test:80');
    $nginx->members_are('api', ['api.test:80'], 'a new name is resolved');

    my @asked = $since->();

    cmp_ok first(sub { $asked[$_] eq 'api.test' }, keys @asked) // 600,
        '<', 500, 'before they have all had their turn';
};

done_testing();
