# "config" names an nginx or a library that is too old.  Each library is the
# machine's own, behind a header that changes its version.

use v5.36;

use lib 't/lib';
use Test::Registry;

use Cwd qw(getcwd);
use File::Basename qw(dirname);
use File::Path qw(make_path);

# As much of nginx's configure as "config" needs.
my $CONFIGURE = <<'END';
cd "$1" || exit
ngx_addon_dir=$2 ngx_module_link=DYNAMIC NGX_OBJS=objs CC=cc
CC_TEST_FLAGS="-I include -I /usr/include/postgresql -I /usr/include/mariadb"
. auto/init
. "$ngx_addon_dir/config"
echo "modules: $DYNAMIC_MODULES"
END

sub configure ($nginx, %headers) {
    my $dir = temp_dir();

    make_path("$dir/objs", "$dir/src/core");
    symlink '/usr/share/nginx/src/auto', "$dir/auto";
    write_file("$dir/src/core/nginx.h", "#define nginx_version  $nginx\n");

    for my $header (keys %headers) {
        my ($macro, $value) = $headers{$header}->@*;

        make_path(dirname("$dir/include/$header"));
        write_file("$dir/include/$header",
            "#include_next <$header>\n#undef $macro\n#define $macro $value\n");
    }

    return join ' ', run_command(qw(sh -c), $CONFIGURE, 'sh', $dir, getcwd());
}

# The header, its macro, the lowest value, and the name in the message.

my @required = (
    [ 'curl/curl.h', LIBCURL_VERSION_NUM => 0x074a00, 'libcurl 7.74' ],
    [ 'yajl/yajl_version.h', YAJL_VERSION => 20_100,  'yajl 2.1' ],
    [ 'ares.h',   ARES_VERSION       => 0x011100,     'c-ares 1.17' ],
    [ 'xxhash.h', XXH_VERSION_NUMBER => 800,          'xxHash 0.8' ],
    [   'protobuf-c/protobuf-c.h', PROTOBUF_C_VERSION_NUMBER => 1_003_000,
        'protobuf-c 1.3',
    ],
);

my %optional = (
    zookeeper =>
        [ 'zookeeper/zookeeper.h', ZOO_MINOR_VERSION => 4, 'libzookeeper 3.4' ],
    postgres => [ 'pg_config.h', PG_VERSION_NUM => 130_000, 'libpq 13' ],
    mysql    => [
        'mysql.h', MARIADB_PACKAGE_VERSION_ID => 30_100,
        'MariaDB Connector/C 3.1',
    ],
);

sub below_lowest ($by, @libraries) {
    return map { $_->[0] => [ $_->[1], $_->[2] - $by ] } @libraries;
}

scenario 'the lowest versions are accepted' => sub {
    my $output
        = configure(1_018_000, below_lowest(0, @required, values %optional));

    like $output, qr/\A0 .*^modules:.* ngx_registry_${_}_module/ms, $_
        for sort keys %optional;

    my $manual = read_file('docs/building.md');

    like $manual, qr/^\| \Q$_->[0]\E \| \Q$_->[1]\E \|/m, "the manual: @$_"
        for map { [ $_->[3] =~ /(.+) (\S+)/ ] } @required, values %optional;
};

scenario 'an older nginx or required library stops configure' => sub {
    like configure(1_017_010), qr/\A[1-9].*requires nginx 1\.18 or later/s,
        'nginx';

    like configure(1_018_000, below_lowest(1, $_)),
        qr/\A[1-9].*error: .* \Q$_->[3]\E or later, and .* is older/s,
        $_->[3]
        for @required;
};

scenario 'an older optional library leaves its type out' => sub {
    my $output = configure(1_018_000, below_lowest(1, values %optional));

    like $output, qr/\A0 .*^modules: +ngx_registry_module/ms, 'the core stays';

    for my $type (sort keys %optional) {
        like $output,
            qr/$type is left out: it requires \Q$optional{$type}[3]\E .* older/,
            "$type is named";
        unlike $output, qr/^modules:.*$type/m, 'and not built';
    }
};

done_testing();
