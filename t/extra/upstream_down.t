# "server NAME down;" when the name moves.  nginx asks the system for it, so
# the test has an /etc/hosts of its own.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;

scenario 'a member stays out wherever its name points' => sub {
    my ($etcd, $backends) = (etcd(), backends(3));
    my ($port, @hosts) = ($backends->port, $backends->hosts);
    my $file = temp_dir('hosts') . '/hosts';

    # In place, as a mount does not follow a rename.
    my $point_to = sub ($host) {
        open my $out, '>', $file or die "$file: $!\n";
        print {$out} "127.0.0.1 localhost\n$host app.test app.test.\n";
        close $out or die "$file: $!\n";
    };

    $point_to->($hosts[0]);

    my ($status, $output) = run_command(qw(mount -n --bind), $file,
        '/etc/hosts');

    die "mount: $output\n" if $status;

    $etcd->put('/api/other', $backends->address(2));

    my $nginx = nginx(
        main => 'registry main etcd { server ' . $etcd->url . '; }',
        http => 'upstream api { registry_watch main /api;'
            . "server App.Test.:$port down; }",
        server => 'location / { proxy_pass http://api; }',
    );

    $point_to->($hosts[1]);
    $etcd->put('/api/app', "app.test:$port");

    $nginx->excluded_are('api', { '/api/app' => 'static_down' }, 'excluded');
    is_deeply $nginx->upstream('api')->{excluded}[0]{static_down},
        [ $backends->address(1) ], 'at an address that nginx never saw';
    is_deeply $nginx->answering('/', 10), [ $backends->address(2) ],
        'the other one serves';
};

done_testing();
