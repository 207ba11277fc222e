package Test::Registry::Daemon;

# A server from util/install-servers, with an HTTP API.  A subclass has
# command() and ready(), and may have headers() and tls().

use v5.36;

use Carp qw(croak);
use Exporter qw(import);
use File::Path qw(remove_tree);
use JSON::XS qw(decode_json encode_json);

use Test::Registry::Client qw(http_get);
use Test::Registry::Files qw(temp_dir);
use Test::Registry::Missing qw(missing);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process;
use Test::Registry::Scope qw(on_leave);
use Test::Registry::Wait qw(wait_until);

our @EXPORT_OK = qw(installed);

# Returns the path in the user's cache, or skips the file or the scenario.
sub installed ($path) {
    my $home = $ENV{XDG_CACHE_HOME} // "$ENV{HOME}/.cache";
    my $full = "$home/ngx_registry_module/$path";

    -e $full or missing("no $path: run util/install-servers");

    return $full;
}

sub new ($class, %fields) {
    my $self = bless {
        %fields,
        data => temp_dir('server') . '/data',
        port => free_port(),
    }, $class;

    on_leave(sub { $self->crash });

    return $self;
}

sub address ($self) { return "127.0.0.1:$self->{port}" }
sub headers ($self) { return }
sub tls     ($self) { return }

sub start_timeout ($self) { return 120 }

sub url ($self) {
    return ($self->tls ? 'https://' : 'http://') . $self->address;
}

sub start ($self) {
    my $process = Test::Registry::Process->new($self->command);

    $self->{process} = $process;

    wait_until(ref($self) . ' is ready',
        sub { !$process->running || $self->ready }, $self->start_timeout);

    $process->running or croak 'the server has exited: ', $process->output;

    return $self;
}

sub crash ($self) {
    my $process = delete $self->{process} or return $self;

    $process->stop('KILL');

    return $self;
}

# Comes back at the same address with no data.
sub wipe ($self) {
    remove_tree($self->crash->{data});

    return $self->start;
}

# A reference is sent as JSON.
sub request ($self, $method, $path, $body = '', %headers) {
    my @type = ref $body ? ('Content-Type' => 'application/json') : ();

    return http_get(
        $self->address, $path,
        method  => $method,
        body    => ref $body ? encode_json($body) : $body,
        headers => { @type, $self->headers, %headers },
        tls     => scalar $self->tls,
    );
}

# As request, but it must succeed.  Returns the body, decoded if it is JSON.
sub call ($self, @request) {
    my ($status, $body) = $self->request(@request)->@{qw(status body)};

    $status =~ /^2/ or croak "@request[0, 1]: $status $body";

    return $body =~ /^[[{]/ ? decode_json($body) : $body;
}

1;
