# The type "mysql": a server cannot talk it into sending its password as it is.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Optional qw(needs_type);

use IO::Socket::INET;

needs_type('mysql');

my $secret = write_file(temp_dir() . '/secret', "hunter2\n");

sub send_packet ($socket, $number, $payload) {
    return syswrite $socket,
        pack('V', length($payload) | $number << 24) . $payload;
}

sub read_packet ($socket) {
    read($socket, my $head, 4) or return '';
    read $socket, my $payload, unpack('V', $head) & 0xffffff;

    return $payload;
}

# Greets as protocol 4.1 with plugins, switches to $plugin, and saves the reply.
sub server_that_asks ($plugin, $file) {
    my $port = free_port();

    my $greeting = pack 'C Z* V a8 x v C v v C x10 Z* Z*', 10, '8.0.0', 1,
        'a' x 8, 0x8209, 45, 2, 0x0008, 21, 'b' x 12, 'mysql_native_password';

    spawn(sub {
        my $listener = IO::Socket::INET->new(
            LocalAddr => "127.0.0.1:$port", Listen => 5, ReuseAddr => 1,
        ) or die "cannot listen: $!\n";

        my $socket = $listener->accept;

        send_packet($socket, 0, $greeting);
        read_packet($socket);
        send_packet($socket, 2, "\xfe$plugin\0\5" . 'c' x 19 . "\0");
        write_file($file, read_packet($socket));
    });

    return $port;
}

sub reply_to ($plugin) {
    my $file = temp_dir() . "/$plugin";
    my $port = server_that_asks($plugin, $file);

    my $nginx = nginx(
        main => "registry main mysql { server mysql://127.0.0.1:$port/db;"
            . "user a; password_file $secret; query 'SELECT 1'; }",
        http => 'upstream api { registry_watch main /api; }',
    );

    wait_until('the server has its answer', sub { -e $file });

    return (read_file($file), $nginx);
}

scenario 'a plugin that hashes is answered' => sub {
    my ($reply) = reply_to('mysql_native_password');

    is length $reply, 20, 'with a hash';
};

for my $plugin (qw(mysql_clear_password dialog)) {
    scenario "$plugin is refused" => sub {
        my ($reply, $nginx) = reply_to($plugin);

        is $reply, '', 'nothing is sent';
        $nginx->logs(qr/plugin.*(?:restricted|not allowed)/, 'as is logged');
    };
}

done_testing();
