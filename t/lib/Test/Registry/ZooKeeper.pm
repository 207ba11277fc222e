package Test::Registry::ZooKeeper;

# A real ZooKeeper server, alone or as one of an ensemble.

use v5.36;

use Exporter qw(import);
use File::Path qw(remove_tree);
use IO::Socket::INET;

use Test::Registry::Environment qw(find_program);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process;
use Test::Registry::Scope qw(on_leave);
use Test::Registry::ZooKeeperClient;

our @EXPORT_OK = qw(ensemble java zookeeper);

my $CLASSES = $ENV{TEST_ZOOKEEPER_CLASSPATH}
    // '/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar';

# The command for a small Java machine that starts quickly.
sub java () {
    return find_program('java'),
        qw(-Xmx192m -Xshare:auto -XX:+UseSerialGC -XX:TieredStopAtLevel=1),
        qw(-XX:-UsePerfData -Djava.net.preferIPv4Stack=true);
}

# Takes further options for Java.
sub zookeeper (@options) {
    my $self = _new();

    $self->{options} = \@options;

    return $self->start;
}

# Returns the servers of a running ensemble.
sub ensemble ($size) {
    my $peers = join '',
        map { "server.$_=127.0.0.1:" . free_port() . ':' . free_port() . "\n" }
        1 .. $size;

    my @servers = map { _new($_, $peers)->launch } 1 .. $size;

    return map { $_->start } @servers;
}

sub _new ($id = 1, $peers = '') {
    my $dir = temp_dir('zookeeper');
    my $self = bless { dir => $dir, port => free_port() }, __PACKAGE__;

    $self->{main} = 'org.apache.zookeeper.server.'
        . ($peers ? 'quorum.QuorumPeerMain' : 'ZooKeeperServerMain');

    write_file("$dir/data/myid", $id);
    write_file("$dir/zoo.cfg", <<~"END", $peers);
        dataDir=$dir/data
        clientPort=$self->{port}
        clientPortAddress=127.0.0.1
        tickTime=200
        initLimit=100
        syncLimit=25
        maxSessionTimeout=600000
        maxClientCnxns=0
        forceSync=no
        preAllocSize=1024
        admin.enableServer=false
        4lw.commands.whitelist=srvr,wchs
        END

    on_leave(sub { $self->crash });

    return $self;
}

sub port    ($self) { return $self->{port} }
sub address ($self) { return "127.0.0.1:$self->{port}" }

sub launch ($self) {
    $self->{process} //= Test::Registry::Process->new(java(),
        '-Dzookeeper.jmx.log4j.disable=true', ($self->{options} // [])->@*,
        -cp => $CLASSES, $self->{main}, "$self->{dir}/zoo.cfg");

    return $self;
}

sub start ($self) {
    $self->launch->{process}
        ->wait_ready('ZooKeeper serves', sub { $self->statistic('Mode') });

    return $self;
}

# A line of the "srvr" command, such as Mode, Connections or Received.
sub statistic ($self, $name) {
    my $socket = IO::Socket::INET->new(PeerAddr => $self->address) or return;

    $socket->sockopt(SO_RCVTIMEO, pack 'l! l!', 2, 0);
    print {$socket} 'srvr';

    my $text = do { local $/ = undef; <$socket> };

    return ($text // '') =~ /^\Q$name\E: (.*)/m ? $1 : undef;
}

sub stop ($self, $signal = 'TERM') {
    my $process = delete $self->{process} or return $self;

    delete $self->{client};
    $process->stop($signal);

    return $self;
}

sub crash   ($self) { return $self->stop('KILL') }
sub restart ($self) { return $self->stop->start }

# Comes back at the same address with no data, and a lower zxid.
sub wipe ($self) {
    $self->crash;
    remove_tree("$self->{dir}/data/version-2");

    return $self->start;
}

# A new session.  Options: timeout, resume.
sub session ($self, %options) {
    return Test::Registry::ZooKeeperClient->new($self->address, %options);
}

# The test's own session, which a stop of the server replaces.
sub client ($self) {
    return $self->{client} //= $self->session;
}

sub put ($self, @arguments) { return $self->client->put(@arguments) }
sub del ($self, $path)      { return $self->client->del($path) }

1;
