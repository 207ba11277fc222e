# Servers by name: a lookup that hangs, and addresses that do.

use v5.36;

use IO::Select;
use IO::Socket::INET;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_proxy);
use Test::Registry::Optional qw(needs_type);

sub replace ($path, $text) {
    my ($status, $output) = run_command(qw(mount -n --bind),
        write_file(temp_dir() . '/file', $text), $path);

    missing("$path cannot be replaced here: $output") if $status;

    return;
}

replace('/etc/hosts', "127.0.0.2 pair.test\n127.0.0.3 pair.test\n");

# Any other lookup then takes 150 seconds, far longer than any wait below.
replace('/etc/nsswitch.conf',
    "passwd: files\ngroup: files\nhosts: files dns\n");
replace('/etc/resolv.conf',
    "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n");

scenario 'the next server is tried while a lookup hangs' => sub {
    my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1:53',
        Proto => 'udp') or die "cannot bind: $!\n";

    my ($etcd, $address) = (etcd(), backends(1)->address);

    $etcd->put('/api/a', $address);

    my $nginx = etcd_proxy('http://etcd.test:2379 ' . $etcd->url,
        watch => 'allow=127.0.0.0/8');

    $nginx->answers_are('/', [$address], 'it is reached');
    $nginx->logs(qr/etcd\.test:2379: no answer/, 'the first was given up');

    ok(IO::Select->new($silent)->can_read(0), 'in the middle of its lookup');
};

scenario 'names of members do not delay that of a server' => sub {
    needs_type('zookeeper');

    my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1:53',
        Proto => 'udp') or die "cannot bind: $!\n";
    my $listener = IO::Socket::INET->new(Listen => 16, Timeout => 30)
        or die "cannot listen: $!\n";

    my $port = $listener->sockport;
    my $file = write_file(temp_dir() . '/names',
        join '', map {"m$_.test:80\n"} 1 .. 2000);

    nginx(
        main => 'registry names file { } registry main zookeeper {'
            . " server pair.test:$port; session_timeout 1s; }",
        http => "upstream names { registry_watch names $file; }"
            . ' upstream api { registry_watch main /api; }',
    );

    ok(IO::Select->new($silent)->can_read(30), 'their lookups hang');
    ok $listener->accept, "attempt $_ finds the server" for 1 .. 3;
};

my %servers = (
    postgres  => 'server postgresql://pair.test:%d/db; user a; query q;',
    zookeeper => 'server pair.test:%d;',
);

for my $type (sort keys %servers) {
    scenario "$type: addresses that hang take turns" => sub {
        needs_type($type);

        my $listener = IO::Socket::INET->new(Listen => 16, Timeout => 30)
            or die "cannot listen: $!\n";
        my $server = sprintf $servers{$type}, $listener->sockport;

        nginx(
            main => "registry main $type { $server session_timeout 1s; }",
            http => 'upstream api { registry_watch main /api; }',
        );

        my @held = map { $listener->accept // die "no attempt\n" } 1 .. 8;

        like join('', map { $_->sockhost =~ /(\d)$/ } @held),
            qr/^(?:(?:23)+|(?:32)+)$/, 'none is tried twice in a row';
    };
}

done_testing();
