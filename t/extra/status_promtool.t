# Prometheus's own tool accepts the metrics and the alert rules.

use v5.36;

use lib 't/lib';
use Test::Registry;

use List::Util qw(uniq);

sub passes ($name, @command) {
    my ($status, $output) = run_command(@command);

    return is $status, 0, "$name" . ($status ? ": $output" : '');
}

scenario 'the alert rules' => sub {
    passes 'are well formed', qw(promtool check rules conf/alerts.yml);
    passes 'fire when they should',
        qw(promtool test rules t/extra/status_alerts.yml);
};

scenario 'the metrics' => sub {
    my ($etcd, $address) = (etcd(), backends(1)->address);

    $etcd->put_many('/api/a' => $address, "/api/\"\\\n\xff" => '127.0.0.2:1');

    $etcd->put("/all/$_/a", $address)
        for "\xff", '\xFF', 'u:one@h', 'u:two@h';

    my $nginx = nginx(
        main => 'registry main etcd { server ' . $etcd->url . '; '
            . 'announce /a address=:1; announce /a address=:2; '
            . 'elect boss /boss address=:1; }',
        http => <<~'END',
            upstream api {
                registry_watch main /api;
                registry_watch main /api match=a=b;
                registry_rules main /rules;
                registry_watch main '/a"b\\c';
            }
            upstream all { registry_watch main /all select=$host; }
            END
        stream => 'upstream api { registry_watch main /api; }',
        server => 'location /metrics { registry_status prometheus; }',
    );

    $nginx->members_are($_, [ $address, '127.0.0.2:1' ], "$_ is listed")
        for qw(api stream:api);

    $nginx->listed('all');

    my $text = $nginx->get('/metrics?traffic=1')->{body};
    my @series = $text =~ /^(\w.*) \S+$/mg;

    passes 'pass the check', 'sh', '-c', 'promtool check metrics < "$0"',
        write_file(temp_dir() . '/metrics', $text);

    is scalar(uniq @series), scalar @series, 'no series comes twice';

    like $text, qr/^$_\{/m, "the rules' $_ is among them"
        for uniq read_file('conf/alerts.yml') =~ /\bnginx_registry_\w+/g;

    my $manual = read_file('docs/status.md');

    is_deeply [ grep { $manual !~ /`$_`/ }
            $text =~ /^# TYPE nginx_registry_(\w+)/mg ],
        [], 'the manual has each family';
};

done_testing();
