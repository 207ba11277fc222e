package Test::Registry::Oxia;

# The scripted Oxia of t/servers/oxia, or the real one of TEST_OXIA_BINARY.
# Perl reaches either through the gateway in that folder.

use v5.36;

use Carp qw(croak);
use Exporter qw(import);
use File::Path qw(remove_tree);
use JSON::XS qw(decode_json encode_json);
use Test::More;

use Test::Registry::Client qw(http_get);
use Test::Registry::Files qw(temp_dir);
use Test::Registry::Link qw(link_to);
use Test::Registry::Missing qw(missing);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(spawn);
use Test::Registry::Scope qw(on_leave);

our @EXPORT_OK = qw(needs_script oxia python scripted);

my $FOLDER = 't/servers/oxia';

# Debian's, which has Debian's libraries.
sub python () {
    return '/usr/bin/python3', '-B';
}

sub scripted () {
    return !$ENV{TEST_OXIA_BINARY};
}

sub needs_script () {
    plan skip_all => 'it takes the scripted server' if !scripted();

    return;
}

# Options: shards, order and flags.  For the scripted server also token,
# namespaces, tls (a CA), client_certificates, and nodes: a cluster of so
# many, each behind a link, with the shards dealt in turn.
sub oxia (%options) {
    needs_script() if grep { $options{$_} } qw(token namespaces tls nodes);

    -d '/usr/lib/python3/dist-packages/grpc' or missing('no python3-grpcio');

    my @nodes = map { '127.0.0.1:' . free_port() } 1 .. $options{nodes} // 1;

    my $self = bless {
        shards => 3,
        order  => 'hierarchical',
        %options,
        listen  => \@nodes,
        links   => [ $options{nodes} ? map { link_to($_) } @nodes : () ],
        pair    => $options{tls} && $options{tls}->issue,
        data    => temp_dir('oxia') . '/data',
        gateway => free_port(),
    }, __PACKAGE__;

    on_leave(sub { $self->crash });

    spawn(python(), "$FOLDER/gateway.py", encode_json({
        port    => 0 + $self->{gateway},
        address => $self->address,
        token   => $self->{token},
        direct  => { map { $self->link_of($_)->address => $nodes[$_] }
                keys $self->{links}->@* },
        tls => $self->{tls}
            && [ $self->{tls}->file, $self->{pair}->@{qw(key certificate)} ],
    }));

    return $self->start;
}

sub address ($self)        { return $self->{listen}[0] }
sub link_of ($self, $node) { return $self->{links}[$node] }

sub _command ($self) {
    my @command = (
        scripted() ? (python(), "$FOLDER/server.py") : $ENV{TEST_OXIA_BINARY},
        'standalone',
        -p              => $self->address,
        -m              => '127.0.0.1:' . free_port(),
        '-s'            => $self->{shards},
        '--data-dir'    => "$self->{data}/db",
        '--wal-dir'     => "$self->{data}/wal",
        '--key-sorting' => $self->{order},
        ($self->{flags} // [])->@*,
        map { ('--namespace', $_) } ($self->{namespaces} // [])->@*,
    );

    push @command, '--token', $self->{token} if $self->{token};
    push @command, '--node', $self->{listen}[$_], $self->link_of($_)->address
        for keys $self->{links}->@*;

    return @command if !$self->{tls};

    return @command, '--tls', $self->{pair}->@{qw(certificate key)},
        $self->{client_certificates} ? $self->{tls}->file : ();
}

sub start ($self) {
    $self->{process} = Test::Registry::Process->new($self->_command);
    $self->{process}->wait_ready('Oxia is ready', sub {
        return eval { $self->call('ready') } // 0;
    });

    return $self;
}

sub crash ($self) {
    my $process = delete $self->{process} or return $self;

    $process->stop('KILL');

    return $self;
}

sub wipe ($self) {
    remove_tree($self->crash->{data});

    return $self->start;
}

# A method of the gateway's Client.
sub call ($self, @call) {
    my $reply = http_get("127.0.0.1:$self->{gateway}", '/',
        method => 'POST', body => encode_json(\@call), timeout => 60);

    $reply->{status} eq '200'
        or croak "$call[0]: $reply->{status} ", $reply->{body} // '';

    return decode_json($reply->{body})->[0];
}

# One of the server's Orders.
sub script ($self, @order) {
    needs_script();

    return $self->call(script => @order);
}

sub put ($self, $key, $value, %options) {
    my $status = $self->call(put => $key, "$value", \%options);

    $status == 0 or croak "put $key: status $status";

    return $self;
}

sub put_many ($self, %pairs) {
    $self->call(put_many => \%pairs);

    return $self;
}

sub del ($self, $key, $partition = undef) {
    $self->call(delete => $key, $partition);

    return $self;
}

# Puts an ephemeral record, and returns its new session.
sub register ($self, $key, $value, $seconds = 300) {
    my $session = $self->call(open => $key, 1000 * $seconds);

    $self->put($key, $value, session => $session);

    return $session;
}

# The start and the end of a path's children, in the server's order.
sub range_of ($self, $path) {
    return "$path/", $self->{order} eq 'natural' ? "${path}0" : "$path//";
}

# Each key's value and session, which is 0 for a permanent one.
sub children ($self, $path) {
    return $self->call(scan => $self->range_of($path));
}

# A key below the path that lies in that shard.
sub key_in ($self, $shard, $path) {
    while (1) {
        my $key = "$path/k" . ++$self->{keys};

        return $key if $self->call(shard_of => $key) == $shard;
    }

    return;
}

1;
