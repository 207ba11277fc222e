# Names and the dns type under a current c-ares, which caches answers unless it
# is told not to, and parses them itself.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Daemon qw(installed);

my $library = installed('c-ares/lib');

scenario 'an empty answer is not remembered' => sub {
    my $backends = backends(2);
    my @hosts    = $backends->hosts;
    my @at       = $backends->addresses;
    my $dns      = dns()->put('api.test', []);
    my $file     = write_file(temp_dir() . '/api',
        'api.test:' . $backends->port . "\n");

    my $nginx = do {
        local $ENV{LD_LIBRARY_PATH} = $library;

        nginx(
            main   => 'registry main file { resolver ' . $dns->address . '; }',
            http   => "upstream api { registry_watch main $file; }",
            server => 'location / { proxy_pass http://api; }',
        );
    };

    like read_file('/proc/' . $nginx->watcher . '/maps'),
        qr{/c-ares/lib/libcares\.so}, 'the watcher runs with that c-ares';

    $nginx->logs(qr/"api.test" could not be resolved/, 'the name is empty');

    $dns->put('api.test', [ $hosts[0] ]);
    $nginx->answers_are('/', [ $at[0] ], 'its first address serves');

    $dns->put('api.test', []);
    $nginx->logs(qr/"api.test" .* keeps its last/, 'it is empty again');

    $dns->put('api.test', [ $hosts[1] ]);
    $nginx->answers_are('/', [ $at[1] ], 'and its next address serves');
};

scenario 'the dns type' => sub {
    local $ENV{LD_LIBRARY_PATH} = $library;
    delete local $ENV{TEST_REGISTRY_ONLY};

    for my $file (qw(t/dns.t t/dns_replies.t)) {
        my $process = spawn($^X, $file);

        wait_until("$file ends", sub { !$process->running }, 300);
        is $process->finish, 0, "$file passes" or diag $process->output;
    }
};

scenario 'its header deprecates nothing that is used' => sub {
    my $nginx = ($ENV{TEST_REGISTRY_BUILD} // 'build') . '/nginx';
    my @files = grep { read_file($_) =~ /<ares\.h>/ } glob 'src/*/*.c';

    my ($status, $output) = run_command(
        qw(cc -fsyntax-only -Wall -Werror -H -I src -I), "$library/../include",
        (map {"-I$nginx/$_"} qw(objs src/core src/event src/event/modules
            src/event/quic src/os/unix)),
        @files
    );

    like $output, qr{c-ares/lib/\.\./include/ares\.h}, 'that header is read';
    is $status, 0, 'and the sources compile' or diag $output;
};

done_testing();
