# The snapshots of t/snapshots/v1/, which each type's first release wrote, open
# on every type, and a configuration gives the same file name in every release.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Optional qw(needs_type);

use IO::Socket::INET;

# A name covers the text of "server", so the address cannot be a free one.
my $AT = '127.83.0.1:9379';

my $QUERY = q{query "SELECT * FROM instances";};
my $MYSQL = "server mysql://$AT/registry; user nginx;";
my $POSTGRES = "server postgresql://$AT/registry; user nginx;";

# The name of the case, the id, the block's text and the watch.
my @SAMPLES = (
    [ 'etcd', 'c51327f9d896f0d7', "server http://$AT;", '/api' ],
    [ 'zookeeper', 'f8caaaa015e40659', "server $AT;", '/api' ],
    [ 'kubernetes', 'c6869642fff14ec8', "server http://$AT;", 'shop/web' ],
    [ 'nacos', '5fc252e0bbf65911', "server http://$AT;", 'web' ],
    [ 'nacos, namespace', '163d431a7c6b5234',
        "server http://$AT; namespace shop;", 'web' ],
    [ 'oxia', '3f6d2768462589c1', "server $AT;", '/api' ],
    [ 'oxia, default namespace', '3f6d2768462589c1',
        "server $AT; namespace default;", '/api' ],
    [ 'oxia, namespace', 'db0d3adba4283c40',
        "server $AT; namespace shop;", '/api' ],
    [ 'consul', '680f2cd8f1e81be4', "server http://$AT;", '/api' ],
    [ 'consul, datacenter', 'b8d52caf733de843',
        "server http://$AT; datacenter east;", '/api' ],
    [ 'postgres, schema', '4f054c9bf6bc1441',
        "$POSTGRES schema dolphinscheduler;", '/api' ],
    [ 'postgres, query', '0320297b257e918c', "$POSTGRES $QUERY", '/api' ],
    [ 'mysql, schema', 'eec82239f835d0c0',
        "$MYSQL schema dolphinscheduler;", '/api' ],
    [ 'mysql, query', '80675c8635f9457e', "$MYSQL $QUERY", '/api' ],
    [ 'etcd, every parameter of a record', '0ee5f2f247419031',
        "server http://$AT; server http://$AT/second;",
        '/json format=json address_field=at weight_field=share port=8080' ],
);

# While these are bound and do not listen, they refuse connections.  The second
# is where Nacos has gRPC.
my @refusing = map {
    IO::Socket::INET->new(LocalAddr => $_, Proto => 'tcp', ReuseAddr => 1)
        // die "cannot bind to $_: $!\n"
} $AT, $AT =~ s/(\d+)$/$1 + 1000/er;

sub opens ($type, $id, $directives, $watch) {
    my $name = "main-$id.snapshot";

    my $nginx = nginx(
        start   => 0,
        workers => 1,
        main    => "registry main $type { $directives }",
        http    => "upstream api { registry_watch main $watch; }",
    );

    mkdir $nginx->dir . '/registry';
    write_file($nginx->dir . "/registry/$name",
        read_file("t/snapshots/v1/$name"));

    $nginx->start->members_are(api => [qw(127.0.0.2:8080 127.0.0.3:8080)],
        "the members of $name");
    ok $nginx->upstream('api')->{watches}[0]{from_snapshot},
        'are from the snapshot';

    return;
}

for my $sample (@SAMPLES) {
    my ($name, @case) = @$sample;
    my ($type) = $name =~ /(\w+)/;

    scenario $name => sub {
        needs_type($type) if $type =~ /zookeeper|postgres|mysql/;
        opens($type, @case);
    };
}

done_testing();
