# Each page of docs/how-to/ keeps its promise, by its own configuration and
# commands.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Guide qw(guide);

use List::Util qw(mesh);

my @MEMBERS = map {"10.0.0.$_:9000"} 5 .. 7;

# The page's members are @at, and its etcd is $etcd.
sub page ($name, $etcd, @at) {
    return guide($name, mesh([ @MEMBERS[ keys @at ] ], \@at),
        map { $_ => $etcd->address } '127.0.0.1:2379', '10.0.1.1:2379');
}

sub register ($etcd, @at) {
    $etcd->put('/services/api/' . ('a' .. 'c')[$_], $at[$_]) for keys @at;
}

# nginx does not send these a second time.
sub posts ($nginx) {
    return $nginx->traffic(
        sub ($) { $nginx->who('/', method => 'POST', body => 'order') },
        pause => 0.01);
}

scenario 'a first upstream' => sub {
    my ($etcd, $at) = (etcd(), backends(1)->address);
    my $page = page('first-upstream', $etcd, $at);

    local $ENV{ETCDCTL_ENDPOINTS} = $etcd->url;

    my %included = (
        'modules-enabled' => $page->block('sh', 'tee') =~ s/.*'(.*)'.*/$1/sr,
        'conf.d'          => $page->block('nginx', 'upstream'),
    );

    my $nginx = $page->start($page->block('nginx') =~ s/^user .*//mr
            =~ s{include /etc/nginx/(\S+)/\*[.]conf;}{$included{$1}}gr);

    $page->prints_as_shown('http_code', 'nobody answers at first');

    $page->run('etcdctl put');
    $nginx->answers_are('/', [$at], 'the server answers');

    $page->run('etcdctl del');
    $nginx->answers_are('/', ['status 502'], 'it is taken out');
    $page->prints_as_shown('grep member', 'the log tells of both');

    $page->run('etcdctl put');
    $nginx->answers_are('/', [$at], 'it is back');

    $etcd->crash;
    is $nginx->who, $at, 'it serves while etcd is down';
    $nginx->restart->answers_are('/', [$at], 'and after a restart');
};

scenario 'registering a service' => sub {
    my ($etcd, $backends) = (etcd(), backends(4));
    my ($forgotten, @at) = $backends->addresses;
    my $page = page('register-a-service', $etcd, @at);
    my $nginx = $page->start;

    my $begin = sub ($script) {
        return $page->shell($page->block('sh', 'export') . $script);
    };

    $etcd->put('/services/api/forgotten', $forgotten);

    # A shorter lease than the page's, so as not to wait for it.
    my $hand = $begin->($page->block('sh', 'grant') =~ s/grant \K10/4/r);

    $nginx->answers_are('/', [ $at[0] ], 'by hand, and no key without a lease');

    my $script = $begin->('exec ' . $page->block('sh', 'etcd-register'));

    eventually sub { $nginx->spread('/', 30) }, { $at[0] => 10, $at[1] => 20 },
        'by the script, with its weight';

    $hand->stop;
    kill TERM => $script->pid;
    is $script->finish, 0, 'the script ends';
    ok !$etcd->list('/services/api/')->{'/services/api/b'}, 'with its key';

    my $registrar = $page->start($page->block('nginx', 'announce'));

    $nginx->answers_are('/', [ $at[2] ], 'by nginx, and the others have left');

    $backends->fail($at[2]);
    $nginx->answers_are('/', ['status 502'], 'a broken service leaves');

    $backends->recover($at[2]);
    $nginx->answers_are('/', [ $at[2] ], 'and comes back');

    $registrar->stop;
    $nginx->answers_are('/', ['status 502'], 'it leaves with its nginx');
};

scenario 'a rolling deploy' => sub {
    my ($etcd, $dir) = (etcd(), temp_dir('deploy'));
    my @servers = map { backends(1) } @MEMBERS;
    my @at = map { $_->address } @servers;
    my $page = page('rolling-deploy', $etcd, @at);
    my $nginx = $page->start;

    local $ENV{ETCDCTL_ENDPOINTS} = $etcd->url;

    # It asks the test to restart a server, and waits until that is done.
    chmod 0755, write_file("$dir/restart", <<~'END');
        #!/bin/sh
        touch "$1"
        while [ -e "$1" ]; do sleep 0.05; done
        END

    register($etcd, @at);
    $nginx->answers_are('/', \@at, 'three serve');

    my @long = map { $nginx->start_request('/held', method => 'POST') } @at;

    $_->wait_held for @servers;

    my $traffic = posts($nginx);
    my $deploy = $page->shell("cd $dir\n" . $page->block('sh'));

    for my $server (@servers) {
        my $at = $server->address;
        my $asked = sub { -e "$dir/$at" ? 1 : 0 };

        $nginx->answers_are('/', [ grep { $_ ne $at } @at ], 'one is drained');
        stays $asked, 0, 'and not restarted during its long request', 0.5;

        $server->release;
        $deploy->wait_ready('a restart is due', $asked);

        $server->crash;
        $traffic->wait_for(10);
        $server->start;
        unlink "$dir/$at";
    }

    is $deploy->finish, 0, 'the script ends' or diag $deploy->output;
    is_deeply [ sort map { $_->finish->{who} } @long ], [ sort @at ],
        'the long requests were answered';
    $traffic->none_failed;
    $nginx->answers_are('/', \@at, 'three serve again');
};

scenario 'gRPC services' => sub {
    plan skip_all => 'this nginx has no HTTP/2' if !nginx_has('http_v2');

    -d '/usr/lib/python3/dist-packages/grpc' or missing('no python3-grpcio');

    my @shop = qw(/usr/bin/python3 t/servers/grpc_shop.py);
    my @at = sort map { '127.0.0.1:' . free_port() } @MEMBERS;
    my $dir = temp_dir('sick');

    spawn(@shop, 'serve', $_, "$dir/$_") for @at;

    my $etcd = etcd();
    my $page = page('grpc', $etcd, @at);
    my $front = '127.0.0.1:' . $page->start->port;

    local $ENV{ETCDCTL_ENDPOINTS} = $etcd->url;

    my $calls = sub ($service) {
        return sub { (run_command(@shop, 'call', $front, $service))[1] };
    };

    $page->run('shop.Cart');
    eventually $calls->('shop.Cart'), "@at[0, 1]", 'one connection reaches two';
    is $calls->('shop.Stock')->(), 'UNAVAILABLE', 'a service with no server';

    $page->run('shop.Stock');
    eventually $calls->('shop.Stock'), $at[2], 'works once one registers';

    write_file("$dir/$at[0]");
    eventually $calls->('shop.Cart'), $at[1], 'NOT_SERVING gets no calls';

    unlink "$dir/$at[0]";
    eventually $calls->('shop.Cart'), "@at[0, 1]", 'until it is SERVING';
};

scenario 'moving between registries' => sub {
    my ($old, $new, @at) = (etcd(), etcd(), backends(2)->addresses);

    my $page = guide('move-between-registries',
        mesh([ @MEMBERS[ 0, 1 ] ], \@at),
        '10.0.1.1:2379' => $old->address,
        '10.0.2.1:2379' => $new->address,
    );

    my $without = sub ($name) {
        return $page->block('nginx')
            =~ s/registry $name .*?[}]|registry_watch $name .*?;//sgr;
    };

    register($old, @at);

    my $nginx = $page->start($without->('new'));

    $nginx->answers_are('/', \@at, 'from the old registry');

    my $traffic = posts($nginx);

    $page->reload($page->block('nginx'));
    $nginx->logs(qr/registry "new" is connected/, 'both are watched');
    $traffic->wait_for(10);

    $page->run('--endpoints');
    $page->prints_as_shown('jq', 'one server is left to move');

    $new->put('/services/api/b', $at[1]);
    eventually sub { $page->run('jq') }, '', 'and then none';

    $traffic->none_failed('no request failed while they moved');
    eventually sub { $nginx->spread }, { map { $_ => 20 } @at },
        'a server in both registries counts once';

    $traffic = posts($nginx);

    $page->reload($without->('old'));
    $old->crash;
    $traffic->none_failed('nor when the old registry went');
    $nginx->answers_are('/', \@at, 'from the new registry');
};

scenario 'monitoring' => sub {
    my ($etcd, $backends) = (etcd(), backends(2));
    my @at = $backends->addresses;
    my $page = page('monitoring', $etcd, @at);
    my $nginx = $page->start;

    register($etcd, @at);
    $nginx->answers_are('/', \@at, 'two serve');

    $backends->fail($at[1]);
    $nginx->answers_are('/', [ $at[0] ], 'one fails its check');

    $page->prints_as_shown('{health, serving}', 'the health');
    $page->prints_as_shown('?address=',         'why it gets no traffic');
    $page->prints_as_shown('registry.log',      'the log');
    $page->prints_as_shown('/metrics',          'the metrics');

    my ($target) = $page->moved($page->block('yaml')) =~ /targets: \['(.*)'/;

    is http_get($target, '/ready')->{status}, 200, 'it is ready';
    like http_get($target, '/dashboard')->{body}, qr/<html/, 'the dashboard';

    # Each alert that the page names looks at a metric that shows its fault.
    my $alerting = sub ($alert) {
        like $page->text, qr/`$alert`/, "the page names $alert";

        my ($series) = read_file('conf/alerts.yml')
            =~ /alert: $alert\n\s+expr: (\S+) == 0/ or die "no $alert\n";
        my ($metric, $label) = split /[{}]/, $series;

        $label //= '';

        eventually sub { http_get($target, '/metrics')->{body} },
            qr/^$metric\{.*\Q$label\E.*\} 0$/m, 'and its condition holds';
    };

    $backends->fail($at[0]);
    $alerting->('NginxRegistryUpstreamEmpty');
    is $nginx->who, 'status 502', 'clients get 502';

    $backends->recover(@at);
    $etcd->crash;
    $alerting->('NginxRegistrySilent');
    $nginx->answers_are('/', \@at, 'clients notice nothing');
};

done_testing();
