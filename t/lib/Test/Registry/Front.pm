package Test::Registry::Front;

# An nginx with a port for each upstream, in http or in stream, so that one
# scenario tests both.  The backends speak HTTP either way.

use v5.36;

use Exporter qw(import);
use IO::Select;
use JSON::XS qw(encode_json);
use List::Util qw(max);
use Socket qw(AF_INET INADDR_LOOPBACK IPPROTO_IP SOCK_STREAM inet_aton
    pack_sockaddr_in);
use Test::More ();

use Test::Registry::Environment qw(nginx_has);
use Test::Registry::Files qw(read_file);
use Test::Registry::Nginx qw(nginx);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Wait qw(default_timeout eventually wait_until);

our @EXPORT_OK = qw(by_address front kinds methods record seed_rand);

# Without it, bind() searches among all the sockets that linger.
my $IP_BIND_ADDRESS_NO_PORT = 24;

sub kinds () {
    return 'http', nginx_has('stream') ? 'stream' : ();
}

# The balancers of that kind, by name.  Clients differ in their address.
sub methods ($kind) {
    return (
        round_robin => '',
        least_conn  => 'least_conn;',
        hash        => 'hash $remote_addr;',
        consistent  => 'hash $remote_addr consistent;',
        random      => 'random;',
        random_two  => 'random two;',
        $kind eq 'http' ? (ip_hash => 'ip_hash;') : (),
    );
}

# Makes rand() repeatable, and says how.
sub seed_rand () {
    my $seed = $ENV{TEST_REGISTRY_SEED} // 1;

    Test::More::note("TEST_REGISTRY_SEED=$seed");
    srand $seed;

    return;
}

sub record ($address, %fields) {
    return encode_json({ address => $address, %fields });
}

sub by_address (@addresses) {
    my %key = map { $_ => /(.*):(\d+)/ && inet_aton($1) . pack 'n', $2 }
        @addresses;
    my @sorted = sort { $key{$a} cmp $key{$b} } @addresses;

    return @sorted;
}

# Upstreams are names and bodies.  Options: proxy (directives for each
# server), log (further variables), top (directives beside the upstreams),
# registry (directives for "main"), and those of nginx().  One worker unless
# "workers" says otherwise.
sub front ($kind, $etcd, $upstreams, %options) {
    my $self = bless { kind => $kind }, __PACKAGE__;
    my %own = map { $_ => delete $options{$_} // '' }
        qw(proxy log top registry main);
    my $url = $etcd->url;

    $self->{nginx} = nginx(
        workers => 1,
        main    => "registry main etcd { server $url; $own{registry} }\n"
            . $own{main},
        %options,
        start   => 0,
    );

    my $text = "$own{top}\nlog_format front '\$upstream_addr|$own{log}';\n";

    for my $name (sort keys %$upstreams) {
        $text .= "upstream $name { $upstreams->{$name} }\n"
            . $self->_server($name, $own{proxy});
    }

    $self->{nginx}->configure($kind => $text);
    $self->{nginx}->start;

    wait_until('the watches are ready', sub { $self->_ready });

    return $self;
}

sub _server ($self, $name, $proxy) {
    my $port = $self->{ports}{$name} = free_port();
    my $log = $self->_log($name);

    my $pass = $self->{kind} eq 'stream' ? "proxy_pass $name;" : <<~"END";
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        location / { proxy_pass http://$name; }
        END

    return "server { listen 127.0.0.1:$port reuseport; access_log $log front;"
        . "$proxy $pass }\n";
}

sub _log ($self, $name) {
    return $self->{nginx}->dir . "/$name.log";
}

sub _ready ($self) {
    my $status = $self->{nginx}->status;

    return !grep { !$_->{ready} }
        map { values $status->{$_}->%* } qw(upstreams stream_upstreams);
}

sub instance ($self)    { return $self->{nginx} }
sub port ($self, $name) { return $self->{ports}{$name} }

sub upstream ($self, $name, $query = '') {
    return $self->{nginx}->upstream(
        $self->{kind} eq 'stream' ? "stream:$name" : $name, $query);
}

# Waits until the table has the pairs of addresses and states, and no more.
sub wait_states ($self, $name, %states) {
    my $wanted = join ' ', sort map {"$_=$states{$_}"} keys %states;

    return wait_until("$name has $wanted", sub {
        $wanted eq join ' ', sort map {"$_->{address}=$_->{state}"}
            $self->upstream($name)->{members}->@*;
    });
}

sub wait_members ($self, $name, @addresses) {
    return $self->wait_states($name, map { $_ => 'up' } @addresses);
}

# Sends a request as the client with that number, and returns its socket.
sub start ($self, $name, $path = '/', $client = 0) {
    my $from = pack 'C4', 127, 100 + $client / 256 % 100, $client % 256, 1;

    # IO::Socket would cost more than the request does.
    socket my $socket, AF_INET, SOCK_STREAM, 0 or die "socket: $!\n";
    setsockopt $socket, IPPROTO_IP, $IP_BIND_ADDRESS_NO_PORT, 1;
    bind $socket, pack_sockaddr_in(0, $from) or die "bind: $!\n";
    connect $socket, pack_sockaddr_in($self->port($name), INADDR_LOOPBACK)
        or die "cannot connect to $name: $!\n";

    local $SIG{PIPE} = 'IGNORE';

    syswrite $socket, "GET $path HTTP/1.0\r\nHost: front\r\n\r\n";

    return $socket;
}

# Reads until nginx closes, and so has logged and let go of the peer.
sub reply ($self, $socket) {
    my $reply = '';

    while (IO::Select->new($socket)->can_read(default_timeout())) {
        sysread $socket, $reply, 4096, length $reply or return $reply;
    }

    die "no reply\n";
}

# Who answered: an address, "nobody", or another status than 502.
sub finish ($self, $socket) {
    my ($status, $body) = $self->reply($socket) =~ / (\d+).*?\r\n\r\n(\S*)/s;

    return 'nobody' if ($status // 502) == 502;
    return $status == 200 ? $body : "status $status";
}

sub who ($self, @request) {
    return $self->finish($self->start(@request));
}

sub sequence ($self, $name, $requests, $path = '/') {
    return [ map { $self->who($name, $path, $_) } 1 .. $requests ];
}

sub spread ($self, $name, $requests, $path = '/') {
    my %count;

    $count{$_}++ for $self->sequence($name, $requests, $path)->@*;

    return \%count;
}

sub answers_are ($self, $name, $addresses, $test, $path = '/') {
    my $requests = max(20, 25 * (@$addresses - 1));

    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually(
        sub { [ sort keys $self->spread($name, $requests, $path)->%* ] },
        [ sort @$addresses ], $test);
}

# For each request so far, the addresses that it tried.
sub attempts ($self, $name) {
    return [ read_file($self->_log($name)) =~ /^(.*?)\|/mg ];
}

# For each request so far, the variables of the option "log".
sub logged ($self, $name) {
    return [ read_file($self->_log($name)) =~ /\|(.*)$/mg ];
}

1;
