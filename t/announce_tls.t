# Entries are withdrawn over TLS as the watcher exits.  Where nginx itself has
# no TLS, nothing has set OpenSSL up before the watcher does.

use v5.36;

use lib 't/lib';
use Test::Registry;

my $ca = ca();
my $etcd = etcd(tls => $ca);
my $trust = 'ssl_trusted_certificate ' . $ca->file . ';';

for my $connection (qw(kept new)) {
    scenario "on a $connection connection" => sub {
        my $link = link_to($etcd->url);
        my $url = $link->url('https');
        my $entries = sub { scalar keys $etcd->list("/$connection")->%* };

        my $nginx = nginx(workers => 1, main => <<~"END");
            registry main etcd {
                server $url; $trust session_timeout 300s;
                announce /$connection address=:1;
            }
            END

        wait_until 'nginx is announced',
            sub { $nginx->registry->{announcements}[0]{key} };
        is $entries->(), 1, 'it has an entry';

        $link->cut->restore if $connection eq 'new';
        $nginx->stop;

        is $entries->(), 0, 'which goes when it stops';
    };
}

done_testing();
