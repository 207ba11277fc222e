# Looking up an address in the dashboard never gives a false answer.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Browser qw(browser);
use Test::Registry::Dashboard qw(dashboard registry_at rows shows);

my $etcd = etcd();
my $browser = browser();

Test::Registry::Dashboard::use_with($browser, $etcd);

sub answers ($typed, $answer, $keys) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    $browser->type('#filter', $typed);

    return eventually sub {
        join ' | ', $browser->text('#answer'),
            join ' ', sort $browser->texts('td.key > :first-child')->@*;
    }, qr/^$answer \| \Q$keys\E\z/, $typed;
}

my $ABSENT = 'is not registered under any path that nginx watches';

scenario 'what an address finds' => sub {
    my $dns = dns()->put('app.test', ['127.0.0.20']);

    $etcd->put_many(
        '/api/short'        => '127.0.0.11:80',
        '/api/long'         => '127.0.0.110:80',
        '/api/zero'         => '127.0.0.12:0',
        '/api/six'          => '[::1]:80',
        '/api/name'         => 'app.test:80',
        '/web/com.shop.Pay' => '127.0.0.30:80',
        '/web/127.0.0.31'   => '127.0.0.32:80',
    );

    my $nginx = dashboard(<<~'END',
        upstream api { registry_watch main /api; server 127.0.0.13:81; }
        upstream web { registry_watch main /web; }
        END
        main => registry_at($etcd, 'main', 'resolver ' . $dns->address . ';'));

    shows '#verdict', qr/^7 serving/, 'listed';

    answers '127.0.0.11', '127.0.0.11 serves in api.', '/api/short';
    answers '127.0.0.12:8080', '\S+ is known but does not serve in api.',
        '/api/zero';
    answers '.11', '', '/api/short';
    answers 'HTTP://me@127.0.0.110:80/a?b', '127.0.0.110:80 serves in api.',
        '/api/long';
    answers '"127.0.0.11:80",', '127.0.0.11:80 serves in api.', '/api/short';
    answers '0:0::1',           '\S+ serves in api.',           '/api/six';
    answers 'APP.test',         'app.test serves in api.',      '/api/name';
    answers '127.0.0.20:80', '127.0.0.20:80 serves in api.', '/api/name';
    answers '127.0.0.13', '127.0.0.13 serves in api.',
        'static server 127.0.0.13:81';
    answers 'com.shop.pay',  '',                    '/web/com.shop.Pay';
    answers 'api port_zero', '',                    '/api/zero';
    answers '127.0.0.1',     "127.0.0.1 $ABSENT.",  '';
    answers 'pp.test:80',    '.* by that name .*',  '';
    answers '127.0.0.31', ".* $ABSENT.* only mentions it.", '/web/127.0.0.31';
    answers '127.0.0.11:99999', '\S+ is not a valid address.', '';
    answers '127.0.0.011',      '\S+ is not a valid address.', '';
    answers '127.0.0.0/24',     '',                            '';
    answers 'client: 127.0.0.1, upstream: "http://127.0.0.11:80/"',
        '127.0.0.11:80 serves in api. Show it in every upstream', '';
    answers '127.0.0.11:8',     ".* $ABSENT. Try any port",    '';

    $browser->click('#answer a');
    shows '#answer', '127.0.0.11 serves in api.', 'on any port';

    $browser->visit($nginx->port, '/dashboard?upstream=api');
    shows '#upstreams h3', 'api', 'one upstream alone';
    answers '127.0.0.30', '\S+ serves in web. Show it in every upstream', '';

    $browser->click('#answer a');
    shows 'td.address', '127.0.0.30:80', 'which leads to it';

    $etcd->del('/web/com.shop.Pay');
    $browser->point(0, 0);
    shows '#answer', qr/$ABSENT/, 'the answer follows the registry';

    $etcd->put('/web/junk', '{');
    shows '#answer', qr/cannot tell .* web: no address can be read in 1 entry/,
        'an entry that cannot be read';
};

scenario 'only a part of what is found serves' => sub {
    my ($good) = backends(1)->addresses;
    my ($host, $port) = split /:/, $good;
    my $dns = dns()->put('two.test', [ $host, '127.0.8.9' ]);

    $etcd->put_many(
        '/part/name/a'  => "two.test:$port",
        '/part/ports/a' => '127.0.8.1:80',
        '/part/ports/b' => '127.0.8.1:0',
        '/part/dead/a'  => "127.0.8.2:$port",
    );

    my $main = registry_at($etcd, 'main', "resolver ${\ $dns->address};");
    my $nginx = dashboard(<<~"END",
        upstream api { registry_watch main /part/name fail_timeout=1h; }
        upstream out {
            registry_watch main /part/name;
            server 127.0.8.9:$port down;
        }
        upstream ports { registry_watch main /part/ports; }
        upstream dead  { registry_watch main /part/dead; }
        END
        main      => $main,
        workers   => 1,
        locations => 'location /dead { proxy_pass http://dead; }');

    shows '#verdict', qr/^4 serving/, 'listed';
    $nginx->get($_) for qw(/ / /dead);

    answers '127.0.8.9', '\S+ is known but does not serve in api, out.',
        "/part/name/a /part/name/a static server 127.0.8.9:$port";
    shows 'td:first-child', "failed\ndown\ndown", 'the rows say why';
    answers $host, '\S+ serves in api, out.', '/part/name/a /part/name/a';
    answers '127.0.8.1:0', '\S+ is known but does not serve in ports.',
        '/part/ports/b';
    answers '127.0.8.1', '\S+ serves with only some of its entries in ports.',
        '/part/ports/a /part/ports/b';
    answers '127.0.8.2', '\S+ gets requests but fails them in dead.',
        '/part/dead/a';

    $nginx = dashboard(<<~"END", main => $main);
        upstream api { registry_watch main /part/name; registry_check; }
        upstream few { registry_watch main /part/name allow=$host; }
        END

    shows '#verdict', qr/^2 serving/, 'names that have lost an address';
    answers '127.0.8.9',
        'nginx cannot tell .* api: the host name .* few: the host name .*', '';
};

scenario 'the registry is away' => sub {
    my $link = link_to($etcd->url)->cut;

    dashboard('upstream api { registry_watch main /away; }',
        main => registry_at($link, 'main', 'session_timeout 4s;'));

    answers '127.0.0.9', 'nginx cannot tell .* has not been listed yet.', '';

    $link->restore;
    shows '#answer', qr/$ABSENT/, 'once it is listed';

    $link->cut;
    shows '#answer', qr/cannot tell .* may have changed/, 'and away again';
};

scenario 'the zone is full' => sub {
    my $file = write_file(temp_dir() . '/members',
        map {"127.0.0.2:$_\n"} 1 .. 20_000);

    dashboard("upstream api { registry_watch main $file; }",
        main => 'registry main file { zone_size 1m; }');

    answers '127.0.0.9', 'nginx cannot tell .* do not fit in the zone.', '';
};

done_testing();
