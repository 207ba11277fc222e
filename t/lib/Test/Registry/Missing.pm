package Test::Registry::Missing;

# The skip for what a machine may lack: a server, a client, a library or a
# privilege.  With TEST_REGISTRY_STRICT set, it is a failure.

use v5.36;

use Exporter qw(import);

our @EXPORT_OK = qw(missing);

# Ends the file or the scenario.
sub missing ($reason) {
    die "$reason, and TEST_REGISTRY_STRICT allows no skip for that\n"
        if $ENV{TEST_REGISTRY_STRICT};

    # Namespace.pm loads this file before the supervisor forks, which is too
    # soon for Test::More.
    require Test::More;

    return Test::More::plan(skip_all => $reason);
}

1;
