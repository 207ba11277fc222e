# The manual's examples of rules, with its own commands.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Example qw(relocate);

use List::Util qw(uniq);

my $etcd = etcd();
my @at = backends(3)->addresses;
my $manual = read_file('docs/rules.md');

# Returns nginx, and the values that the section's commands write.
sub example ($name, $title) {
    my $nginx = nginx(conf => '', workers => 1, start => 0);
    my $text = relocate(read_file("conf/$name.conf"), $nginx);
    my ($section) = $manual =~ /^## $title(.*?)^## /ms;

    $text =~ s{http://127.0.0.1:2379}{$etcd->url}e;
    $etcd->del_prefix('/');

    return $nginx->configure(conf => $text),
        $section =~ /^(?:etcdctl put \S+|echo) '(.*?)'/mg;
}

scenario 'a canary' => sub {
    my ($nginx, $five, $new, $more) = example(canary => 'A canary');

    $etcd->put('/services/api/old', "$at[0] version=v1");
    $etcd->put('/rules/api/canary', $five);
    $etcd->put('/services/api/new', $new =~ s/^\S+/$at[1]/r);
    $nginx->start;

    my $clients = sub {
        return grep {
            $nginx->get('/', from => "127.100.0.$_")->{who} eq $at[1]
        } 1 .. 250;
    };

    my @first = $clients->();

    ok @first >= 5 && @first <= 22, 'about 5% of 250: ' . @first;

    $etcd->put('/rules/api/canary', $more);
    eventually sub { $nginx->get('/registry')->{body} }, qr/"share": 25,/,
        'the share is raised';

    my @then = $clients->();

    ok @then >= 45 && @then <= 80, 'about 25%: ' . @then;
    is scalar uniq(@first, @then), scalar @then, 'the first among them';
};

scenario 'maintenance' => sub {
    my ($nginx, $rule) = example(maintenance => 'Maintenance');
    my $file = write_file($nginx->dir . '/maintenance.txt', '');
    my ($host) = split /:/, $at[0];

    for my $service (qw(api web)) {
        $etcd->put("/services/$service/$_", $at[$_]) for 0, 1;
    }

    $nginx->start->answers_are('/', [ @at[ 0, 1 ] ], 'both serve');

    write_file($file, $rule =~ s/^\S+/$host/r, "\n");
    $nginx->answers_are($_, [ $at[1] ], "the host is out of $_")
        for qw(/ /web/);

    write_file($file, '');
    $nginx->answers_are('/', [ @at[ 0, 1 ] ], 'and comes back');
};

scenario 'a header' => sub {
    my ($nginx, $rule) = example(header => 'Routing by a header');

    $etcd->put("/services/api/$_", "$at[$_] version=v$_") for 1, 2;
    $etcd->put('/rules/api/preview', $rule);
    $nginx->start;

    my $ask = sub (%headers) {
        return [
            uniq map { $nginx->get('/', headers => \%headers)->{who} } 1 .. 10
        ];
    };

    is_deeply $ask->('X-Version' => 'v2'), [ $at[2] ], 'testers reach v2';
    is_deeply $ask->(), [ $at[1] ], 'others do not';
    is_deeply $ask->('X-Version' => 'v3'), [ $at[1] ], 'nor a wrong header';
};

done_testing();
