# "elect" on the type etcd.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Electing qw(candidate electing election term_of);
use Test::Registry::Environment qw(find_program);
use Test::Registry::Announce qw(announce_to role session);

my $registry = announce_to('etcd');

electing($registry);

sub etcdctl (@arguments) {
    local $ENV{ETCDCTL_API} = 3;

    return spawn(find_program('etcdctl'),
        '--endpoints', $registry->server->url, @arguments);
}

scenario 'etcdctl competes and observes' => sub {
    my $path = $registry->path;
    my $rival = etcdctl(elect => $path, '127.0.0.9:9');

    wait_until('etcdctl leads', sub { $rival->output =~ /127.0.0.9:9/ });

    my $nginx = candidate($registry, $path, 1);

    is role($nginx), 'standby 0', 'nginx waits behind etcdctl';
    is election($nginx)->{leader}{address}, '127.0.0.9:9', 'and names it';

    $rival->stop('INT');
    term_of($nginx);

    my $key = election($nginx)->{key};
    my $listener = etcdctl(elect => '-l', $path);

    eventually sub { $listener->output },
        qr/^$key\n\{"address":"127.0.0.2:1"/m, 'etcdctl observes nginx';

    $rival = etcdctl(elect => $path, '127.0.0.9:10');
    $registry->await($path, 2);

    stays sub { $rival->output }, qr/\A(?!.*127.0.0.9:10)/s,
        'and waits behind it';

    $nginx->stop;

    eventually sub { $rival->output }, qr/127.0.0.9:10/, 'until it stops';
};

scenario 'a key that loses its lease' => sub {
    my $path = $registry->path;
    my $nginx = candidate($registry, $path, 1);
    my $key = election($nginx)->{key};

    term_of($nginx);
    $registry->occupy($key, '127.0.0.9:9');
    $registry->await($path, 2);

    is role($nginx), 'standby 0', 'is not the role of nginx any more';
    is_deeply $registry->entries($path)->{$key},
        { value => '127.0.0.9:9', session => 0 }, 'and is left alone';
};

# "set" measures a value and then copies it, and evaluates it for each.
scenario 'the role changes while a request is handled' => sub {
    my $path = $registry->path;
    my $work = ('set $pad "' . '$registry_role_boss' x 100 . '";') x 500;
    my $both = '"$registry_role_boss $registry_term_boss"';

    my $nginx = candidate($registry, $path, 1, server => <<~"END");
        location = /role { return 200 $both; }
        location = /busy {
            set \$first $both; $work set \$last $both;
            return 200 "\$first, \$last";
        }
        END

    my $traffic = $nginx->traffic(
        sub ($) {
            my $body = $nginx->get('/busy')->{body};
            return $body =~ /^(active \d+|standby 0), \1$/ ? 'same:1' : $body;
        },
        clients => 3, pause => 0);

    for (1 .. 5) {
        my $term = term_of($nginx);

        $registry->del(election($nginx)->{key});
        wait_until('there is a new term', sub { term_of($nginx) > $term });
    }

    $traffic->none_failed('each sees one role and one term');
};

scenario 'a user with rights to one of two paths' => sub {
    my $etcd = $registry->server->add_user('nginx', 'secret', '/mine/');
    my $file = write_file(temp_dir('secret') . '/password', "secret\n");

    $etcd->enable_auth;

    my $nginx = $registry->nginx("user nginx; password_file $file; "
            . 'announce /theirs address=:1; elect boss /mine address=:1;');

    eventually sub { role($nginx) }, qr/^active/, 'wins where it may';
    eventually sub { session($nginx)->{last_error} },
        qr{"/theirs/": .*permission denied}, 'and reports the other';

    $nginx->stop;

    eventually sub { $registry->keys_at('/mine') }, [], 'it may leave';
};

done_testing();
