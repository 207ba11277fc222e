# Reaching etcd over TLS.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::EtcdProxy qw(etcd_protocol etcd_proxy registry_field);

my $backends = backends(2);
my ($one, $two) = $backends->addresses;
my $ca = ca();

# As libcurl 7 words it, and as later versions do.
my $UNKNOWN = qr/SSL certificate (?:problem|OpenSSL verify result)/;

sub trust ($file) {
    return "ssl_trusted_certificate $file;";
}

sub present ($pair) {
    return trust($ca->file)
        . "ssl_certificate $pair->{certificate};"
        . "ssl_certificate_key $pair->{key};";
}

sub refused ($nginx, $error, $name) {
    eventually registry_field($nginx, 'last_error'), $error, $name;
    is_deeply $nginx->members('api'), [], 'with no members';

    return $nginx->stop;
}

scenario 'the server is verified' => sub {
    my $etcd = etcd(tls => $ca);

    $etcd->put('/api/a', $one);

    refused(etcd_proxy($etcd->url), $UNKNOWN, 'by default');
    refused(etcd_proxy($etcd->url, registry => trust(ca()->file)),
        $UNKNOWN, 'against the given CA');

    etcd_proxy($etcd->url, registry => 'ssl_verify off;')
        ->answers_are('/', [$one], 'unless that is turned off');
    etcd_proxy($etcd->url =~ s/127\.0\.0\.1/localhost/r,
        registry => trust($ca->file))->answers_are('/', [$one], 'by name');
};

scenario 'the certificate is for another host' => sub {
    my $pair = $ca->issue(names => ['other.test']);
    my $port = free_port();

    spawn(qw(openssl s_server -quiet -www),
        '-accept' => "127.0.0.1:$port",
        '-cert'   => $pair->{certificate},
        '-key'    => $pair->{key});

    refused(etcd_proxy("https://127.0.0.1:$port", registry => trust($ca->file)),
        qr/certificate subject name/, 'it is refused');
};

scenario 'the CA changes under traffic' => sub {
    my $etcd = etcd(tls => $ca);
    my $file = write_file(temp_dir() . '/ca.pem', read_file($ca->file));

    $etcd->put('/api/a', $one);

    my $nginx = etcd_proxy($etcd->url, registry => trust($file))->listed;
    my $traffic = $nginx->traffic('/');

    write_file($file, read_file(ca()->file));
    eventually registry_field($nginx, 'last_error'), $UNKNOWN,
        'the server is refused, with the reason';

    $etcd->put('/api/b', $two);
    stays sub { $nginx->members('api') }, [$one], 'and not believed';

    write_file($file, read_file($ca->file));
    $nginx->answers_are('/', [ $one, $two ], 'until its CA is trusted again');

    $traffic->none_failed;
};

scenario 'client certificates' => sub {
    my $etcd = etcd(tls => $ca, client_certificates => 1);
    my $named = $ca->issue(cn => 'nginx');

    $etcd->put('/api/a', $one);

    refused(etcd_proxy($etcd->url, registry => trust($ca->file)),
        qr/certificate|reset|pipe/, 'none');

    my $nginx = etcd_proxy($etcd->url, registry => present($named));

    $etcd->put('/api/b', $two);
    $nginx->answers_are('/', [ $one, $two ], 'with a certificate');
    $nginx->stop;

    $etcd->add_user(nginx => 'secret', '/api')->enable_auth;

    my $user = 'user nginx; password_file '
        . write_file(temp_dir() . '/password', 'secret') . ';';

    $nginx = etcd_proxy($etcd->url, registry => present($named) . $user);

    if (etcd_protocol() eq 'json') {
        refused($nginx, qr/HTTP 400: CommonName/,
            'with users, the gateway refuses a common name');
    }
    else {
        $nginx->answers_are('/', [ $one, $two ], 'with users, a common name');
    }

    etcd_proxy($etcd->url, registry => present($ca->issue) . $user)
        ->answers_are('/', [ $one, $two ], 'one without is taken');
};

done_testing();
