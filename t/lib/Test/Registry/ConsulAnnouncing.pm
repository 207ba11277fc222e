package Test::Registry::ConsulAnnouncing;

# What "announce" does on a Consul agent, be it scripted or real.

use v5.36;

use Exporter qw(import);
use Test::More;

use Test::Registry::Backends qw(backends);
use Test::Registry::Example qw(relocate);
use Test::Registry::Files qw(read_file temp_dir write_file);
use Test::Registry::Link qw(link_to);
use Test::Registry::Nginx qw(nginx);
use Test::Registry::Scope qw(scenario);
use Test::Registry::Wait qw(eventually stays wait_until);

our @EXPORT_OK = qw(announcing forgetting instances main_block);

my $HERE = '127.0.0.2:8080';

# Options: token (a file; by default the agent's own), timeout and via.
sub main_block ($agent, $lines, %options) {
    my ($url, $timeout) = ($options{via} // $agent->url,
        $options{timeout} // '300s');
    my (undef, $secret) = $agent->headers;
    my $token = $options{token}
        // ($secret && write_file(temp_dir() . '/token', $secret));

    return (workers => 1, main => "registry main consul { server $url; "
            . ($token ? "token_file $token;" : '')
            . "session_timeout $timeout; $lines }");
}

# The agent's instances of a service, by port, each with its check's Status.
sub instances ($agent, $name) {
    my ($services, $checks) =
        map { $agent->call(GET => "/v1/agent/$_") } qw(services checks);

    return [
        map { +{ %$_, Status => $checks->{"service:$_->{ID}"}{Status} } }
        sort { $a->{Port} <=> $b->{Port} }
        grep { $_->{Service} eq $name } values %$services
    ];
}

sub _field ($agent, $name, $field) {
    return sub { [ map { $_->{$field} } instances($agent, $name)->@* ] };
}

sub _await ($agent, $name, $count = 1) {
    return wait_until("$name has $count instances", sub {
        my $found = instances($agent, $name);
        return @$found == $count && $found;
    });
}

sub announcing ($agent) {
    scenario 'a registration, and a stop' => sub { _registration($agent) };
    scenario 'the TTL'                    => sub { _ttl($agent) };
    scenario 'reloads and an upgrade'     => sub { _reloads($agent) };
    scenario 'conf/registrar.conf'        => sub { _example($agent) };

    return forgetting($agent);
}

sub _registration ($agent) {
    my $nginx = nginx(main_block($agent, <<~"END"));
        announce shop address=$HERE weight=3 meta=zone=eu 'meta=q="a"'
            tag=blue tag=env=prod;
        announce shop address=:8081;
        announce shop address=[::1]:8082;
        END

    my $found = _await($agent, 'shop', 3);
    my ($first) = @$found;

    is_deeply [ map {"@$_{qw(Address Port Status)}"} @$found ],
        [ '127.0.0.2 8080 passing', '127.0.0.1 8081 passing',
            '::1 8082 passing' ], 'each line is an instance that passes';
    is_deeply [ $first->@{qw(Weights Meta Tags)} ], [
        { Passing => 3, Warning => 1 }, { zone => 'eu', q => '"a"' },
        [ 'blue', 'env=prod' ],
    ], 'with its weight, metadata and tags';

    eventually sub { $nginx->registry->{announcements}[0]{key} },
        "shop/$first->{ID}", 'status names it';

    $nginx->stop;

    eventually _field($agent, shop => 'ID'), [], 'a stop deregisters all';

    return;
}

sub _ttl ($agent) {
    my $link = link_to($agent->url);
    my $nginx = nginx(main_block($agent, "announce ttl address=$HERE;",
            timeout => '2s', via => $link->url));
    my $status = _field($agent, ttl => 'Status');
    my $id = _await($agent, 'ttl')->[0]{ID};

    stays $status, ['passing'], 'the check is passed in time', 2.5;

    $link->cut;
    eventually $status, ['critical'], 'but not without contact';
    like $nginx->registry->{session}{last_error}, qr/\w/, 'status says why';

    $link->restore;
    eventually $status, ['passing'], 'and again afterwards';
    is_deeply _field($agent, ttl => 'ID')->(), [$id], 'as the same instance';

    $nginx->crash;
    eventually $status, ['critical'], 'a crash lets it run out';

    return;
}

sub _reloads ($agent) {
    my $line = "announce kept address=$HERE";
    my $nginx = nginx(main_block($agent, "$line;"));
    my $id = _await($agent, 'kept')->[0]{ID};

    $nginx->logs(qr/registered/, 'it is registered');
    $nginx->reload->kill_watcher;
    $nginx->reload(main_block($agent, "$line; announce more address=:1;"));
    _await($agent, 'more');

    is_deeply _field($agent, kept => 'ID')->(), [$id], 'a reload keeps it';
    is scalar $nginx->log_lines(qr/withdrew|lost/), 0, 'throughout';

    my $mark = $nginx->log_mark;

    $nginx->reload(main_block($agent, "$line tag=new;"));

    eventually _field($agent, kept => 'Tags'), [ ['new'] ], 'an edit applies';
    eventually _field($agent, more => 'ID'), [], 'and so does a removal';
    eventually sub { $nginx->error_log($mark) },
        qr{registered "kept/.*withdrew "kept/}s, 'with no gap';

    $mark = $nginx->log_mark;
    $nginx->upgrade;

    eventually sub { $nginx->error_log($mark) },
        qr{registered "kept/.*session \w+ has ended}s, 'nor has an upgrade';
    is_deeply _field($agent, kept => 'Status')->(), ['passing'], 'one is left';

    return;
}

sub _example ($agent) {
    my $service = backends(1);
    my $nginx = nginx(conf => '', workers => 1, start => 0);
    my (undef, $secret) = $agent->headers;
    my ($address, $url, $dir) = ($service->address, $agent->url, $nginx->dir);

    my $text = relocate(read_file('conf/registrar.conf'), $nginx)
        =~ s{http://127.0.0.1:8500}{$url}r =~ s/127.0.0.1:9000/$address/gr;

    write_file($text =~ /token_file ([^;]+)/, $secret);

    $nginx->configure(conf => $text)->start;

    my $ports = _field($agent, orders => 'Port');

    eventually $ports, [ $service->port ], 'a healthy service is registered';

    $service->fail($address);
    eventually $ports, [], 'a sick one is not';
    like read_file("$dir/registry.log"), qr/failed: status 503/, 'as logged';

    $service->recover($address);
    eventually $ports, [ $service->port ], 'until it recovers';

    return;
}

sub forgetting ($agent, $name = 'an agent that forgets') {
    return scenario $name => sub {
        my $nginx = nginx(main_block($agent, "announce lost address=$HERE;",
                timeout => '3s'));
        my $id = _await($agent, 'lost')->[0]{ID};

        $nginx->logs(qr/registered/, 'it is registered');
        $agent->call(PUT => "/v1/agent/service/deregister/$id");

        $nginx->logs(qr{lost "lost/$id"}, 'the instance is missed');
        eventually _field($agent, lost => 'Status'), ['passing'], 'and is back';

        $nginx->reload(main_block($agent,
                "announce lost address=$HERE; announce calm address=:1;"));
        $nginx->logs(qr{registered "calm/}, 'another line is added');

        $agent->call(PUT => "/v1/agent/service/deregister/$_->{ID}")
            for instances($agent, 'calm')->@*;

        my $mark = $nginx->log_mark;

        $nginx->stop;
        $nginx->logs(qr/has ended/, 'what is gone does not fail a stop', $mark);
    };
}

1;
