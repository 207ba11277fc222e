# What the dashboard shows, in headless Chromium.  With
# TEST_REGISTRY_SCREENSHOTS set to a folder, pictures of it are left there.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Browser qw(browser);
use Test::Registry::Dashboard qw(dashboard registry_at rows shows);

my $etcd = etcd();
my $browser = browser();

Test::Registry::Dashboard::use_with($browser, $etcd);

sub picture ($name) {
    my $dir = $ENV{TEST_REGISTRY_SCREENSHOTS} or return;

    return $browser->screenshot("$dir/$name.png");
}

sub brightness ($property) {
    my $color = $browser->evaluate(
        'getComputedStyle(document.body)[arguments[0]]', $property);

    return ($color =~ /(\d+)/)[0] > 127 ? 'light' : 'dark';
}

sub overflowing () {
    return $browser->evaluate(<<~'END');
        [...document.querySelectorAll('html, .card, td, dd')]
            .filter(e => e.scrollWidth > e.clientWidth + 1)
            .map(e => e.innerText)
        END
}

scenario 'an incident' => sub {
    my $fleet = backends(8, faults => 1);
    my @at = $fleet->addresses;
    my $away = link_to($etcd->url)->cut;

    $etcd->put_many(
        (map { ("/services/api/api-$_" => "$at[$_] version=v1") } 0 .. 2),
        '/services/api/api-3' => "$at[3] version=v2",
        '/rules/api/canary'   => 'version=v2 share=10%',
        (map { ("/services/search/search-$_" => $at[$_]) } 4, 5),
        (map { ("/services/web/web-$_"       => $at[$_]) } 6, 7),
    );
    $fleet->fail(@at[ 1, 5 ]);

    my $nginx = dashboard(<<~'END',
        upstream web { registry_watch main /services/web; }
        upstream search {
            registry_watch main /services/search;
            registry_check type=http timeout=5s;
        }
        upstream api {
            registry_watch main /services/api max_fails=0;
            registry_rules main /rules/api;
            registry_outliers eject=5m;
        }
        upstream billing { registry_watch east /services/billing; }
        END
        main      => registry_at($etcd) . registry_at($away, 'east'),
        locations => <<~'END');
            location /web    { proxy_pass http://web; }
            location /search { proxy_pass http://search; }
            END

    my @load = map { $nginx->traffic($_, clients => 1, pause => 0.02) }
        qw(/ /web /search);

    shows 'tr', qr{^ejected \Q$at[1]\E .* Ejected for another \d+ s: it fail}m,
        'an ejection';
    shows 'tr', qr{^ejected .* 0 [1-9]\d* [\d.,]+ ms$}m, 'with its 5xx';
    shows 'tr', qr{^excluded \Q$at[5]\E .* check\. Cause: status 503}m,
        'the cause of a failed check';
    shows '.rule',
        qr{^rule version=v2 share=10% 10% of the requests are for \Q$at[3]\E},
        'a share';
    shows 'tr', qr{^serving \Q$at[3]\E .* Rule: version=v2 share=10%}m,
        'and on its member';
    shows 'tr',
        qr{^serving \Q$at[6]\E \S+ 1 [1-9][\d.]* [1-9][\d,]* 0 0 [\d.,]+ ms$}m,
        'weight, rate, requests, errors and latency';
    shows '#upstreams h3', "billing\napi\nsearch\nweb", 'the worst comes first';
    shows '#verdict', '1 upstream down 1 upstream degraded '
        . '1 registry in trouble 1 faulty entry', 'the header';
    shows '[data-key="http:billing"]',
        qr/no members because nginx cannot read the registry east/,
        'an upstream whose registry is down';
    shows '#registries', qr/^east etcd .* Last error: \w.* main etcd connected/,
        'that registry comes first';

    for my $width (400, 1440) {
        $browser->resize($width, $width == 400 ? 1900 : 1160);

        for my $case ([qw(dark light)], [qw(light dark)]) {
            $browser->prefer($case->[0]);

            is_deeply [ map { brightness($_) } qw(backgroundColor color) ],
                $case, "the $case->[0] scheme, $width wide";
            picture("$width-$case->[0]");
        }

        is_deeply overflowing(), [], 'nothing is cut off';
    }

    $_->stop for @load;

    my %leads = (down => 'billing', degraded => 'api', faulty => 'search');

    for my $show (sort keys %leads) {
        $browser->click(qq{#verdict [href*="$show"]});
        shows '#upstreams h3', $leads{$show}, "the count of $show leads to it";
    }

    is rows(), 1, 'and to the faulty entry alone';

    $browser->click('#verdict [href*="registries"]');
    shows 'h2', 'REGISTRIES', 'that of the registries too';
    is_deeply $browser->console, [], 'no error and no policy violation';
};

scenario 'it says who serves as the workers have it' => sub {
    my ($spare, $fixed) = backends(2)->addresses;
    my @dead = map { "127.0.0.$_:" . free_port() } 1, 2;

    $etcd->put_many(
        '/who/api/a'      => $dead[0],
        '/who/api/b'      => qq({"address": "$spare", "backup": true}),
        '/who/api/c'      => '{"address": "127.0.9.4:80", "down": true}',
        '/who/api/d'      => '127.0.9.5:80',
        '/who/rules/a'    => '127.0.9.5 drain',
        '/who/only/a'     => $dead[1],
        '/who/all/cart/a' => $spare,
        '/who/all/shop/a' => $spare,
    );

    my $nginx = dashboard(<<~"END",
        upstream api {
            registry_watch main /who/api fail_timeout=1h;
            registry_rules main /who/rules;
        }
        upstream only  { registry_watch main /who/only fail_timeout=1h; }
        upstream fixed { registry_watch main /who/none; server $fixed; }
        upstream all   { registry_watch main /who/all select=\$arg_s; }
        END
        workers   => 1,
        locations => 'location /only { proxy_pass http://only; }');

    shows '#verdict .ok', '5 serving in 4 upstreams', 'green at first';
    shows 'tr', qr{^waiting \Q$spare\E .* Waits while others}m, 'a backup';
    shows 'tr', qr{^down 127.0.9.4:80 .* marked as down}m, 'down';
    shows 'tr', qr{^rule 127.0.9.5:80 .* Rule: 127.0.9.5 drain}m, 'a rule';
    shows '[data-key="http:fixed"]',
        qr{^fixed ok http 1 serving (?!.*Nobody).* serving \Q$fixed\E static},
        'a static server is somebody';

    $nginx->get($_) for qw(/ /only);
    $etcd->del('/who/all/shop/a');
    $etcd->put('/who/rules/b', '127.0.9.5:99999 down');

    shows 'tr', qr{^failed \Q$dead[0]\E .* max_fails holds it}m, 'max_fails';
    shows 'tr', qr{^serving \Q$spare\E /who/api/b}m, 'the backup serves';
    shows 'tr', qr{^failing \Q$dead[1]\E .* are failing}m, 'an only server';
    shows '.services', 'Services shop: nobody cart: 1', 'a vanished service';
    shows '#verdict', '3 upstreams degraded 1 ignored rule', 'no longer green';

    $browser->click('#verdict [href*="rules"]');
    shows '.rule', qr/^ignored rule \S+ down its port must be/, 'a bad rule';
    shows '#upstreams h3', 'api', 'to which the count leads';
};

scenario 'fail_open, and stream' => sub {
    $etcd->put('/open/a', '127.0.0.1:' . free_port());

    dashboard(
        'upstream api { registry_watch main /open; registry_check fail_open; }',
        stream => 'upstream api { registry_watch main /open; }');

    shows '[data-key="http:api"] tr',
        qr/^serving .* only fail_open keeps it\. Cause: .*refused/m,
        'the cause';
    shows '#verdict', '1 upstream degraded', 'the header is not green';
    shows '[data-key="stream:api"] .title', 'api ok stream 1 serving',
        'its namesake in stream';
};

scenario 'a narrow window' => sub {
    my $long = 'x' x 190;

    $etcd->put("/long/$long", "127.0.0.2:1 note=" . 'y' x 200);

    dashboard('upstream api { registry_watch main /long; }',
        main => registry_at($etcd, 'main', "announce /$long address=:1;"));

    shows 'td.key', qr{^/long/$long}, 'a long key is whole';

    for my $width (1000, 400) {
        $browser->resize($width, 800);
        is_deeply overflowing(), [], "nothing is cut off at $width";
    }

    $browser->click('nav [href*="registries"]');
    shows '#registries', qr{Announced /$long}, 'the registries';
    cmp_ok $browser->evaluate('byId("registries").getBoundingClientRect().top'),
        '<', 400, 'are in view';
    is_deeply overflowing(), [], 'and whole';

    $browser->resize(1360, 800);
};

scenario 'markup is only text' => sub {
    my $markup = '<img src=x onerror="document.title=1"></script><b>';

    $etcd->put_many(
        "/markup/$markup"  => '127.0.0.2:0',
        "/markup/2$markup" => '{"address": "127.0.0.2:1", '
            . '"metadata": {"<i>": "<u>x</u>"}}',
    );

    $etcd->put('/marked/a', $markup);

    my $nginx = dashboard('upstream api { registry_watch main /markup; '
            . 'registry_rules main /marked; }');

    shows '.rule', qr/^ignored rule <img src=x/, 'in a rule';
    shows 'tr', qr{^excluded \S+ /markup/\Q$markup\E}m, 'in an exclusion';
    shows 'tr', qr{^serving \S+ /markup/2\Q$markup\E .*<i>=<u>x</u>}m,
        'in a member';

    $etcd->put("/markup/3$markup", '127.0.0.2:3');

    shows '#changes', qr/3\Q$markup\E/, 'in a change';

    $browser->visit($nginx->port, '/dashboard?service=%3Cb%3E&q=%3Ci%3E');
    shows 'nav', qr/Only service <b>/, 'in the URL';
    is_deeply $browser->console, [], 'nothing is refused';

    $browser->visit($nginx->port, '/dashboard');
    eventually \&rows, 3, 'with all of it on the page';
    is_deeply $browser->texts('img, b, i, u'), [], 'no element is made of it';

    like $nginx->get('/dashboard')->{headers}{'content-security-policy'},
        qr/^default-src 'none'; script-src(?: 'sha256-[^']+')+;/,
        'only the page\'s own scripts may run';
};

scenario 'a leader that is given by name is no fault' => sub {
    $etcd->put_many(
        '/db/leader'    => 'a',
        '/db/members/a' => '127.0.0.2:1',
        '/db/members/b' => '127.0.0.2:2',
    );

    dashboard('upstream api { registry_watch main /db/leader leader; }');

    shows 'tr', qr{/db/members/b It is not the leader}, 'the standby';
    shows '#verdict', '1 serving in 1 upstream', 'all is well';
};

scenario 'members that a server line takes out' => sub {
    my $dns = dns()->put('both.test', [qw(127.0.7.1 127.0.7.2)]);

    $etcd->put_many('/out/a' => '127.0.7.1:80', '/out/b' => 'both.test:80');

    dashboard(
        'upstream api { registry_watch main /out; server 127.0.7.1 down; }',
        main => registry_at($etcd, 'main', "resolver ${\ $dns->address};"));

    shows 'tr', qr{^excluded 127.0.7.1:80 /out/a A server line with down}m,
        'a member';
    shows 'tr',
        qr{^serving both.test:80 127.0.7.2:80 .* takes out 127.0.7.1:80}m,
        'one address of a name';
    shows '#verdict', '1 serving in 1 upstream', 'neither is a fault';
};

scenario 'every reason has its words' => sub {
    my ($enum) = read_file('src/record/ngx_registry_record.h')
        =~ /NGX_REGISTRY_ADMITTED = 0,(.*?)NGX_REGISTRY_REASONS/s;
    my ($troubles) = read_file('src/status/ngx_registry_report_health.c')
        =~ /"zone_full"\),(.*?)\}/s;

    dashboard('upstream api { registry_watch main /none; }');

    is_deeply $browser->evaluate('Object.keys(REASONS)'),
        [ map {lc} $enum =~ /NGX_REGISTRY_(\w+)/g ], 'of an exclusion';
    is_deeply $browser->evaluate('Object.keys(TROUBLES)'),
        [ $troubles =~ /"(\w+)"/g ], 'of an upstream';
};

scenario 'it shows the role and the leader' => sub {
    my $dead = free_port();
    my $lease = $etcd->grant(300);

    $etcd->put('/boss/rival', '127.0.7.1:80', $lease);

    dashboard('upstream api { registry_watch main /boss leader; }',
        main => registry_at($etcd, 'main', <<~"END"));
            announce /sick address=:$dead check=tcp;
            announce /fleet address=:1;
            elect jobs /boss address=:1;
            END

    shows '#registries', qr{/sick not registered Its check fails: \w},
        'why an entry is not announced';
    shows '#registries',
        qr{Announced /fleet Election jobs standby 127.0.7.1:80 leads},
        'while another leads';

    $etcd->revoke($lease);

    shows '#registries', qr/jobs active 127.0.0.1:1 leads, in term \d+/,
        'and when nginx does';
};

done_testing();
