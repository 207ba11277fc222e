# registry_status with many members, slow clients and reloads.

use v5.36;

use lib 't/lib';
use Test::Registry;

use IO::Socket::IP;
use IO::Uncompress::Gunzip qw(gunzip);
use JSON::XS qw(decode_json);
use List::Util qw(shuffle);
use Socket qw(SOL_SOCKET SO_RCVBUF);

my $COUNT = 10_000;

my @addresses =
    sort map { sprintf '127.1.%d.%d:80', $_ / 250, $_ % 250 + 1 } 1 .. $COUNT;

my $file = write_file(temp_dir() . '/members', map {"$_\n"} shuffle @addresses);

sub large (%parts) {
    my $nginx = nginx(
        main    => 'registry main file { zone_size 4m; }',
        http    => "upstream api { registry_watch main $file; }",
        workers => 1,
        %parts,
        server => 'location = /ready { registry_status ready; }'
            . ($parts{server} // ''),
    );

    wait_until 'all are listed', sub { $nginx->members('api')->@* == $COUNT };

    return $nginx;
}

sub listed ($body) {
    my $members = decode_json($body)->{upstreams}{api}{members};

    return [ map { $_->{address} } @$members ];
}

# A second port, whose socket buffers hold only a small part of a reply.
sub narrow ($port, $directives = '') {
    return (server => "listen 127.0.0.1:$port sndbuf=8k; $directives");
}

# Asks, and reads no more than the status line.
sub stalled ($port) {
    my $socket = IO::Socket::IP->new(
        PeerAddr => "127.0.0.1:$port",
        Sockopts => [ [ SOL_SOCKET, SO_RCVBUF, 16_384 ] ],
    ) or die "cannot connect: $@\n";

    print {$socket} "GET /_status HTTP/1.0\r\n\r\n";

    my ($status) = readline($socket) =~ / (\d+) /;

    return $socket, $status;
}

scenario 'a long reply is whole and in order' => sub {
    my $nginx = large(server => <<~'END');
        location /gzip {
            registry_status;
            gzip on;
            gzip_types application/json;
        }
        location /limited { registry_status; limit_rate 2m; }
        location /ssi {
            ssi on;
            default_type text/html;
            return 200 '[<!--# include virtual="/_status" -->,
                         <!--# include virtual="/_status" -->]';
        }
        END

    my $client = $nginx->start_request('/_status');

    is_deeply listed($client->finish->{body}), \@addresses, 'plain';
    is $client->get('/_status', method => 'HEAD')->{status}, 200, 'HEAD';
    is_deeply listed($client->get('/limited')->{body}), \@addresses,
        'with limit_rate, on the same connection';

    my $zipped = $client->get('/gzip',
        headers => { 'Accept-Encoding' => 'gzip' })->{body};

    gunzip(\$zipped, \my $body, Transparent => 0);
    is_deeply listed($body), \@addresses, 'with gzip';

    is_deeply [ map { scalar $_->{upstreams}{api}{members}->@* }
            decode_json($client->get('/ssi')->{body})->@* ],
        [ $COUNT, $COUNT ], 'in subrequests';
};

scenario 'who serves is counted, and one address is found' => sub {
    my $nginx = large(workers => 2);
    my $api = $nginx->upstream('api', '?address=127.1.20.11');

    is_deeply [ $api->@{qw(serving health)} ], [ $COUNT, 'ok' ], 'all serve';
    is_deeply [ map { $_->{address} } $api->{members}->@* ], ['127.1.20.11:80'],
        'that one alone is sent';
};

scenario 'over HTTP/2' => sub {
    my $port = free_port();
    my $nginx = large(server => "listen 127.0.0.1:$port http2;");

    my (undef, $body) = run_command(qw(curl -sS --http2-prior-knowledge),
        '--noproxy', '*', "http://127.0.0.1:$port/_status");

    is_deeply listed($body), \@addresses, 'whole';
};

scenario 'clients that do not read' => sub {
    my $port = free_port();
    my $nginx = large(narrow($port));
    my (@clients, $status);

    for (1 .. 50) {
        (my $socket, $status) = stalled($port);

        last if $status != 200;

        push @clients, $socket;
    }

    cmp_ok scalar @clients, '>', 4, 'several are served at once';
    is $status, 503, 'but there is a ceiling';
    $nginx->logs(qr/registry status refused/, 'it is logged');
    is $nginx->who('/ready'), 'ready', 'the probe is not affected';

    my $rest = do { local $/ = undef; readline $clients[0] };

    is_deeply listed($rest =~ s/.*?\r\n\r\n//sr), \@addresses,
        'one that reads on gets it all';

    my $served = @clients;

    @clients = ();

    eventually sub {
        my @again = map { [ stalled($port) ] } 1 .. $served;

        return scalar grep { $_->[1] == 200 } @again;
    }, $served, 'those that went away hold nothing';
};

scenario 'send_timeout applies' => sub {
    my $port = free_port();
    my $nginx = large(narrow($port, 'send_timeout 1s;'));
    my $mark = $nginx->log_mark;
    my ($socket) = stalled($port);

    $nginx->logs(qr/client timed out/, 'the client is let go', $mark);
};

scenario 'clients that leave at once' => sub {
    my $nginx = large();

    $nginx->start_request('/_status') for 1 .. 20;

    $nginx->logs(qr/client (?:prematurely )?closed|Broken pipe|reset by peer/,
        'it is noticed');
    $nginx->members_are('api', \@addresses, 'the next one is served');
};

scenario 'a worker that exits finishes its replies' => sub {
    my $nginx =
        large(server => 'location /metrics { registry_status prometheus; }');

    my @clients = map { $nginx->start_request('/metrics') } 1 .. 5;

    # Once this is answered, the earlier ones have been accepted.
    $nginx->get('/ready');
    $nginx->stop;

    like $_->finish->{body}, qr/state="up"\} $COUNT$/m, 'whole' for @clients;
};

scenario 'reloads and a new watcher show no gap' => sub {
    my $nginx = large();

    my $probes = $nginx->traffic(sub ($) {
        my $ready = $nginx->who('/ready');

        return $ready ne 'ready'
            ? $ready
            : "members:" . $nginx->members('api')->@*;
    }, clients => 1);

    my $fast = $nginx->traffic(sub ($) { $nginx->who('/ready') . ':1' },
        clients => 1);

    for (1 .. 3) {
        $nginx->reload;
        $probes->wait_for(2);
    }

    $nginx->kill_watcher;
    $probes->wait_for(3);

    is_deeply [ keys $probes->none_failed->{who}->%* ], ["members:$COUNT"],
        'every member, every time';
    is_deeply [ keys $fast->none_failed->{who}->%* ], ['ready:1'],
        'always ready';
};

done_testing();
