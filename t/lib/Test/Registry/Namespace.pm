package Test::Registry::Namespace;

# Runs the test file again in network and mount namespaces of its own, where
# 192.0.2.0/24 is local, nothing else can be reached, and /var/run is empty.
# It must be loaded before Test::Registry.

use v5.36;

use Cwd qw(abs_path);

use Test::Registry::Missing qw(missing);

my $OUTSIDE = 'TEST_REGISTRY_OUTER_NAMESPACES';

sub import (@) {
    return if $^C;

    local $ENV{PATH} = "$ENV{PATH}:/usr/sbin:/sbin";

    my @current = map { readlink "/proc/self/ns/$_" } qw(net mnt);
    my $outer = delete $ENV{$OUTSIDE} // _enter("@current");

    die "the namespaces are not new\n" if grep { $outer =~ /\Q$_/ } @current;

    delete @ENV{ grep {/^KUBERNETES_/} keys %ENV };

    _run(qw(ip link set lo up));
    _run(qw(ip address add 192.0.2.1/24 dev lo));
    _run(qw(mount -n -t tmpfs -o mode=755 tmpfs), abs_path('/var/run'));

    return;
}

# A user keeps the same id, or nginx would take itself for root.
sub _enter ($outer) {
    my @unshare = (
        qw(unshare --net --mount),
        $> ? qw(--map-current-user --keep-caps) : (),
    );

    system(@unshare, 'true') == 0
        or missing('this user may not create a network namespace');

    local $ENV{$OUTSIDE} = $outer;

    exec @unshare, $^X, $0, @ARGV or die "unshare: $!\n";
}

sub _run (@command) {
    system(@command) == 0 or die "@command failed\n";

    return;
}

1;
