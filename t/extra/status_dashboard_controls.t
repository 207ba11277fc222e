# The dashboard in use: its URL, the pointer, the focus, and a hung nginx.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Browser qw(browser);
use Test::Registry::Dashboard qw(dashboard registry_at rows shows);

my $etcd = etcd();
my $browser = browser();

Test::Registry::Dashboard::use_with($browser, $etcd);

sub query () {
    return $browser->evaluate('location.search');
}

# The top and the bottom of an element, in the window.
sub edges ($selector) {
    return $browser->evaluate(
        '(r => [r.top, r.bottom].map(Math.round))'
            . '(document.querySelector(arguments[0]).getBoundingClientRect())',
        $selector);
}

scenario 'the URL carries the filter and the view' => sub {
    $etcd->put_many(
        '/url/api/a'       => '127.0.1.1:80',
        '/url/api2/a'      => '127.0.1.2:80',
        '/url/all/cart/a'  => '127.0.1.3:80',
        '/url/all/carts/a' => '127.0.1.4:80',
    );

    my $nginx = dashboard(<<~'END');
        upstream api2 { registry_watch main /url/api2; }
        upstream api  { registry_watch main /url/api; }
        upstream all  { registry_watch main /url/all select=$arg_s; }
        END

    $browser->visit($nginx->port, '/dashboard?token=t');
    eventually \&rows, 4, 'everything';

    $browser->type('#filter', 'api 80');
    shows '#upstreams h3', "api\napi2", 'the exact name comes first';
    eventually \&query, '?token=t&q=api%2080', 'the filter';

    $browser->click('[data-key="http:api"] h3 a');
    shows '#upstreams h3', 'api', 'and can be picked';
    is query(), '?token=t&upstream=api', 'the name';

    $browser->back;
    shows '#upstreams h3', "api\napi2", 'Back';
    is $browser->evaluate('filter.value'), 'api 80', 'restores the field';

    $browser->back;
    eventually \&rows, 4, 'the typing was one step';

    $browser->click('.services [data-key="cart"]');
    shows 'td.address', '127.0.1.3:80', 'a service can be picked';

    $browser->visit($nginx->port, '/dashboard' . query());
    shows 'td.address', '127.0.1.3:80', 'the link can be shared';

    $browser->click('nav [data-key="service"]');
    eventually \&rows, 2, 'and the choice undone';

    $browser->visit($nginx->port, '/dashboard?view=changes&q=127.0.1.2');
    shows 'h2', 'RECENT CHANGES', 'a link to a view';
    shows '#changes', qr{^[^/]* 127.0.1.2:80 joined /url/api2/a\z}, 'filtered';
};

scenario 'more than ten changes' => sub {
    my $nginx = dashboard('upstream api { registry_watch main /many; }');

    $nginx->listed;
    $etcd->put("/many/$_", "127.0.2.$_:80") for 1 .. 7;
    eventually sub { scalar $nginx->members('api')->@* }, 7, 'some join';
    $etcd->del_prefix('/many/');

    shows '#changes a', 'Show all 14 changes', 'and leave';
    is scalar $browser->texts('#changes .detail')->@*, 10, 'ten at first';

    $browser->click('#changes a');
    is scalar $browser->texts('#changes .detail')->@*, 14, 'then all';
};

scenario 'the pointer and the focus' => sub {
    $etcd->put_many('/still/top/a' => '127.0.3.9:80',
        map { ("/still/api/$_" => "127.0.3.$_:80") } 2 .. 4);

    dashboard(<<~'END');
        upstream above { registry_watch main /still/top; }
        upstream api   { registry_watch main /still/api; }
        upstream below { registry_watch main /still/top; }
        END

    my $row = 'tr[data-key$="/api/3"]';
    my $api = '[data-key="http:api"]';

    eventually \&rows, 5, 'drawn';

    my $edges = edges($row);

    $browser->point(600, $edges->[0] + 10);
    $browser->evaluate(
        '(window.chosen = document.querySelector(arguments[0])).focus()',
        "$row a");

    $etcd->put('/still/api/1', '127.0.3.1:0');
    $etcd->del($_) for qw(/still/api/2 /still/top/a);

    shows '#verdict', '2 upstreams down 1 faulty entry', 'much changes';
    is_deeply edges($row), $edges, 'the row under the pointer stays';
    is $browser->text('#upstreams h3'), "above\napi\nbelow", 'as do the cards';
    is $browser->text("$api td:first-child"),
        "gone\nserving\nserving\nexcluded", 'and the rows, which are current';

    $etcd->put('/still/top/a', '127.0.3.9:80');

    shows '#verdict', qr/^4 serving/, 'what is above it shrinks';
    is_deeply edges($row), $edges, 'and it still stays';

    $browser->point(0, 0);
    shows '#upstreams h3', "api\nabove\nbelow", 'then trouble comes first';
    is $browser->text("$api td:first-child"), "excluded\nserving\nserving",
        'among the rows too';
    ok $browser->evaluate('document.activeElement === window.chosen'),
        'the focus has survived it all';
};

scenario 'nginx hangs, and goes' => sub {
    $etcd->put_many(map { ("/hang/$_" => "127.0.4.$_:80") } 1 .. 25);

    my $nginx = dashboard('upstream api { registry_watch main /hang; }');

    shows '#verdict .ok', '25 serving in 1 upstream', 'green';

    $browser->resize(400, 600)->evaluate('scrollTo(0, 900)');
    $nginx->signal_all('STOP');

    # It comes unprompted, and before the request is given up.
    eventually sub { $browser->text('#failure') },
        qr/^nginx does not answer, so this page is out of date/, 'a warning';
    is $browser->text('#verdict .ok'), '', 'nothing is green';
    cmp_ok $browser->evaluate('scrollY'), '>', 600, 'far down the page';
    is edges('#failure')->[1], 600, 'it is in view';

    $browser->resize(1360, 800);
    $nginx->signal_all('CONT');
    shows '#failure', '', 'it answers again';

    $nginx->stop('TERM');
    shows '#failure', qr/cannot be read .* out of date/, 'nginx is gone';

    $nginx->start;
    shows '#failure', '', 'and back';
};

scenario 'it can be paused' => sub {
    dashboard('upstream api { registry_watch main /pause; }');

    shows '#upstreams h3', 'api', 'shown';

    $browser->click('#pause');
    $etcd->put('/pause/a', '127.0.0.2:1');

    shows '#failure', qr/^Paused/, 'it says so';
    stays \&rows, 0, 'nothing moves', 3;

    $browser->click('#pause');
    eventually \&rows, 1, 'until it is resumed';
};

scenario '10,000 members' => sub {
    my $file = write_file(temp_dir() . '/members',
        (map {"127.0.0.2:$_\n"} 10_001 .. 20_000), "127.9.9.9:0\n");

    my $nginx = dashboard("upstream api { registry_watch main $file; }",
        main => 'registry main file { }');

    shows '#verdict', qr/^10,000 serving in 1 upstream/, 'all are counted';
    shows '.more', qr/^25 of 10,001 shown/, 'a few are drawn';
    shows 'tbody tr:first-child', qr/^excluded 127.9.9.9:0/, 'trouble first';

    $browser->click('.more button');
    eventually \&rows, 225, 'more on request';

    $browser->type('#filter', ':19999');
    shows 'tbody', qr/^serving 127.0.0.2:19999 [^\n]*\z/, 'a filter finds any';

    $browser->type('#filter', '127.0.0.2:15000');
    shows 'td.address', '127.0.0.2:15000', 'and so does a lookup';
};

done_testing();
