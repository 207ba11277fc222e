# registry_status html, in headless Chromium.  With TEST_REGISTRY_SCREENSHOTS
# set to a folder, pictures of the page are left there.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Browser qw(browser);

my $etcd = etcd();
my $browser = browser();

sub dashboard ($upstreams, %parts) {
    my $nginx = nginx(
        main => 'registry main etcd { session_timeout 4s; server '
            . $etcd->url . '; }',
        http   => $upstreams,
        server => <<~'END',
            location /            { proxy_pass http://api; }
            location = /dashboard { registry_status html; }
            END
        %parts,
    );

    # A graceful stop would wait for connections that the browser holds open.
    on_leave(sub { $nginx->stop('TERM') });

    $browser->visit($nginx->port, '/dashboard')->console;

    return $nginx;
}

sub shows ($selector, $expected, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually sub { $browser->text($selector) }, $expected, $name;
}

sub rows () {
    return $browser->evaluate('document.querySelectorAll("tbody tr").length');
}

sub picture ($name) {
    my $dir = $ENV{TEST_REGISTRY_SCREENSHOTS} or return;

    return $browser->screenshot("$dir/$name.png");
}

sub brightness ($property) {
    my $color = $browser->evaluate(
        'getComputedStyle(document.body)[arguments[0]]', $property);

    return ($color =~ /(\d+)/)[0] > 127 ? 'light' : 'dark';
}

scenario 'it says why a server gets no traffic' => sub {
    my @up = backends(3)->addresses;

    $etcd->put_many(
        '/services/api/a' => qq({"address": "$up[0]", "weight": 3}),
        '/services/api/b' => qq({"address": "$up[1]", "weight": 2}),
        '/services/api/c' => $up[2],
        '/services/api/d' => '{"address": "127.0.9.4:8080", "down": true}',
        '/services/api/e' => '127.0.9.5:0',
        '/services/api/f' => '0.0.0.0:8080',
        '/services/search/a' => '127.0.8.1:9200',
        '/services/search/b' => '{"address": "127.0.8.2:9200", "backup": true}',
    );

    my $nginx = dashboard(<<~'END');
        upstream api    { registry_watch main /services/api; }
        upstream search { registry_watch main /services/search; }
        END

    shows '#verdict', '6 members in 2 upstreams 2 faulty entries', 'a summary';
    shows '#registries', qr/^main etcd connected .* Protocol (?:gRPC|JSON)/,
        'the registry';
    shows 'tr', qr{^excluded 127.0.9.5:0 \S+/e It registered port 0}m,
        'an exclusion, in words';
    shows 'tr', qr{^down 127.0.9.4:8080 .* says that it is down}m, 'down';
    shows 'tr', qr{^backup 127.0.8.2:9200 .* Waits while others}m, 'a backup';

    my $traffic = $nginx->traffic;

    $etcd->put('/services/search/c', '127.0.8.3:9200');

    shows 'tr', qr{^up 127.0.8.3:9200}m, 'it refreshes itself';
    shows '#changes li:first-child', qr/search .*127\.0\.8\.3/, 'the change';
    shows 'tr', qr{^up \Q$up[0]\E \S+ 3 [1-9][\d.,]* [1-9][\d,]* 0$}m,
        'weight, rate, requests and failures';

    for my $case ([qw(light dark)], [qw(dark light)]) {
        $browser->prefer($case->[0]);

        is_deeply [ map { brightness($_) } qw(backgroundColor color) ], $case,
            "the $case->[0] scheme";
        picture($case->[0]);
    }

    $traffic->stop;

    $browser->resize(400, 800);
    is $browser->evaluate('document.documentElement.scrollWidth'), 400,
        'it fits a phone';
    picture('narrow');
    $browser->resize(1360, 800)->prefer('light');

    $browser->type('#filter', 'PORT_ZERO');
    shows 'tbody', qr{^excluded 127.0.9.5:0 [^\n]*port_zero\z}, 'a filter';
    is rows(), 1, 'leaves one row';

    $browser->type('#filter', 'search 9200');
    eventually \&rows, 3, 'a filter of two words';

    $browser->type('#filter', '127.9.9.9');
    shows '#upstreams', qr/not registered under any path/, 'an unknown server';

    is_deeply $browser->console, [], 'no error and no policy violation';

    $browser->visit($nginx->port, '/dashboard?upstream=search');
    shows '#upstreams h3', 'search', 'one upstream alone';
};

scenario 'markup is only text' => sub {
    my $markup = '<img src=x onerror="document.title=1"></script><b>';

    $etcd->put_many(
        "/markup/$markup"  => '127.0.0.2:0',
        "/markup/2$markup" => '{"address": "127.0.0.2:1", '
            . '"metadata": {"<i>": "<u>x</u>"}}',
    );

    my $nginx = dashboard('upstream api { registry_watch main /markup; }');

    shows 'tr', qr{^excluded \S+ /markup/\Q$markup\E}m, 'in an exclusion';
    shows 'tr', qr{^up \S+ /markup/2\Q$markup\E .*<i>=<u>x</u>}m, 'in a member';

    $etcd->put("/markup/3$markup", '127.0.0.2:3');

    shows '#changes', qr/3\Q$markup\E/, 'in a change';
    is_deeply $browser->texts('img, b, i, u'), [], 'no element is made of it';
    is_deeply $browser->console, [], 'and nothing is refused';

    like $nginx->get('/dashboard')->{headers}{'content-security-policy'},
        qr/^default-src 'none'; script-src(?: 'sha256-[^']+')+;/,
        'only the page\'s own scripts may run';
};

scenario 'trouble shows' => sub {
    my $link = link_to($etcd->url);
    my $dead = '127.0.0.1:' . free_port();

    $etcd->put('/trouble/a', $dead);

    my $nginx = dashboard(<<~'END',
        upstream api   { registry_watch main /trouble; }
        upstream empty { registry_watch main /nobody; }
        END
        main => 'registry main etcd { session_timeout 4s; server '
            . $link->url . '; }');

    shows '#verdict', '1 upstream with nobody to serve', 'an empty upstream';
    shows '#upstreams h3', "empty\napi", 'comes first';

    my $traffic = $nginx->traffic('/', clients => 1, pause => 0.1);

    shows 'tr', qr/^up \Q$dead\E .* Requests to it are failing/m, 'failures';

    $traffic->stop;
    $link->cut;

    shows '#registries', qr/^main etcd disconnected .* Last error: \w/,
        'a lost registry';
    shows '#upstreams', qr/The watch on main is disconnected/, 'and its watch';
    shows 'tr', qr/Requests to it are failing/, 'failures are not forgotten';
    picture('trouble');

    $nginx->stop('TERM');
    shows '#failure', qr/out of date/, 'nginx is gone';

    $nginx->start;
    shows '#failure', '', 'and back';
};

scenario 'a leader that is given by name is no fault' => sub {
    $etcd->put_many(
        '/db/leader'    => 'a',
        '/db/members/a' => '127.0.0.2:1',
        '/db/members/b' => '127.0.0.2:2',
    );

    dashboard('upstream api { registry_watch main /db/leader leader; }');

    shows 'tr', qr{/db/members/b It is not the leader}, 'the standby';
    shows '#verdict', '1 member in 1 upstream', 'all is well';
};

scenario 'members that a server line takes out' => sub {
    my $dns = dns()->put('both.test', [qw(127.0.7.1 127.0.7.2)]);

    $etcd->put_many('/out/a' => '127.0.7.1:80', '/out/b' => 'both.test:80');

    dashboard(
        'upstream api { registry_watch main /out; server 127.0.7.1 down; }',
        main => 'registry main etcd { server ' . $etcd->url
            . '; resolver ' . $dns->address . '; }');

    shows 'tr', qr{^excluded 127.0.7.1:80 /out/a A server line with down}m,
        'a member';
    shows 'tr', qr{^up both.test:80 127.0.7.2:80 .* takes out 127.0.7.1:80}m,
        'one address of a name';
    shows '#verdict', '1 member in 1 upstream', 'neither is a fault';
};

scenario 'every reason has its words' => sub {
    my ($enum) = read_file('src/record/ngx_registry_record.h')
        =~ /NGX_REGISTRY_ADMITTED = 0,(.*?)NGX_REGISTRY_REASONS/s;

    dashboard('upstream api { registry_watch main /none; }');

    is_deeply $browser->evaluate('Object.keys(REASONS)'),
        [ map {lc} $enum =~ /NGX_REGISTRY_(\w+)/g ], 'in the script';
};

scenario 'it can be paused' => sub {
    my $nginx = dashboard('upstream api { registry_watch main /pause; }');

    shows '#upstreams h3', 'api', 'shown';

    $browser->click('#pause');
    $etcd->put('/pause/a', '127.0.0.2:1');

    stays \&rows, 0, 'nothing moves', 3;

    $browser->click('#pause');
    eventually \&rows, 1, 'until it is resumed';
};

scenario '10,000 members' => sub {
    my $file = write_file(temp_dir() . '/members',
        (map {"127.0.0.2:$_\n"} 10_001 .. 20_000), "127.9.9.9:0\n");

    my $nginx = dashboard("upstream api { registry_watch main $file; }",
        main => 'registry main file { }');

    shows '#verdict', qr/^10,000 members in 1 upstream/, 'all are counted';
    shows '.more', qr/^25 of 10,001 shown/, 'a few are drawn';
    shows 'tbody tr:first-child', qr/^excluded 127.9.9.9:0/, 'trouble first';
    picture('large');

    $browser->click('.more button');
    eventually \&rows, 225, 'more on request';

    $browser->type('#filter', ':19999');
    shows 'tbody', qr/^up 127.0.0.2:19999 [^\n]*\z/, 'the filter finds any';
    is rows(), 1, 'and only that';
};

scenario 'it shows the role and the leader' => sub {
    my $lease = $etcd->grant(300);

    $etcd->put('/boss/rival', '127.0.7.1:80', $lease);

    dashboard('upstream api { registry_watch main /boss leader; }',
        main => 'registry main etcd { server ' . $etcd->url . '; '
            . 'announce /fleet address=:1; elect jobs /boss address=:1; }');

    shows '#registries',
        qr{Announced /fleet Election jobs standby 127.0.7.1:80 leads},
        'while another leads';

    $etcd->revoke($lease);

    shows '#registries', qr/jobs active 127.0.0.1:1 leads, in term \d+/,
        'and when nginx does';
};

done_testing();
