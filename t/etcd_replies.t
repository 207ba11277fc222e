# Replies that a real etcd cannot be made to give.

use v5.36;

use JSON::XS qw(decode_json encode_json);
use MIME::Base64 qw(decode_base64 encode_base64);
use Time::HiRes qw(sleep);

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_proxy registry_field watch_field);

my $backends = backends(2);
my ($one, $two) = $backends->addresses;

my $HEAD = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";
my $PAGE = '<html><body><h1>502 Bad Gateway</h1></body></html>';
my $HEADER = { revision => '5' };

sub entry ($key, $value = undef) {
    return {
        key          => encode_base64($key, ''),
        mod_revision => '6',
        defined $value ? (value => encode_base64($value, '')) : (),
    };
}

sub result (%fields) {
    return encode_json({ result => { header => $HEADER, %fields } }) . "\n";
}

# "Endless" is a minute, or until the client leaves.
sub endless ($socket, $start, $piece) {
    local $SIG{PIPE} = 'IGNORE';

    print {$socket} $HEAD, $start;

    for (1 .. 6000) {
        print {$socket} $piece or last;
        sleep 0.01;
    }

    return;
}

# A well-behaved stream; $react may add to what a creation is answered with.
sub stream ($request, $socket, $react) {
    my ($chunk, $rest) = ($request->{body}, '');

    local $SIG{PIPE} = 'IGNORE';

    print {$socket} $HEAD;

    while (1) {
        $rest .= $chunk;

        while ($rest =~ s/(.*)\n//) {
            my $message = decode_json($1);
            my $create = $message->{create_request};

            print {$socket} result(watch_id => '-1')
                if $message->{progress_request};
            print {$socket} $react->($create) if $create;
        }

        my (undef, $size) = map { scalar <$socket> } 1, 2;

        last if !$size;
        read $socket, $chunk, hex $size =~ s/\s+//r;
    }

    return;
}

sub created ($create) {
    return result(watch_id => $create->{watch_id}, created => \1);
}

# Handlers are by kind of request: list, watch, or probe.
sub fake_etcd ($handlers_of) {
    return fake_http(sub ($request, $socket) {
        my $kind = $request->{path} eq '/v3/watch' ? 'watch'
            : $request->{body} =~ /count_only/     ? 'probe'
            :                                        'list';

        my $handler = $handlers_of->($request->{mode})->{$kind};

        return $handler->($socket, $request) if $handler;
        return stream($request, $socket, \&created) if $kind eq 'watch';
        return [ 200, { header => $HEADER } ] if $kind eq 'probe';

        my $path = decode_base64(decode_json($request->{body})->{key});
        my $kvs = [ entry("$path/a", $one) ];

        return [ 200, { header => $HEADER, kvs => $kvs, count => '1' } ];
    });
}

sub raw ($text) {
    return sub ($socket, $) { print {$socket} $text; return };
}

sub html ($status) {
    return sub (@) { [ $status, $PAGE, 'Content-Type' => 'text/html' ] };
}

sub for_ever ($start, $piece) {
    return sub ($socket, $) { endless($socket, $start, $piece) };
}

my $half = '{"header":{"revision":"9"},"kvs":['
    . encode_json(entry('/api/b', $two));

my $more = ',' . encode_json(entry('/api/c'));

my $half_event = '{"result":{"watch_id":"1","events":[{"type":"DELETE","kv":'
    . encode_json(entry('/api/a')) . '}';

# The name, the kind of request, the reply, and the error that it must cause.
my @faults = (
    [ 'an error page',    probe => html(502), qr{: HTTP 502 \(text/html\)} ],
    [ 'a page with 200',  probe => html(200), qr/not etcd's: HTTP 200/ ],
    [ 'a redirect',       probe => html(302), qr/redirects are not followed/ ],
    [ 'an error page',    list  => html(503), qr/listing failed: HTTP 503/ ],
    [ 'a page with 200',  list  => html(200), qr/listing failed: .*not JSON/ ],
    [ 'no body',          list  => raw($HEAD), qr/the reply is empty/ ],
    [ 'an empty object',  list  => raw("$HEAD\{}"), qr/not the page/ ],
    [ 'half a message',   list  => raw($HEAD . $half), qr/listing .*middle/ ],
    [ 'endless spaces',   list  => for_ever($half, ' ' x 999), qr/not JSON/ ],
    [ 'an error page',    watch => html(504), qr/watch failed: HTTP 504/ ],
    [ 'a page with 200',  watch => html(200), qr/watch failed: .*not JSON/ ],
    [ 'a clean end',      watch => raw($HEAD), qr/ended the stream/ ],
    [ 'half a message',   watch => raw($HEAD . $half_event), qr/watch.*mid/ ],
    [ 'endless messages', watch => for_ever('', result()), qr/no answer/ ],
    [
        'endless entries',
        list => for_ever($half, $more x 9999),
        qr/not the page/,
    ],
    [
        'an endless string',
        watch => for_ever('{"result":{"cancel_reason":"', 'a' x 9999),
        qr/no answer/,
    ],
    [
        'an endless reply',
        probe => for_ever('{"a":"', 'a' x 99_999),
        qr/larger than 1048576 bytes/,
    ],
);

scenario 'what is not an answer is an error, and members stay' => sub {
    my $fake = fake_etcd(sub ($mode) {
        return length $mode ? { $faults[$mode]->@[ 1, 2 ] } : {};
    });

    my $nginx = etcd_proxy($fake->url, timeout => '3s');

    $nginx->answers_are('/', [$one], 'a good listing');

    my $traffic = $nginx->traffic('/');

    for my $index (keys @faults) {
        my ($name, $kind, undef, $error) = $faults[$index]->@*;

        # A new watcher has no backoff, and has logged nothing yet.
        $fake->set_mode($index);

        my $mark = $nginx->log_mark;

        $nginx->reload;
        $nginx->logs($error, "$kind: $name", $mark);

        is_deeply $nginx->members('api'), [$one], 'the member stays';
    }

    $fake->set_mode('');
    eventually watch_field($nginx, 'state'), 'connected', 'it recovers';

    is_deeply [ $nginx->log_lines(qr/ left|\Q$two\E/) ], [],
        'no part of a bad reply was applied';
    $traffic->none_failed;
};

scenario 'a deletion without the previous value' => sub {
    my $delete = sub ($create) {
        return created($create), result(
            watch_id => $create->{watch_id},
            events   => [
                { kv   => entry('/api/b', $two) },
                { type => 'DELETE', kv => entry('/api/a') },
            ],
        );
    };

    my $fake = fake_etcd(sub ($) {
        return { watch => sub ($s, $r) { stream($r, $s, $delete) } };
    });

    my $nginx = etcd_proxy($fake->url);

    $nginx->answers_are('/', [$two], 'the member goes by its key');
    $nginx->logs(qr/member \Q$one\E left/, 'and its address is logged');
};

my %endings = (
    'was canceled: too many watches' => [ cancel_reason => 'too many watches' ],
    'fell behind a compaction'       => [ compact_revision => '9' ],
);

for my $ending (sort keys %endings) {
    scenario "one watch $ending" => sub {
        my $cancel = sub ($create) {
            return created($create) if decode_base64($create->{key}) ne '/sick';
            return created($create), result(watch_id => $create->{watch_id},
                canceled => \1, $endings{$ending}->@*);
        };

        my $fake = fake_etcd(sub ($) {
            return { watch => sub ($s, $r) { stream($r, $s, $cancel) } };
        });

        my $nginx = etcd_proxy($fake->url, paths => ['sick']);

        eventually watch_field($nginx, 'last_error', 'sick'),
            "the watch $ending", 'its status says so';
        stays watch_field($nginx, 'state'), 'connected', 'the other goes on';
        is registry_field($nginx, 'reconnects')->(), 0, 'on the same link';
    };
}

# Every entry that is asked for exists once it was put, but has no lease.
scenario 'a server that never shows an entry as its owner wrote it' => sub {
    my $store = temp_dir('keys');

    my $fake = fake_http(sub ($request, $) {
        my $step = decode_json($request->{body})->{success}[0];
        my ($put, $range) = $step->@{qw(request_put request_range)};
        my $key = ($put // $range // return [ 200,
            { header => $HEADER, ID => '7', TTL => '2' } ])->{key};
        my $file = "$store/" . unpack 'H*', $key;
        my $kvs = [ -e $file ? { key => $key, create_revision => '3' } : () ];

        write_file($file) if $put;

        return [ 200, { header => $HEADER,
            responses => [ { response_range => { kvs => $kvs } } ] } ];
    });

    my $nginx = nginx(main => 'registry main etcd { server ' . $fake->url
            . '; announce /fleet address=:1; }');

    wait_until('there have been ten rounds', sub {
        10 <= grep { $_->{path} =~ /keepalive/ } $fake->requests;
    });

    is scalar(() = glob "$store/*"), 2, 'gets two keys';
    $nginx->logs(qr/"\/fleet\/": the registry shows two keys in a row/,
        'and is named as the cause');
};

scenario 'later pages ask for the revision of the first' => sub {
    my $page = sub ($socket, $request) {
        my $first = !decode_json($request->{body})->{revision};
        my $entry = $first ? entry('/api/a', $one) : entry('/api/b', $two);

        return [ 200, {
            header => { revision => $first ? '5' : '8' },
            kvs    => [$entry],
            count  => $first ? '2' : '1',
            more   => $first ? \1 : \0,
        } ];
    };

    my $fake = fake_etcd(sub ($) { { list => $page } });

    etcd_proxy($fake->url)->members_are('api', [ $one, $two ], 'both pages');

    my $bodies = sub { join '', map { $_->{body} } $fake->requests };
    my $next = encode_base64("/api/a\0", '');

    like $bodies->(), qr/"key":"\Q$next\E"[^}]*"revision":"5"/, 'the second';
    eventually $bodies, qr/"start_revision":"5","prev_kv":true/, 'the watch';
};

scenario 'listings do not vouch for a silent watch stream' => sub {
    my $fake = fake_etcd(sub ($) {
        return {
            watch => for_ever('', ''),
            list  => sub (@) {
                sleep 0.2;
                return [ 200, { header => $HEADER } ];
            },
        };
    });

    my $nginx = etcd_proxy($fake->url, paths => [ map {"s$_"} 1 .. 400 ]);

    $nginx->logs(qr/failed on .*: watch failed: no answer within/,
        'the silence is noticed while listings still arrive');
};

done_testing();
