package Test::Registry::Config;

# Writes a whole nginx.conf around the parts that a test gives.

use v5.36;

use Test::Registry::Environment qw(registry_modules stream_modules);

sub text (@arguments) {
    return with_protocol(_text(@arguments));
}

# TEST_ETCD_PROTOCOL goes into each etcd block that has no protocol of its own.
sub with_protocol ($text) {
    my $protocol = $ENV{TEST_ETCD_PROTOCOL} or return $text;
    my $opening = qr/\bregistry\s+\S+\s+etcd\s*[{]/;

    return $text =~ s/($opening)(?![^}]*\bprotocol\b)/$1 protocol $protocol;/gr;
}

sub _text ($dir, $port, %parts) {
    return $parts{conf} if defined $parts{conf};

    $parts{$_} //= '' for qw(main http server);

    my $main = _main($dir, %parts);
    my $temp = temp_paths($dir);
    my $stream = defined $parts{stream} ? "stream {\n$parts{stream}\n}" : '';

    my $status = $parts{status} // !$parts{stock}
        ? 'location = /_status { registry_status; }'
        : '';

    my $access_log = $parts{http} =~ /^\s*access_log\b/m
        ? ''
        : 'access_log /dev/null;';

    return <<~"END";
        $main
        $parts{main}
        http {
        $temp
        $access_log
        $parts{http}
        server {
        listen 127.0.0.1:$port;
        $status
        $parts{server}
        }
        }
        $stream
        END
}

sub temp_paths ($dir) {
    return join "\n",
        map {"${_}_temp_path $dir/${_}_temp;"}
        qw(client_body proxy fastcgi scgi uwsgi);
}

sub load_modules (%parts) {
    my @modules = stream_modules($parts{binary});

    push @modules, registry_modules() if !$parts{stock};

    @modules = grep { !/$parts{without}/ } @modules if $parts{without};

    return join "\n", map {"load_module $_;"} @modules;
}

sub _main ($dir, %parts) {
    my $modules = load_modules(%parts);
    my $master = $parts{master} // 1 ? 'on' : 'off';
    my $level = $ENV{TEST_NGINX_LOG_LEVEL} // $parts{log_level} // 'info';
    my $connections = $parts{connections} // 1024;

    my $state = $parts{stock} || $parts{main} =~ /\bregistry_state_path\b/
        ? ''
        : "registry_state_path $dir/registry;";

    return <<~"END";
        $modules
        master_process $master;
        worker_processes $parts{workers};
        pid $dir/nginx.pid;
        error_log $dir/error.log $level;
        env ASAN_OPTIONS;
        env UBSAN_OPTIONS;
        events { worker_connections $connections; }
        $state
        END
}

1;
