package Test::Registry::Etcd;

# A real etcd, alone or as a cluster, and a client of its JSON gateway.

use v5.36;

use Carp qw(croak);
use Exporter qw(import);
use JSON::XS qw(decode_json encode_json);
use List::Util qw(first pairmap);
use MIME::Base64 qw(decode_base64 encode_base64);

use Test::Registry::Client;
use Test::Registry::EtcdMember;
use Test::Registry::Wait qw(poll);

our @EXPORT_OK = qw(etcd);

my $ROOT_PASSWORD = 'root-password';
my $MAX_TXN = 128;

# Options: members, tls (a CA), client_certificates, token_ttl, flags, start.
sub etcd (%options) {
    my $scheme = $options{tls} ? 'https' : 'http';

    my $self = bless {
        members => [
            map { Test::Registry::EtcdMember->new("m$_", $scheme) }
                1 .. $options{members} // 1
        ],
    }, __PACKAGE__;

    my @flags = ($self->_flags(%options), $self->_tls_flags(%options));

    $_->set_flags(@flags) for $self->members;

    return $options{start} // 1 ? $self->start : $self;
}

# A short election makes for a quick start, and allows leases of one second.
sub _flags ($self, %options) {
    my $election = $self->members > 1 ? 600 : 100;

    return (
        '--initial-cluster'    => join(',', map { $_->peer } $self->members),
        '--election-timeout'   => $election,
        '--heartbeat-interval' => $election / 10,
        '--bcrypt-cost'        => 4,
        '--auth-token-ttl'     => $options{token_ttl} // 300,
        '--unsafe-no-fsync',
        ($options{flags} // [])->@*,
    );
}

sub _tls_flags ($self, %options) {
    my $ca = $options{tls} or return;
    my $pair = $ca->issue;

    $self->{tls} = {
        SSL_ca_file   => $ca->file,
        SSL_cert_file => $pair->{certificate},
        SSL_key_file  => $pair->{key},
    };

    return (
        '--cert-file' => $pair->{certificate},
        '--key-file'  => $pair->{key},
        $options{client_certificates}
        ? ('--client-cert-auth', '--trusted-ca-file' => $ca->file)
        : (),
    );
}

sub members ($self)         { return $self->{members}->@* }
sub member  ($self, $index) { return $self->{members}[$index] }
sub url     ($self)         { return $self->member(0)->url }
sub address ($self)         { return $self->member(0)->address }

sub urls ($self) {
    return join ' ', map { $_->url } $self->members;
}

# Starts the members that are not running, and waits until all have a leader.
sub start ($self) {
    $_->start for $self->members;

    for my $member (grep { $_->usable } $self->members) {
        $member->process->wait_ready('etcd is healthy', sub {
            my $client = Test::Registry::Client->new($member->address,
                tls => $self->{tls}, timeout => 2);

            return $client->get('/health')->{status} == 200;
        });
    }

    return $self;
}

sub stop    ($self) { $_->stop  for $self->members; return $self }
sub crash   ($self) { $_->crash for $self->members; return $self }
sub restart ($self) { return $self->stop->start }

# Comes back at the same addresses with no data and revision 1.
sub wipe ($self) {
    $_->crash->erase for $self->members;
    delete $self->@{qw(auth token)};

    return $self->start;
}

sub version ($self) {
    return decode_json($self->_client->get('/version')->{body})->{etcdserver};
}

# One of etcd's own figures, without labels.
sub metric ($self, $name) {
    $self->_client->get('/metrics')->{body} =~ /^$name (\S+)$/m
        or croak "etcd has no metric $name";

    return 0 + $1;
}

# The connection is kept while the member and this process stay the same.
sub _client ($self) {
    my $member = first { $_->usable } $self->members
        or croak 'etcd is not running';

    my $owner = "$$ " . $member->process->pid;

    if (($self->{owner} // '') ne $owner || $self->{client}->answered) {
        $self->{client} =
            Test::Registry::Client->new($member->address, tls => $self->{tls});
        $self->{owner} = $owner;
    }

    return $self->{client};
}

sub _post ($self, $method, $request, %headers) {
    return $self->_client->get("/v3/$method",
        method => 'POST', body => encode_json($request), headers => \%headers);
}

# Any unary call of the gateway; waits out an election or an expired token.
sub call ($self, $method, $request = {}) {
    my $reply;

    poll(sub {
        my @token = $self->{auth} ? (Authorization => $self->_token) : ();

        $reply = $self->_post($method, $request, @token);

        return $reply->{status} != 503
            if !@token || $reply->{body} !~ /auth token|auth store/;

        delete $self->{token};

        return 0;
    });

    $reply->{status} == 200 or croak "etcd $method: $reply->{body}";

    return decode_json($reply->{body});
}

sub _token ($self) {
    return $self->{token} //= decode_json(
        $self->_post('auth/authenticate',
            { name => 'root', password => $ROOT_PASSWORD })->{body}
    )->{token} // '';
}

sub _base64 ($bytes) {
    return encode_base64($bytes, '');
}

sub _entry ($key, $value, $lease = 0) {
    return { key => _base64($key), value => _base64($value), lease => $lease };
}

sub _prefix ($prefix) {
    my $end = $prefix =~ s/(.)\z/chr(1 + ord $1)/ser;

    return { key => _base64($prefix), range_end => _base64($end) };
}

sub _change ($self, $method, $request) {
    return $self->call($method, $request)->{header}{revision};
}

# The calls that change keys return the new revision.
sub put ($self, $key, $value = '', $lease = 0) {
    return $self->_change('kv/put', _entry($key, $value, $lease));
}

sub put_many ($self, @pairs) {
    my @puts = pairmap { +{ request_put => _entry($a, $b) } } @pairs;
    my $revision;

    while (my @batch = splice @puts, 0, $MAX_TXN) {
        $revision = $self->_change('kv/txn', { success => \@batch });
    }

    return $revision;
}

sub del ($self, $key) {
    return $self->_change('kv/deleterange', { key => _base64($key) });
}

sub del_prefix ($self, $prefix) {
    return $self->_change('kv/deleterange', _prefix($prefix));
}

sub list ($self, $prefix) {
    my $entries = $self->call('kv/range', _prefix($prefix))->{kvs} // [];

    return {
        map { decode_base64($_->{key}) => decode_base64($_->{value} // '') }
            @$entries
    };
}

sub revision ($self) {
    return $self->_change('kv/range', { key => _base64('/') });
}

sub compact ($self, $revision = $self->revision) {
    return $self->call('kv/compaction',
        { revision => $revision, physical => \1 });
}

sub grant ($self, $ttl) {
    return $self->call('lease/grant', { TTL => $ttl })->{ID};
}

# Returns false for a lease that has expired.
sub renew ($self, $lease) {
    return $self->call('lease/keepalive', { ID => $lease })->{result}{TTL};
}

sub revoke ($self, $lease) {
    return $self->_change('lease/revoke', { ID => $lease });
}

# The user may read and write below the prefixes, and nowhere else.
sub add_user ($self, $name, $password, @prefixes) {
    $self->call('auth/user/add', { name => $name, password => $password });
    $self->call('auth/role/add', { name => $name });
    $self->call('auth/user/grant', { user => $name, role => $name });

    for my $prefix (@prefixes) {
        my $right = { permType => 'READWRITE', _prefix($prefix)->%* };

        $self->call('auth/role/grant', { name => $name, perm => $right });
    }

    return $self;
}

sub set_password ($self, $name, $password) {
    $self->call('auth/user/changepw', { name => $name, password => $password });

    return $self;
}

sub enable_auth ($self) {
    $self->add_user(root => $ROOT_PASSWORD)->call('auth/enable');
    $self->{auth} = 1;

    return $self;
}

1;
