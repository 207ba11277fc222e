package Test::Registry::EtcdProxy;

# An nginx that routes "/" to the members below /api in the registry "main".

use v5.36;

use Exporter qw(import);

use Test::Registry ();

our @EXPORT_OK = qw(etcd_protocol etcd_proxy registry_field watch_field);

# What a block without "protocol" comes to use with a real etcd.
sub etcd_protocol () {
    return ($ENV{TEST_ETCD_PROTOCOL} // '') eq 'json' ? 'json' : 'grpc';
}

# Options: registry (directives), watch (parameters), paths (more upstreams,
# each named after its path) and timeout.
sub etcd_proxy ($servers, %options) {
    my ($registry, $watch) = map { $_ // '' } @options{qw(registry watch)};
    my $timeout = $options{timeout} // '4s';

    my @more = map {"upstream $_ { registry_watch main /$_; }\n"}
        ($options{paths} // [])->@*;

    return Test::Registry::nginx(
        main => "registry main etcd {
            server $servers; session_timeout $timeout; $registry
        }",
        http   => "upstream api { registry_watch main /api $watch; }\n@more",
        server => 'location / { proxy_pass http://api; }',
    );
}

# These two return code, for "eventually" and "stays".
sub registry_field ($nginx, $field) {
    return sub { $nginx->registry('main')->{$field} };
}

sub watch_field ($nginx, $field, $upstream = 'api') {
    return sub { $nginx->upstream($upstream)->{watches}[0]{$field} };
}

1;
