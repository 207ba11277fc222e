# With a debug log, nginx reads the data of every timer as a connection.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Announce qw(announce_to role);

plan skip_all => 'this nginx has no debug log' if !nginx_has('debug');

local $ENV{TEST_NGINX_LOG_LEVEL} = 'debug';

my $registry = announce_to('etcd');
my $backends = backends(1, with => ['tcp']);

$registry->server->put('/api/a', $backends->address);
$registry->server->put('/db/a',  $backends->address(0, 'tcp'));

sub start_all ($path, %options) {
    my $port = free_port();
    my $stream = nginx_has('stream') ? <<~"END" : undef;
        upstream db { registry_watch main /db; registry_check; }
        server { listen 127.0.0.1:$port; proxy_pass db; }
        END

    my $nginx = $registry->nginx(
        "announce $path/all address=:1; elect boss $path/boss address=:1;",
        http => 'upstream api {
            registry_watch main /api; registry_check type=http; keepalive 2; }',
        server => 'location / { proxy_pass http://api; } location = /role {
            return 200 $registry_role_boss; }',
        stream => $stream,
        %options,
    );

    $nginx->answers_are('/', [ $backends->address ], 'http routes');
    $nginx->answers_are(sub { tcp_who($port) },
        [ $backends->address(0, 'tcp') ], 'stream routes') if $stream;

    eventually sub { role($nginx) }, 'active', 'it is elected';
    $registry->await($path, 2);

    return $nginx;
}

for my $case ([ QUIT => 1 ], [ TERM => 1 ], [ QUIT => 0 ]) {
    my ($signal, $master) = @$case;
    my $with = $master ? 'with' : 'without';

    scenario "SIG$signal $with a master" => sub {
        my $path = $registry->path;
        my $nginx = start_all($path, master => $master);

        $nginx->logs(qr/\[debug\].* event timer add/, 'timers are logged');
        $nginx->stop($signal);

        is_deeply $registry->keys_at($path), [], 'its entries are withdrawn';
    };
}

done_testing();
