# The watches of a registry share its zone fairly when it is full.

use v5.36;

use lib 't/lib';
use Test::Registry;

my @five = backends(5)->addresses;

sub lines ($net, $count) {
    return map { sprintf "127.$net.%d.%d:9\n", $_ / 250, 1 + $_ % 250 }
        1 .. $count;
}

# Each name is an upstream, and its file in the directory.
sub sharing ($dir, @names) {
    return nginx(
        main => 'registry main file { poll_interval 50ms; zone_size 1m; }',
        http => join('',
            map {"upstream $_ { registry_watch main $dir/$_; }\n"} @names),
        server    => 'location / { proxy_pass http://api; }',
        workers   => 1,
        log_level => 'warn',
    );
}

sub count ($nginx, $name) {
    return scalar $nginx->members($name)->@*;
}

sub fills ($nginx, $name) {
    return wait_until "$name fills the zone", sub {
        $nginx->upstream($name)->{watches}[0]{unwritten};
    };
}

scenario 'a small upstream beside one that fills the zone' => sub {
    my $dir = temp_dir();

    write_file("$dir/big", lines(1, 12_000));
    write_file("$dir/api", map {"$_\n"} @five[ 0 .. 2 ]);

    my $nginx = sharing($dir, 'big', 'api');

    fills($nginx, 'big');
    write_file("$dir/api", map {"$_\n"} @five);
    $nginx->members_are('api', \@five, 'its newcomers find room');

    fills($nginx->restart, 'big');
    $nginx->answers_are('/', \@five, 'it serves after a restart');

    fills($nginx->reload, 'big');
    $nginx->answers_are('/', \@five, 'and after a reload');

    cmp_ok count($nginx, 'big'), '>', 5000, 'the large one has the rest';
};

scenario 'two large upstreams get about the same' => sub {
    my $dir = temp_dir();

    write_file("$dir/first", lines(1, 12_000));
    write_file("$dir/second", lines(2, 1));
    write_file("$dir/api", map {"$_\n"} @five);

    my $nginx = sharing($dir, qw(first second api))->listed;
    my $traffic = $nginx->traffic;

    fills($nginx, 'first');

    my $alone = count($nginx, 'first');
    my $fair = sub {
        scalar grep { count($nginx, $_) > 0.35 * $alone } qw(first second);
    };

    write_file("$dir/second", lines(2, 12_000));
    eventually $fair, 2, 'the later one takes room from the earlier';

    wait_until 'both are written', sub {
        2 == grep { $_->{members}->@* + $_->{watches}[0]{unwritten} == 12_000 }
            map { $nginx->upstream($_) } qw(first second);
    };

    my $members = sub { $nginx->members('second') };

    stays $members, $members->(), 'and they do not pass it to and fro';

    $traffic->none_failed('their small neighbour fails no request');

    $nginx->restart;
    eventually $fair, 2, 'so it is after a restart';
    $nginx->members_are('api', \@five, 'with the small one whole');

    write_file("$dir/second", lines(2, 1));
    eventually sub { count($nginx, 'first') > 0.8 * $alone }, 1,
        'room that is given up goes back';
};

done_testing();
