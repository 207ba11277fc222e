# "announce" on a scripted Eureka, which keeps each instance in a file.

use v5.36;

use lib 't/lib';
use Test::Registry;

use JSON::XS qw(decode_json);

# The mode is the status of every write, or "young" for a 403 to reads alone.
sub server ($dir) {
    return fake_http(sub ($request, $) {
        my ($method, $mode) = $request->@{qw(method mode)};
        my ($id) = $request->{path} =~ m{^/apps/EDGE/([\w-]+)$};

        return [ $mode eq 'young' ? 403 : 200, { applications => {} } ]
            if $method eq 'GET';
        return [ $mode, '' ] if $mode =~ /\d/;
        return [ -e "$dir/$id" ? 200 : 404, '' ] if $method eq 'PUT';
        return [ unlink("$dir/$id") ? 200 : 404, '' ] if $method eq 'DELETE';

        $id = decode_json($request->{body})->{instance}{instanceId};
        write_file("$dir/$id", $request->{body});

        return [ 204, '' ];
    })->set_mode('');
}

sub block ($lines, @servers) {
    my $password = write_file(temp_dir() . '/password', "b:c\r\n");

    return main => 'registry main eureka { session_timeout 2s;'
        . join('', map { 'server ' . $_->url . ';' } @servers)
        . "user a; password_file $password; $lines }";
}

sub instances ($dir) {
    return map { decode_json($_)->{instance} }
        grep {length} map { read_file($_) } glob "$dir/*-[0-9]";
}

sub ports ($dir) {
    return sub { [ sort map { $_->{port}{q{$}} } instances($dir) ] };
}

sub sent ($server, $method) {
    return scalar grep { $_->{method} eq $method } $server->requests;
}

sub beats ($server) {
    my $before = sent($server, 'PUT');

    return wait_until 'heartbeats', sub { sent($server, 'PUT') > $before + 2 };
}

scenario 'the life of an instance' => sub {
    my $dir = temp_dir();
    my $server = server($dir);
    my $line = 'announce Edge address=:81 weight=0.5 "meta=a=b \"c\"";';
    my $nginx = nginx(block($line, $server));

    eventually ports($dir), [81], 'it registers';

    my ($instance) = instances($dir);
    my $id = $instance->{instanceId};

    is_deeply [ $instance->@{qw(app vipAddress ipAddr metadata leaseInfo)} ], [
        'EDGE', 'edge', '127.0.0.1',
        { a              => 'b "c"', weight                => '0.50' },
        { durationInSecs => 2,       renewalIntervalInSecs => 1 },
    ], 'as the line says';

    is(($server->requests)[0]{headers}{authorization},
        'Basic YTpiOmM=', 'with the credentials');

    $nginx->logs(qr{edge/$id}, 'the log has the key that a watch shows');

    $nginx->reload->kill_watcher;
    beats($server);

    is_deeply [ map { sent($server, $_) } qw(POST DELETE) ], [ 1, 0 ],
        'a reload and a new watcher only go on renewing it';

    unlink "$dir/$id";
    eventually sub { -e "$dir/$id" }, 1, 'after a 404 it registers again';

    $nginx->reload(block('announce edge address=:82;', $server));
    eventually ports($dir), [82], 'an edited line replaces it';

    is_deeply [ (grep {/POST|DELETE/} map { $_->{method} } $server->requests)
        [ -2, -1 ] ], [qw(POST DELETE)], 'with no gap';

    $nginx->stop;
    is_deeply ports($dir)->(), [], 'it is canceled as nginx stops';
};

scenario 'a service that nginx checks' => sub {
    my ($dir, $service) = (temp_dir(), backends(1));
    my $address = $service->address;
    my ($port) = $address =~ /:(\d+)/;

    nginx(block("announce edge address=$address check=tcp;", server($dir)));

    eventually ports($dir), [$port], 'it is registered';

    $service->stop;
    eventually ports($dir), [], 'canceled when it fails';

    $service->start;
    eventually ports($dir), [$port], 'and registered again';
};

scenario 'servers that refuse' => sub {
    my @dirs = (temp_dir(), temp_dir());
    my @servers = map { server($_) } @dirs;

    $servers[0]->set_mode(403);

    my $nginx = nginx(block('announce edge address=:81;', @servers));

    $nginx->logs(qr/HTTP 403.*CSRF/, 'the log names the usual cause');

    $servers[0]->set_mode('young');
    eventually ports($dirs[0]), [81], 'one that only refuses listings will do';

    $servers[0]->set_mode(503);
    eventually ports($dirs[1]), [81], 'the next takes over from one that fails';

    is_deeply [ instances($dirs[1]) ], [ instances($dirs[0]) ], 'as the same';
};

done_testing();
