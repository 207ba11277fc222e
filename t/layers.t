# The linter's rule for includes refuses what points up.

use v5.36;

use lib 't/lib';
use Test::Registry;

use Cwd qw(abs_path);
use File::Path qw(make_path);

my $checker = abs_path('util/check-layers');

sub verdict ($folder, $header) {
    my $dir = temp_dir();

    make_path("$dir/src/$folder");
    write_file("$dir/src/$folder/a.c", "#include <$header>\n");

    my ($status, $output) = run_command(sub {
        chdir $dir or die "$dir: $!\n";
        exec $checker, "src/$folder/a.c" or die "$checker: $!\n";
    });

    return $status ? $output : 'allowed';
}

for my $case (
    [ mirror       => 'record/ngx_registry_record.h',     'allowed' ],
    [ record       => 'mirror/ngx_registry_row.h',        'may not include' ],
    [ conf         => 'watcher/ngx_registry_type.h',      'may not include' ],
    [ upstream     => 'watcher/ngx_registry_watcher.h',   'may not include' ],
    [ http         => 'status/ngx_registry_report.h',     'may not include' ],
    [ module       => 'types/etcd/ngx_registry_etcd.h',   'may not include' ],
    [ 'types/new'  => 'watcher/ngx_registry_type.h',      'allowed' ],
    [ 'types/new'  => 'types/rest/ngx_registry_rest.h',   'allowed' ],
    [ 'types/new'  => 'watcher/ngx_registry_watcher.h',   'may not include' ],
    [ 'types/new'  => 'types/etcd/ngx_registry_etcd.h',   'may not include' ],
    [ 'types/rest' => 'types/sql/ngx_registry_sql.h',     'may not include' ],
    [ mirror       => 'ngx_registry_row.h',               'names its folder' ],
    [ stray        => 'base/ngx_registry_buf.h',          'has no place' ],
) {
    my ($folder, $header, $expected) = @$case;

    like verdict($folder, $header), qr/$expected/, "$header in $folder";
}

done_testing();
