# conf/etcd-register, run by the command line of its systemd unit.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_proxy);

my $SCRIPT = 'conf/etcd-register';

# To systemd, ${NAME} is one argument, whatever it holds.
sub start_unit (%settings) {
    my $unit = read_file("$SCRIPT\@.service");
    my %environment = (($unit =~ /^Environment=(\w+)=(.*)/mg), %settings);
    my ($line) = $unit =~ m{^ExecStart=/usr/local/bin/(.*)}m;

    local @ENV{ keys %environment } = values %environment;

    return spawn(map {s/^\$\{(\w+)\}$/$environment{$1}/r} split ' ',
        "conf/$line");
}

scenario 'a member stays registered through whatever befalls etcd' => sub {
    my $etcd = etcd(start => 0);
    my $address = backends(1)->address;
    my $value = qq({"address": "$address", "note": "-a \$b *"});
    my $listing = sub { $etcd->list('/api/') };

    my $script = start_unit(KEY => '/api/a b', VALUE => $value, TTL => 4,
        ETCDCTL_ENDPOINTS => $etcd->url);

    my $wait_for = sub ($line) {
        my $mark = length $script->output;

        $script->wait_ready("it says $line",
            sub { substr($script->output, $mark) =~ $line });
    };

    $wait_for->(qr/cannot register/);
    $etcd->start;
    eventually $listing, { '/api/a b' => $value }, 'it waits for etcd';

    my $nginx = etcd_proxy($etcd->url)->listed;
    my $traffic = $nginx->traffic('/', pause => 0.02);

    $etcd->crash;
    $wait_for->(qr/cannot register/);
    $etcd->start;
    stays $listing, { '/api/a b' => $value }, 'it outlives its old lease', 6;

    $etcd->wipe;
    eventually $listing, { '/api/a b' => $value }, 'and a wiped etcd';
    $traffic->none_failed;

    kill TERM => $script->pid;
    is $script->finish, 0, 'SIGTERM ends it';
    is_deeply $listing->(), {}, 'and it has taken the key away';
};

scenario 'mistakes' => sub {
    for my $case ([ qr/usage/, '/api/a' ], [ qr/usage/, '', 'a:1' ],
        map { [ qr/TTL must be .* not "$_"/, '/api/a', 'a:1', $_ ] } qw(2 9s))
    {
        my ($message, @arguments) = @$case;
        my ($status, $output) = run_command($SCRIPT, @arguments);

        is $status >> 8, 2, "@arguments: systemd will not try again";
        like $output, $message, 'the cause is named';
    }
};

done_testing;
