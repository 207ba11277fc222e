package Test::Registry::Backends;

# Servers that answer with their own address: one stock nginx process that
# listens on several addresses of 127.0.0.0/8.

use v5.36;

use Carp qw(croak);
use Exporter qw(import);
use IO::Select;
use Socket qw(inet_ntoa);

use Test::Registry::CA qw(ca);
use Test::Registry::Environment qw(find_program);
use Test::Registry::Files qw(read_file write_file);
use Test::Registry::Instance;
use Test::Registry::Ports qw(free_port listen_on);
use Test::Registry::Wait qw(wait_until);

our @EXPORT_OK = qw(backends);

my %LISTEN = (http => '', tls => 'ssl', grpc => 'http2', tcp => '',
    udp => 'udp');

# Options: with (protocols besides http), hosts, ca, slow, faults.
sub backends ($count, %options) {
    state $last = 0x7f00_0001;

    my $self = bless {
        hosts => $options{hosts}
            // [ map { inet_ntoa(pack 'N', ++$last) } 1 .. $count ],
        ports => {
            map { $_ => free_port() } 'http', ($options{with} // [])->@*
        },
        slow  => $options{slow} // '200ms',
        ca    => $options{ca},
        sick  => $options{faults},
        gate  => listen_on(free_port()),
        void  => listen_on(free_port()),
        held  => [],
        nginx => Test::Registry::Instance->new(conf => ''),
    }, __PACKAGE__;

    $self->{nginx}->configure(
        conf        => undef,
        binary      => find_program('nginx'),
        stock       => 1,
        master      => 0,
        log_level   => 'crit',
        connections => 4096 + 5 * $self->hosts,
        main        => 'worker_rlimit_nofile ' . _file_limit() . ';',
        http        => $self->_http,
        stream      => scalar $self->_stream,
    );

    return $self->start;
}

sub _file_limit () {
    return (read_file('/proc/self/limits') =~ /open files +\d+ +(\d+)/)[0];
}

sub _listen ($self, @protocols) {
    my $text = '';

    for my $protocol (grep { $self->{ports}{$_} } @protocols) {
        $text .= "listen $_ $LISTEN{$protocol};\n"
            for $self->addresses($protocol);
    }

    return $text;
}

sub _tls ($self) {
    return '' if !$self->{ports}{tls};

    my $pair = $self->authority->issue(
        names => [ 'backend.test', map {tr/[]//dr} $self->hosts ]);

    return "ssl_certificate $pair->{certificate};"
        . "ssl_certificate_key $pair->{key};";
}

# A reply is delayed by asking a socket of the test's that does not answer.
sub _http ($self) {
    my $dir = $self->{nginx}->dir;
    my $listen = $self->_listen(qw(http tls grpc)) . $self->_tls;
    my ($gate, $void) = map { $_->sockport } $self->@{qw(gate void)};
    my $faults = $self->{sick} ? $self->_faults : '';

    return <<~"END";
        map \$server_addr \$me {
            ~: [\$server_addr]:\$server_port;
            default \$server_addr:\$server_port;
        }
        map \$arg_grpc \$grpc_status { "" 0; default \$arg_grpc; }
        log_format who \$me;
        access_log $dir/access.log who;
        keepalive_requests 1000000;
        keepalive_timeout 10m;
        server {
            $listen
            add_header X-Connection \$connection always;
            add_header X-Requests \$connection_requests always;
            add_header X-Host \$http_host always;
            add_header X-Server-Name \$ssl_server_name always;
            add_header X-Session-Reused \$ssl_session_reused always;
            add_trailer grpc-status \$grpc_status;
            error_page 502 504 = \@late;
            if (-f $dir/fail-\$me) { return 503; }
            $faults
            location / { return 200 "\$me\\n"; }
            location \@late { return 200 "\$me\\n"; }
            location ~ /close\$ { return 444; }
            location ~ /held\$ {
                proxy_pass http://127.0.0.1:$gate;
                proxy_set_header Host \$me;
                proxy_read_timeout 10m;
            }
            location ~ /slow\$ {
                proxy_pass http://127.0.0.1:$void;
                proxy_connect_timeout $self->{slow};
                proxy_read_timeout $self->{slow};
            }
        }
        END
}

# What fault() switches on.  Five digits of sixteen are about a third.
sub _faults ($self) {
    my $dir = $self->{nginx}->dir;
    my $void = $self->{void}->sockport;

    return <<~"END";
        set \$luck '';
        if (-f $dir/flaky-\$me) { set \$luck \$request_id; }
        if (\$luck ~ ^[0-4]) { return 503; }
        if (-f $dir/missing-\$me) { return 404; }
        if (-f $dir/close-\$me) { return 444; }
        if (-f $dir/grpc5-\$me) { set \$args grpc=5; }
        if (-f $dir/grpc14-\$me) { set \$args grpc=14; }
        if (-f $dir/slow-\$me) { rewrite ^ /slow last; }
        if (-f $dir/hang-\$me) { rewrite ^ /hang last; }
        location = /hang { proxy_pass http://127.0.0.1:$void; }
        END
}

sub _stream ($self) {
    my $listen = $self->_listen(qw(tcp udp)) or return;

    return qq{server { $listen return "\$server_addr:\$server_port\\n"; }};
}

sub hosts ($self) {
    return $self->{hosts}->@*;
}

sub port ($self, $protocol = 'http') {
    return $self->{ports}{$protocol} // croak "no $protocol backends";
}

sub addresses ($self, $protocol = 'http') {
    my $port = $self->port($protocol);

    return map {"$_:$port"} $self->hosts;
}

sub address ($self, $index = 0, $protocol = 'http') {
    return ($self->addresses($protocol))[$index];
}

sub authority ($self) {
    return $self->{ca} //= ca();
}

sub start ($self) { $self->{nginx}->start;        return $self }
sub stop  ($self) { $self->{nginx}->stop('TERM'); return $self }
sub crash ($self) { $self->{nginx}->crash;        return $self }

sub fail ($self, @addresses) {
    return $self->fault('fail', @addresses);
}

sub fault ($self, $fault, @addresses) {
    write_file($self->{nginx}->dir . "/$fault-$_") for @addresses;

    return $self;
}

sub recover ($self, @addresses) {
    unlink map { glob $self->{nginx}->dir . '/*-' . quotemeta } @addresses;

    return $self;
}

# The number of HTTP requests that each address has answered.
sub hits ($self) {
    my %count;

    $count{$_}++ for split /\n/, read_file($self->{nginx}->dir . '/access.log');

    return \%count;
}

# Waits until so many requests for /held have arrived; returns who has them.
sub wait_held ($self, $count = 1) {
    wait_until("$count requests are held", sub { $self->_hold >= $count });

    return map { $_->{who} } $self->{held}->@*;
}

sub _hold ($self) {
    while (IO::Select->new($self->{gate})->can_read(0)) {
        my $socket = $self->{gate}->accept or last;
        my $head = do { local $/ = "\r\n\r\n"; <$socket> };
        my ($who) = ($head // '') =~ /^Host: (\S+)/m or next;

        push $self->{held}->@*, { socket => $socket, who => $who };
    }

    return scalar $self->{held}->@*;
}

# Lets the held requests be answered, by default with success.
sub release ($self, $status = 200) {
    $self->_hold;

    for my $request (splice $self->{held}->@*) {
        my $body = "$request->{who}\n";

        print { $request->{socket} } "HTTP/1.0 $status Released\r\n",
            'Content-Length: ', length $body, "\r\n\r\n", $body;
    }

    return $self;
}

1;
