package Test::Registry::Kubernetes;

# A real kube-apiserver with RBAC, on an etcd of its own.  There are no
# controllers: tests write the EndpointSlices.

use v5.36;

use parent 'Test::Registry::Daemon';

use Exporter qw(import);
use IO::Socket::SSL;

use Test::Registry::CA qw(ca);
use Test::Registry::Daemon qw(installed);
use Test::Registry::Etcd qw(etcd);
use Test::Registry::Files qw(read_file temp_dir write_file);
use Test::Registry::Wait qw(wait_until);

our @EXPORT_OK = qw(kubernetes);

my $ROOT_TOKEN = 'root-token';
my $RBAC = '/apis/rbac.authorization.k8s.io/v1';
my $FLOW = '/apis/flowcontrol.apiserver.k8s.io/v1';

my %COLLECTIONS = (
    ServiceAccount => '/api/v1/namespaces/%s/serviceaccounts',
    Role           => "$RBAC/namespaces/%s/roles",
    RoleBinding    => "$RBAC/namespaces/%s/rolebindings",
);

sub kubernetes () {
    my $program = installed('kubernetes/bin/kube-apiserver');
    my $ca = ca();

    return __PACKAGE__->new(
        program => $program,
        store   => etcd(),
        ca      => $ca,
        pair    => $ca->issue,
        flags   => [],
        tokens  => write_file(temp_dir() . '/tokens.csv',
            "$ROOT_TOKEN,root,1,system:masters\n"),
    )->start;
}

sub authority ($self) { return $self->{ca} }
sub store     ($self) { return $self->{store} }
sub tls       ($self) { return { SSL_ca_file => $self->{ca}->file } }
sub headers   ($self) { return Authorization => "Bearer $ROOT_TOKEN" }

# For the next start.
sub set_flags ($self, @flags) {
    $self->{flags} = \@flags;

    return $self;
}

sub command ($self) {
    my ($certificate, $key) = $self->{pair}->@{qw(certificate key)};

    return (
        $self->{program},
        '--etcd-servers=' . $self->{store}->url,
        '--bind-address=127.0.0.1',
        '--advertise-address=192.0.2.1',
        "--secure-port=$self->{port}",
        "--tls-cert-file=$certificate",
        "--tls-private-key-file=$key",
        '--client-ca-file=' . $self->{ca}->file,
        "--token-auth-file=$self->{tokens}",
        '--authorization-mode=RBAC',
        "--service-account-key-file=$certificate",
        "--service-account-signing-key-file=$key",
        '--service-account-issuer=test',
        '--service-cluster-ip-range=198.51.100.0/24',
        '--endpoint-reconciler-type=none',
        $self->{flags}->@*,
    );
}

sub ready ($self) {
    return $self->call(GET => '/readyz')
        && $self->call(GET => '/api/v1/namespaces/default');
}

sub add_namespace ($self, $name) {
    $self->call(POST => '/api/v1/namespaces',
        { metadata => { name => $name } });

    return $self;
}

sub apply ($self, $file) {
    for my $text (split /^---\n/m, read_file($file)) {
        my ($kind) = $text =~ /^kind: (\w+)/m;
        my ($namespace) = $text =~ /^  namespace: (\S+)/m;

        $self->call(POST => sprintf($COLLECTIONS{$kind}, $namespace),
            $text, 'Content-Type' => 'application/yaml');
    }

    return $self;
}

# A service account's token, which revoke() takes back by its name.
sub token ($self, $namespace, $account, $name) {
    my $base = "/api/v1/namespaces/$namespace";

    $self->call(POST => "$base/secrets", { metadata => { name => $name } });

    my $secret = { apiVersion => 'v1', kind => 'Secret', name => $name };

    return $self->call(POST => "$base/serviceaccounts/$account/token",
        { spec => { boundObjectRef => $secret } })->{status}{token};
}

sub revoke ($self, $namespace, $name) {
    return $self->call(DELETE => "/api/v1/namespaces/$namespace/secrets/$name");
}

# Puts a service account in the smallest priority level, which runs a request
# at a time, and fills that with one whose body does not come.
sub throttle ($self, $namespace, $account, $token) {
    my $name = { name => 'throttled' };

    $self->call(POST => "$FLOW/prioritylevelconfigurations", {
        metadata => $name,
        spec     => { type => 'Limited', limited => {
            nominalConcurrencyShares => 0,
            borrowingLimitPercent    => 0,
            limitResponse            => { type => 'Reject' },
        } },
    });

    $self->call(POST => "$FLOW/flowschemas", {
        metadata => $name,
        spec     => { priorityLevelConfiguration => $name, rules => [ {
            subjects => [ {
                kind           => 'ServiceAccount',
                serviceAccount => { namespace => $namespace, name => $account },
            } ],
            resourceRules => [ {
                clusterScope => \1,
                map { $_ => ['*'] } qw(verbs apiGroups resources namespaces),
            } ],
        } ] },
    });

    return wait_until 'the level is full', sub {
        my $socket = IO::Socket::SSL->new(
            PeerAddr => $self->address, $self->tls->%*) or return;

        print {$socket} map {"$_\r\n"}
            'POST /apis/authentication.k8s.io/v1/selfsubjectreviews HTTP/1.1',
            'Host: 127.0.0.1', "Authorization: Bearer $token",
            'Content-Length: 2', '';

        push $self->{unfinished}->@*, $socket;

        return $self->rejected >= 3;
    };
}

sub unthrottle ($self) {
    delete $self->{unfinished};

    return $self->call(DELETE => "$FLOW/flowschemas/throttled");
}

# How many requests throttle() has turned away.
sub rejected ($self) {
    my ($count) = $self->call(GET => '/metrics')
        =~ /^apiserver_flowcontrol_rejected_requests.*throttled.* (\d+)$/m;

    return $count // 0;
}

sub _slices ($namespace) {
    return "/apis/discovery.k8s.io/v1/namespaces/$namespace/endpointslices";
}

# Creates or replaces a slice of "namespace/service".  An endpoint is an
# address, or [address, its further fields].  Fields: port, or the slice's.
sub put_slice ($self, $path, $name, $endpoints, %fields) {
    my ($namespace, $service) = split m{/}, $path;
    my $port = delete $fields{port};

    my $slice = {
        apiVersion => 'discovery.k8s.io/v1',
        kind       => 'EndpointSlice',
        metadata   => {
            name   => $name,
            labels => { 'kubernetes.io/service-name' => $service },
        },
        addressType => 'IPv4',
        endpoints   => [ map { _endpoint(ref ? @$_ : $_) } @$endpoints ],
        $port ? (ports => [ { port => 0 + $port } ]) : (),
        %fields,
    };

    my $uri = _slices($namespace);

    return $self->request(GET => "$uri/$name")->{status} == 200
        ? $self->call(PUT  => "$uri/$name", $slice)
        : $self->call(POST => $uri, $slice);
}

sub _endpoint ($address, %fields) {
    return { addresses => [$address], %fields };
}

sub del_slice ($self, $namespace, $name) {
    return $self->call(DELETE => _slices($namespace) . "/$name");
}

# How many requests of that verb for one namespace's slices have ended.
sub requests ($self, $verb) {
    my $total = 0;

    for (split /\n/, $self->call(GET => '/metrics')) {
        next if !/^apiserver_request_total\{/;
        next if !/resource="endpointslices",scope="namespace"/;

        $total += $1 if /verb="$verb".* (\d+)$/;
    }

    return $total;
}

1;
