package Test::Registry::Example;

# Moves a configuration that was written for users into a folder and onto
# ports of its own.  What it loads and what it asks of the module stay.

use v5.36;

use Exporter qw(import);
use File::Basename qw(basename);

use Test::Registry::CA qw(ca);
use Test::Registry::Config;
use Test::Registry::Environment qw(
    nginx_binary registry_modules stream_modules
);
use Test::Registry::Files qw(write_file);
use Test::Registry::Ports qw(free_port);

our @EXPORT_OK = qw(missing_modules relocate);

my $LOAD = qr/^\s*load_module\s+(\S+?);/m;

# The modules of optional libraries that an example loads but are not built.
sub missing_modules ($text) {
    my %built = map { basename($_) => 1 } registry_modules() or return;

    return grep { /^ngx_registry_(?:zookeeper|postgres|mysql)_/ && !$built{$_} }
        map { basename($_) } $text =~ /$LOAD/g;
}

# The first "listen" gets the port of $nginx.
sub relocate ($text, $nginx) {
    $text =~ s/(?:^|\s)\K#.*//mg;
    $text = _modules($text);
    $text = _listeners($text, $nginx->port);
    $text = _secrets($text, $nginx->dir);

    return _paths($text, $nginx->dir);
}

sub _modules ($text) {
    my %path = map { basename($_) => $_ } registry_modules();

    $text =~ s{$LOAD}{
        my $name = basename($1);

        !%path || $name eq 'ngx_stream_module.so'
            ? ''
            : 'load_module ' . ($path{$name} // $name) . ';'
    }ge;

    return join('', map {"load_module $_;"} stream_modules(nginx_binary()))
        . $text;
}

sub _listeners ($text, $first) {
    my %port;

    my $move = sub ($address) {
        my $port = %port ? free_port() : $first;

        $port{$address} //= $port;

        return "127.0.0.1:$port{$address}";
    };

    # A server with no "listen" would take port 80 of every address.
    my $server = qr/\bserver\s*\{/;

    $text =~ s/$server\K(?!(?:(?!$server).)*\blisten\s)/listen 80;/gs;

    return $text =~ s/\blisten\s+\K([^\s;]+)/$move->("$1")/ger;
}

sub _secrets ($text, $dir) {
    $text =~ s{\b(?:password|token)_file\s+\K[^;]+}
        {write_file("$dir/secret", "secret\n")}ge;

    return $text if $text !~ /ssl_\w*certificate/;

    my $ca = ca();
    my $pair = $ca->issue;

    $text =~ s/ssl_(?:trusted|client)_certificate\s+\K[^;]+/$ca->file/ge;
    $text =~ s/ssl_certificate\s+\K[^;]+/$pair->{certificate}/g;
    $text =~ s/ssl_certificate_key\s+\K[^;]+/$pair->{key}/g;

    return $text;
}

sub _paths ($text, $dir) {
    my $temp = Test::Registry::Config::temp_paths($dir) =~ tr/\n/ /r;

    $text =~ s/^\s*(?:pid|error_log|registry_state_path)\s[^;]+;//mg;
    $text =~ s{\baccess_log\s+\K(?!off\b)[^\s;]+}{$dir/access.log}g;
    $text =~ s{\bregistry_log\s+\K/[^\s;]+}{$dir/registry.log}g;

    $temp .= " access_log $dir/access.log;";

    $text =~ s/^\s*http\s*\{\K/ $temp/m;

    $text .= "\nregistry_state_path $dir/registry;" if $text =~ /\bregistry\s/;

    return <<~"END";
        $text
        pid $dir/nginx.pid;
        error_log $dir/error.log info;
        END
}

1;
