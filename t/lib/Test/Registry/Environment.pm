package Test::Registry::Environment;

# Finds the programs and modules under test.

use v5.36;

use Cwd qw(abs_path);
use Exporter qw(import);
use List::Util qw(first);

our @EXPORT_OK = qw(
    find_program nginx_binary nginx_has nginx_is_angie nginx_since
    registry_modules stream_modules
);

my $cache = ($ENV{XDG_CACHE_HOME} // "$ENV{HOME}/.cache")
    . '/ngx_registry_module';

push @INC, "$cache/test-nginx/usr/share/perl5", "$cache/cpan/lib/perl5";

# nginx frees little at exit, and each loaded module defines ngx_modules anew.
## no critic (RequireLocalizedPunctuationVars)
$ENV{TEST_NGINX_BINARY} = find_program($ENV{TEST_NGINX_BINARY} // 'nginx');
$ENV{ASAN_OPTIONS} //= 'detect_leaks=0:detect_odr_violation=0';
$SIG{PIPE} = 'IGNORE';
## use critic

# No test may reach the machine's own cluster or proxy, nor take NGINX for a
# list of inherited sockets.
delete @ENV{ grep {/^(?:NGINX$|KUBERNETES_|ETCD|\w+_proxy$)/i} keys %ENV };

# Workers started by root run as nobody, and must read what tests write.
umask 022;

sub find_program ($name) {
    my @places = $name =~ m{/}
        ? $name
        : map {"$_/$name"} split(/:/, $ENV{PATH}), '/usr/sbin';

    my $path = first { -f && -x } @places
        or die "$name is not installed: run \"make deps\"\n";

    return abs_path($path);
}

sub nginx_binary () {
    return $ENV{TEST_NGINX_BINARY};
}

sub _version_text ($binary) {
    state %text;

    ## no critic (ProhibitBacktickOperators)
    return $text{$binary} //= qx{"$binary" -V 2>&1};
}

# Takes the name in a --with- flag of configure: "stream", "http_ssl".
sub nginx_has ($feature) {
    my $flag = qr/--with-\Q$feature\E(?:_module)?\b/;

    return scalar(_version_text(nginx_binary()) =~ $flag);
}

sub nginx_is_angie () {
    return scalar _version_text(nginx_binary()) =~ m{\bAngie/};
}

# A fork counts as the version of nginx that it left.
sub nginx_since ($wanted) {
    my %forks = (Angie => '1.23.2', freenginx => '1.25.3');

    my ($name, $version)
        = _version_text(nginx_binary()) =~ m{(\w+)/(\d+\.\d+\.\d+)};

    $version = $forks{$name} // $version;

    return version->parse("v$version") >= version->parse("v$wanted");
}

# nginx's own stream module, where the binary does not hold it.
sub stream_modules ($binary) {
    my $text = _version_text($binary);

    return if $text !~ /--with-stream=dynamic/;

    my ($dir) = $text =~ /--modules-path=(\S+)/;

    $dir = $ENV{TEST_NGINX_MODULES} // $dir if $binary eq nginx_binary();

    return "$dir/ngx_stream_module.so";
}

# This project's modules, in an order that loads.
sub registry_modules () {
    return if _version_text(nginx_binary()) =~ /--add-module=/;

    my $dir = abs_path($ENV{TEST_REGISTRY_BUILD} // 'build');
    my $main = "$dir/ngx_registry_module.so";

    -f $main or die "$main is not built: run \"make\"\n";

    return $main, grep { $_ ne $main } glob "$dir/*.so";
}

1;
