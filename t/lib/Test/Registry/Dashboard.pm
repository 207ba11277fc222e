package Test::Registry::Dashboard;

# An nginx whose dashboard is open in a browser.

use v5.36;

use Exporter qw(import);
use Test::More ();

use Test::Registry::Nginx qw(nginx);
use Test::Registry::Scope qw(on_leave);
use Test::Registry::Wait qw(eventually now);

our @EXPORT_OK = qw(dashboard registry_at rows shows);

my ($browser, $etcd);

sub use_with (@both) {
    ($browser, $etcd) = @both;

    return;
}

sub registry_at ($server, $name = 'main', $lines = '') {
    return "registry $name etcd { server " . $server->url . "; $lines }";
}

# "/" leads to the upstream "api".  The parts are those of nginx().
sub dashboard ($upstreams, %parts) {
    my $locations = delete $parts{locations} // '';

    my $nginx = nginx(
        main   => registry_at($etcd),
        http   => $upstreams,
        server => <<~"END",
            location /            { proxy_pass http://api; }
            location = /dashboard { registry_status html; }
            $locations
            END
        %parts,
    );

    # A graceful stop would wait for connections that the browser holds open.
    on_leave(sub { $nginx->signal_all('CONT')->stop('TERM') });

    $browser->point(0, 0)->visit($nginx->port, '/dashboard')->console;

    return $nginx;
}

# Rather than wait for each refresh, it prompts one, as a return to the tab
# does.
sub shows ($selector, $expected, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    my $prompted = now();

    return eventually(sub {
        if (now() - $prompted > 0.3) {
            $browser->evaluate(
                'document.dispatchEvent(new Event("visibilitychange"))');
            $prompted = now();
        }

        $browser->text($selector);
    }, $expected, $name);
}

sub rows () {
    return scalar $browser->texts('tbody tr')->@*;
}

1;
