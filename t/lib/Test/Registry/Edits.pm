package Test::Registry::Edits;

# An edit of every directive and parameter, each against one configuration.

use v5.36;

use Exporter qw(import);
use JSON::XS qw(encode_json);
use List::Util qw(pairs);

use Test::Registry::Backends qw(backends);
use Test::Registry::CA qw(ca);
use Test::Registry::Etcd qw(etcd);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Link qw(link_to);
use Test::Registry::Ports qw(free_port);

our @EXPORT_OK = qw(edits);

# Two members, which are registered below several paths and in a file.
sub edits () {
    my $self = bless {
        etcd     => etcd(),
        backends => backends(2),
        dir      => temp_dir(),
    }, __PACKAGE__;

    my $lease = $self->{etcd}->grant(3600);

    $self->{links} = [ map { link_to($self->{etcd}->url) } 1, 2 ];

    for my $n (0, 1) {
        my $record = encode_json({
            address  => 'http://' . $self->{backends}->address($n),
            metadata => { zone => 'east' },
            own      => {
                host   => ($self->{backends}->hosts)[$n],
                port   => $self->{backends}->port,
                weight => 2,
                time   => time,
            },
        });

        $self->{etcd}->put("$_/$n", $record, $lease) for qw(/all/api /other);
    }

    write_file("$self->{dir}/members", join "\n", $self->addresses);
    write_file("$self->{dir}/secret", 'secret');

    return $self;
}

sub addresses ($self) { return $self->{backends}->addresses }

sub cut     ($self) { $_->cut     for $self->{links}->@*; return $self }
sub restore ($self) { $_->restore for $self->{links}->@*; return $self }

# The parts of nginx() for the configuration with those changes.
sub parts ($self, %edit) {
    my %c = (
        name     => 'main',
        type     => 'etcd',
        servers  => $self->{links}[0]->url,
        upstream => 'api',
        path     => '/all/api',
        (map { $_ => '' } qw(main registry watch beside)),
        %edit,
    );

    my $servers = $c{servers} ? "server $c{servers};" : '';

    return (
        main => "registry $c{name} $c{type} { $servers $c{registry} } $c{main}",
        http => "upstream $c{upstream} {"
            . "registry_watch $c{name} $c{path} $c{watch}; $c{beside} }",
        server => "location / { proxy_pass http://$c{upstream}; }",
    );
}

# Pairs of a name and the changes.
sub all ($self) {
    return pairs $self->_of_registries, $self->_of_watches;
}

sub _of_registries ($self) {
    my ($first, $second) = map { $_->url } $self->{links}->@*;
    my $closed = 'http://127.0.0.1:' . free_port();
    my $secret = "$self->{dir}/secret";
    my $ca     = ca();
    my $client = $ca->issue(cn => 'nginx');

    return (
        'server: one more'    => { servers => "$closed $first" },
        'server: all of them' => { servers => $second },
        'the name'            => { name    => 'renamed' },
        session_timeout       => { registry => 'session_timeout 30s;' },
        protocol              => { registry => 'protocol json;' },
        zone_size             => { registry => 'zone_size 1m;' },
        resolver => { registry => 'resolver 127.0.0.1:' . free_port() . ';' },
        announce => { registry => 'announce /fleet address=127.0.0.1:80;' },
        elect    => { registry => 'elect boss /boss address=127.0.0.1:80;' },
        'user, password_file' =>
            { registry => "user nginx; password_file $secret;" },
        'ssl_trusted_certificate, ssl_certificate, ssl_certificate_key, '
            . 'ssl_verify' => {
            servers  => $first =~ s/^http/https/r,
            registry => 'ssl_trusted_certificate ' . $ca->file . ';'
                . "ssl_certificate $client->{certificate};"
                . "ssl_certificate_key $client->{key}; ssl_verify off;",
        },
        'the type, poll_interval' => {
            type     => 'file',
            servers  => '',
            registry => 'poll_interval 2s;',
            path     => "$self->{dir}/members",
        },
        'the type, datacenter, token_file' => {
            type     => 'consul',
            servers  => $closed,
            registry => "datacenter east; token_file $secret;",
        },
        'the type, namespace' => {
            type     => 'nacos',
            servers  => $closed,
            registry => 'namespace east; protocol json;',
            path     => 'api',
        },
        'the type, prefer_ip_address' => {
            type     => 'eureka',
            servers  => $closed,
            registry => 'prefer_ip_address off;',
            path     => 'api',
        },
        registry_state_path => { main => 'registry_state_path off;' },
    );
}

sub _of_watches ($self) {
    my $port = $self->{backends}->port;

    my @parameters = (
        'format=json',
        'endpoint=http',
        'address_field=own.host port_field=own.port weight_field=own.weight '
            . 'time_field=own.time',
        "port=$port",
        'default_port=81',
        'allow=127.0.0.0/8 match=zone=east ephemeral_only max_age=1h',
        'hold=1h disconnected=drop',
        'weight=2 max_fails=2 fail_timeout=1s max_conns=100 backup '
            . 'prefer=zone=east slow_start=1s',
        'prefer=zone=east prefer_min=2',
    );

    return (
        (map { $_ => { watch => $_ } } @parameters),
        'the path'            => { path     => '/other' },
        "the upstream's name" => { upstream => 'renamed' },
        'select=' => { path => '/all', watch => 'select=api$arg_none' },
        'a second watch' => { beside => 'registry_watch main /other;' },
        'the balancer'   => { beside => 'least_conn; keepalive 4;' },
        registry_subset  => { beside => 'registry_subset zone east strict;' },
        registry_check   => { beside => 'registry_check type=http;' },
        'a check of the body' => {
            beside => 'registry_check type=http header=X-Check:1 expect=~.;',
        },
        'the path, under registry_check' => {
            path   => '/other',
            watch  => 'hold=healthy',
            beside => 'registry_check;',
        },
    );
}

1;
