# Members chosen by metadata, and preferred members that are too few.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds methods record);

use Digest::MD5 qw(md5_hex);
use JSON::XS ();
use List::Util qw(uniq);

my $etcd = etcd();
my $backends = backends(6);
my @live = $backends->addresses;
my ($dead) = backends(1)->crash->addresses;

sub member ($address, %meta) {
    my $state = delete $meta{state} // 'up';

    return record($address, state => $state, meta => \%meta);
}

# Puts records; then all methods must be answered by the members given.
sub stepper ($kind, $path, $body, %options) {
    my %methods = methods($kind);
    my $front = front($kind, $etcd,
        { map { $_ => "$methods{$_} $body" } keys %methods }, %options);

    return sub ($test, $records, @numbers) {
        $etcd->put("$path/$_", $records->{$_}) for sort keys %$records;

        $front->answers_are($_, [ @numbers ? @live[@numbers] : 'nobody' ],
            "$test: $_")
            for sort keys %methods;
    };
}

sub moves ($kind) {
    my $path = "/$kind/moves";
    my $step = stepper($kind, $path,
        "registry_subset v \$wanted strict; registry_watch main $path; "
            . "server $live[5];",
        top => 'map $remote_addr $wanted { default b; }', workers => 2);

    $step->('nobody has the value', { 0 => member($live[0], v => 'a') });
    $step->('a backup has it',
        { 1 => member($live[1], v => 'b', state => 'backup') }, 1);
    $step->('two that are up have it',
        { map { $_ => member($live[$_], v => 'b') } 0, 2 }, 0, 2);
    $step->('one changes its value', { 0 => member($live[0], v => 'c') }, 2);
    $step->('the other fails', { 2 => member($dead, v => 'b') }, 1);
}

sub rest ($kind) {
    my $path = "/$kind/rest";
    my $step = stepper($kind, $path,
        "registry_watch main $path; registry_subset v b; registry_subset z e;");

    $step->('the rest', { 0 => member($live[0], z => 'e'), 1 => $live[1] },
        0, 1);
    $step->('the first line', { 2 => member($live[2], v => 'b') }, 2);
    $step->('both', { 3 => member($live[3], v => 'b', z => 'e') }, 3);
    $step->('an only member that fails yields',
        { 3 => member($dead, v => 'b', z => 'e') }, 2);
}

sub spills ($kind) {
    my $path = "/$kind/spills";
    my $step = stepper($kind, $path,
        "registry_watch main $path prefer=z=e prefer=r=eu prefer_min=2;");

    $step->('one is too few',
        { 0 => member($live[0], z => 'e'), 1 => $live[1] }, 0, 1);
    $step->('the next preference makes up for it',
        { 2 => member($live[2], r => 'eu') }, 0, 2);
    $step->('two are enough', { 3 => member($live[3], z => 'e') }, 0, 3);
    $step->('one that fails does not count',
        { 3 => member($dead, z => 'e') }, 0, 2);
}

for my $kind (kinds()) {
    scenario "$kind: a strict subset" => sub { moves($kind) };
    scenario "$kind: giving up lines" => sub { rest($kind) };
    scenario "$kind: prefer_min" => sub { spills($kind) };
}

scenario "the manual's example" => sub {
    my ($example) = read_file('docs/balancing.md')
        =~ /^## Subsets\n.*?^```nginx\n(.*?)^```/ms;
    my ($map, $body) = $example =~ /^(.*)^upstream api \{(.*)\}/ms;

    $etcd->put('/services/api/0', member($live[0], version => 'stable'));
    $etcd->put('/services/api/1', member($live[1], version => 'canary'));

    my $front = front('http', $etcd,
        { api => $body, strict => $body =~ s/\$version/$& strict/r },
        top => $map);

    my $ask = sub ($name, %headers) {
        my @replies = map {
            http_get($front->port($name), '/', headers => \%headers)
        } 1 .. 6;

        my @who = map { $_->{ $_->{status} == 200 ? 'who' : 'status' } }
            @replies;

        return [ uniq sort @who ];
    };

    for my $name (qw(api strict)) {
        eventually sub { $ask->($name) }, [ $live[0] ], "$name: no header";
        eventually sub { $ask->($name, 'X-Version' => 'canary') }, [ $live[1] ],
            "$name: the canary";
    }

    is_deeply $ask->('api', 'X-Version' => 'other'), [ sort @live[ 0, 1 ] ],
        'an unknown value';
    is_deeply $ask->('strict', 'X-Version' => 'other'), [502], 'with strict';
};

scenario 'retries, select and prefer_min in a subset' => sub {
    my $own = backends(3);
    my @own = $own->addresses;

    $etcd->put("/all/a/$_", member($own[$_], v => 'x', z => $_)) for 0, 1;
    $etcd->put('/all/a/2', member($own[2], v => 'y'));
    $etcd->put('/all/b/0', member($live[0], v => 'x'));

    my $watch = 'registry_watch main /all select=$arg_s max_fails=0';
    my $front = front('http', $etcd, {
        loose  => "$watch; registry_subset v \$arg_v;",
        strict => "$watch; registry_subset v \$arg_v strict; keepalive 4;",
        few    => "$watch prefer=z=0 prefer_min=2; registry_subset v \$arg_v;",
    }, proxy => 'proxy_next_upstream http_503;');

    $front->answers_are('strict', [ $live[0] ], 'by service', '/?s=b&v=x');
    $front->answers_are('strict', \@own, 'an empty value', '/?s=a');
    $front->answers_are('few', [ @own[ 0, 1 ] ], 'a spill', '/?s=a&v=x');

    $own->fail(@own[ 0, 1 ]);

    my $tried = sub ($name) { split /, /, $front->attempts($name)->[-1] };

    is $front->who('strict', '/?s=a&v=x'), 'status 503', 'the last reply';
    is_deeply [ sort { $a cmp $b } $tried->('strict') ],
        [ sort @own[ 0, 1 ] ], 'after all of the subset, and no other';

    is $front->who('loose', '/?s=a&v=x'), $own[2], 'the rest answers';
    is scalar(my @all = $tried->('loose')), 3, 'after all of the subset';
};

scenario 'one idle connection serves every subset of its member' => sub {
    $etcd->put('/idle/0', member($live[0], v => 'a', z => 'e'));

    my $front = front('http', $etcd, { api => <<~'END' });
        registry_watch main /idle;
        registry_subset v $arg_v strict;
        registry_subset z $arg_z strict;
        keepalive 4;
        END

    $front->wait_members('api', $live[0]);

    my @uses = map {
        $front->reply($front->start('api', "/?$_")) =~ /X-Requests: (\d+)/
    } qw(v=a z=e v=a&z=e none);

    is "@uses", '1 2 3 4', 'requests on the connection';
};

scenario 'sticky' => sub {
    plan skip_all => '"sticky" needs nginx 1.29.6' if !nginx_since('1.29.6');

    $etcd->put('/sticky/0', member($live[0], v => 'a', state => 'draining'));
    $etcd->put('/sticky/1', member($live[1], v => 'b'));

    my $front = front('http', $etcd, { api => 'registry_watch main /sticky; '
            . 'registry_subset v $arg_v strict; sticky cookie id;' });

    my $who = sub ($value) {
        http_get($front->port('api'), "/?v=$value",
            headers => { Cookie => 'id=' . md5_hex($live[0]) })->{who};
    };

    eventually sub { $who->('a') }, $live[0], 'a session stays in its subset';
    eventually sub { $who->('b') }, $live[1], 'and yields to another value';
};

scenario '10,000 members in an abridged entry' => sub {
    my @many = map { sprintf '127.1.%d.%d:9', $_ / 250, 1 + $_ % 250 }
        1 .. 9998;

    # The labels before it take up all the room.
    my $put = sub ($value) {
        $etcd->put('/many/all', JSON::XS->new->canonical->encode({
            targets => \@many,
            labels  => {
                (map { ("a$_" => 'n' x 4) } 100 .. 299),
                version => $value,
            },
        }));
    };

    $put->('the-first-value');
    $etcd->put("/many/$_", member($live[$_], version => 'few')) for 0, 1;

    my $front = front('http', $etcd, { api => 'registry_watch main /many; '
            . 'registry_subset version $arg_v strict;' },
        proxy => 'proxy_next_upstream off;');

    my $tries = sub ($value) {
        $front->who('api', "/?v=$value");
        return $front->attempts('api')->[-1] =~ s/^127\.1\..*/one of many/r;
    };

    $front->instance->logs(qr/abridged/, 'it is abridged');
    $front->answers_are('api', [ @live[ 0, 1 ] ], 'two of them', '/?v=few');
    eventually sub { $tries->('the-first-value') }, 'one of many', 'the others';

    $put->('the-later-value');
    eventually sub { $tries->('the-later-value') }, 'one of many', 'they move';
    eventually sub { $tries->('the-first-value') }, 'api', 'all of them';
};

scenario 'mistakes' => sub {
    my $nginx = nginx(start => 0);
    my $watch = 'registry_watch main /api';

    my %messages = (
        "server $live[0]; registry_subset a b;" => 'needs "registry_watch"',
        "$watch; registry_subset \$a b;"        => 'without variables',
        "$watch; registry_subset a b hard;"     => 'only "strict"',
        "$watch; registry_subset a b; registry_subset a c;" => 'duplicate',
        "$watch; " . join('', map {"registry_subset k$_ v;"} 1 .. 5) =>
            '4 of them at most',
        "$watch prefer_min=2;"                   => 'needs "prefer"',
        "$watch prefer=a=b prefer_min=2 backup;" => 'with "backup"',
        "$watch; registry_subset token b;"       => 'will not work as meant',
    );

    for my $kind (kinds()) {
        for my $body (sort keys %messages) {
            my (undef, $output) = $nginx->configure(
                main   => 'registry main etcd { server ' . $etcd->url . '; }',
                http   => '',
                stream => undef,
                $kind  => "upstream api { $body }",
            )->check;

            like $output, qr/\Q$messages{$body}/, "$kind: $messages{$body}";
        }
    }
};

done_testing();
