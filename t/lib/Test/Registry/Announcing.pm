package Test::Registry::Announcing;

# What "announce" does on every type that has it.

use v5.36;

use Exporter qw(import);
use JSON::XS qw(decode_json);
use List::Util qw(uniq);
use Test::More;
use Time::HiRes qw(time);

use Test::Registry::FakeHTTP qw(fake_http);
use Test::Registry::Files qw(read_file);
use Test::Registry::Link qw(link_to);
use Test::Registry::Announce qw(session);
use Test::Registry::Process qw(alive spawn);
use Test::Registry::Scope qw(scenario);
use Test::Registry::Wait qw(eventually wait_until);

our @EXPORT_OK = qw(announcing);

my $HERE = '127.0.0.2:8080';

sub announcing ($registry) {
    my @scenarios = (
        [ 'several lines, as another nginx sees them' => \&_watched ],
        [ 'a crash'                                   => \&_crash ],
        [ 'an entry that is deleted or taken'         => \&_taken ],
        [ 'not before workers accept'                 => \&_accepting ],
        [ 'twins, and a graceful stop'                => \&_twins ],
        [ 'reloads and respawns'                      => \&_reloads ],
        [ 'a check'                                   => \&_checked ],
        [ 'a changed registry'                        => \&_changed ],
        [ 'a binary upgrade'                          => \&_upgrade ],
        [ 'a lost link'                               => \&_outage ],
        [ 'a freeze'                                  => \&_freeze ],
        [ 'a session that the registry drops'         => \&_dropped ],
    );

    for my $scenario (@scenarios) {
        my ($name, $code) = @$scenario;

        scenario $name => sub { $code->($registry, $registry->path) };
    }

    return;
}

sub _key ($nginx, $line = 0) {
    return wait_until('nginx is announced',
        sub { $nginx->registry->{announcements}[$line]{key} });
}

sub _watched ($registry, $path) {
    my $observer = $registry->observer("$path/a ephemeral_only");

    my $metrics = 'location = /metrics { registry_status prometheus; }';
    my $nginx = $registry->nginx(<<~"END", server => $metrics);
        announce $path/a address=$HERE weight=2.5 meta=zone=eu 'meta=q="a=b"';
        announce $path/a/ address=:8081;
        announce $path/a address=[::1]:8082;
        announce $path/b address=\$hostname:8083;
        END

    $observer->members_are('fleet', [ $HERE, '127.0.0.1:8081', '[::1]:8082' ],
        'all are members, with the local address where there was no host');

    my ($member) = grep { $_->{address} eq $HERE }
        $observer->upstream('fleet')->{members}->@*;

    my $incarnation = session($nginx)->{incarnation};

    is $member->{weight}, 2.5, 'the weight arrives';
    is_deeply $member->{meta},
        { zone => 'eu', q => '"a=b"', incarnation => $incarnation },
        'and so does the metadata';
    like $member->{key}, qr{^$path/a/$incarnation-\d+$},
        'the key has the incarnation';

    my $hostname = lc read_file('/proc/sys/kernel/hostname') =~ s/\n//r;

    eventually sub { $registry->addresses("$path/b") }, ["$hostname:8083"],
        'the host name is filled in';

    is _key($nginx), $member->{key}, 'status names the entry';
    is session($nginx)->{state}, 'connected', 'and the state of the session';

    my $labels = qq(registry="main",line="4",path="$path/b");

    eventually sub { $nginx->get('/metrics')->{body} },
        qr/^nginx_registry_announced\{$labels\} 1$/m, 'so do the metrics';

    return;
}

sub _crash ($registry, $path) {
    my $observer = $registry->observer("$path hold=0");
    my $nginx = $registry->nginx("announce $path address=$HERE;",
        timeout => '3s');

    my ($entry) = values $registry->await($path)->%*;

    ok $entry->{session}, 'the entry is ephemeral';
    $observer->members_are('fleet', [$HERE], 'it is a member');

    $nginx->crash;

    eventually sub { $registry->keys_at($path) }, [], 'it expires';
    $observer->members_are('fleet', [], 'and is a member no more');

    return;
}

sub _taken ($registry, $path) {
    my $nginx = $registry->nginx("announce $path address=$HERE;",
        timeout => '10s');

    $registry->del(_key($nginx));

    my ($key) = keys $registry->await($path)->%*;
    my $foreign = { value => $HERE, session => 0 };

    $nginx->logs(qr/lost "$path/, 'a deleted entry is missed, and put back');

    $registry->occupy($key, $HERE);

    my $entries = $registry->await($path, 2);

    is_deeply delete $entries->{$key}, $foreign,
        'a permanent entry with its key is left alone';
    ok((values %$entries)[0]{session}, 'nginx has another, ephemeral one');

    $nginx->stop;

    eventually sub { $registry->entries($path) }, { $key => $foreign },
        'and removes only that';

    return;
}

# Workers wait a whole second for a registry that says nothing.
sub _accepting ($registry, $path) {
    my $observer = $registry->observer($path);
    my $mute = link_to($registry->address)->hang;

    $observer->listed('fleet');

    my $started = time;

    $registry->nginx("announce $path address=$HERE;",
        http => 'registry mute etcd { server ' . $mute->url . '; } '
            . 'upstream slow { registry_watch mute /slow; }');

    $observer->members_are('fleet', [$HERE], 'it is announced');

    cmp_ok $observer->registry->{changes}[0]{time_ms} / 1000 - $started,
        '>', 0.95, 'only after the workers have waited';

    return;
}

sub _twins ($registry, $path) {
    my $line = "announce $path address=$HERE;";
    my $dead = $registry->nginx($line);
    my $orphan = _key($dead);

    $dead->crash;

    my @twins = ($dead->start, $registry->nginx($line, master => 0));
    my @keys = map { _key($_) } @twins;
    my $entries = $registry->await($path, 3);

    is scalar(uniq map { $_->{session} } values %$entries), 3,
        'each start has a session and an entry of its own';

    $twins[0]->stop;

    eventually sub { $registry->keys_at($path) }, [ sort $orphan, $keys[1] ],
        'a stop removes its own entry, long before it would expire';

    $twins[1]->stop('TERM');

    eventually sub { $registry->keys_at($path) }, [$orphan],
        'so does a fast one, without a master';

    if ($registry->is_sql) {
        is $registry->rows_of($entries->{ $keys[0] }{session}), 0,
            'the heartbeat goes too';
    }

    return;
}

sub _reloads ($registry, $path) {
    my $kept = "announce $path/kept address=$HERE;";
    my $block = sub ($more) { $registry->block("$kept $more") };
    my $other = "announce $path/other address=127.0.0.3";

    my $nginx = $registry->nginx("$kept $other:1;");
    my $before = $registry->await("$path/kept");

    _key($nginx, 1);

    $nginx->reload->reload(main => $block->("$other:1; zone_size 1m;"));
    $nginx->reload_fails(main => $block->("$other:0;"));
    $nginx->kill_watcher;

    $nginx->reload(main => $block->("$other:2;"));
    _key($nginx, 1);

    eventually sub { $registry->addresses("$path/other") }, ['127.0.0.3:2'],
        'a changed line replaces its entry';

    $nginx->reload(main => $block->(''));

    eventually sub { $registry->keys_at("$path/other") }, [],
        'a removed one withdraws it';

    is_deeply $registry->entries("$path/kept"), $before,
        'the other entry keeps its key and its session throughout';
    is scalar $nginx->log_lines(qr{registered "$path/kept}), 1,
        'and was registered once';

    $nginx->reload(main => $registry->block(''));

    eventually sub { $registry->keys_at("$path/kept") }, [],
        'the last line takes the session with it';

    return;
}

sub _checked ($registry, $path) {
    my $service = fake_http(sub ($request, @) { [ $request->{mode}, '' ] });
    my $url = $service->set_mode(200)->url;
    my $nginx = $registry->nginx("announce $path address=127.0.0.2:1; "
            . "announce $path address=$HERE check=$url interval=50ms fails=1 "
            . 'timeout=10s;');

    my $before = $registry->await($path, 2);
    my $incarnation = session($nginx)->{incarnation};

    $service->set_mode(503);

    eventually sub { $registry->addresses($path) }, ['127.0.0.2:1'],
        'a failure withdraws that entry alone';

    $service->set_mode(200);

    eventually sub { $registry->keys_at($path) }, [ sort keys %$before ],
        'a pass puts it back';
    is session($nginx)->{incarnation}, $incarnation, 'in the same session';

    return;
}

sub _changed ($registry, $path) {
    my $line = "announce $path address=$HERE;";
    my $nginx = $registry->nginx($line);
    my $old = _key($nginx);

    $nginx->reload(main => $registry->block($line, timeout => '200s'));

    my $new = _key($nginx);

    isnt $new, $old, 'another session_timeout needs another session';
    eventually sub { $registry->keys_at($path) }, [$new], 'the old one ends';

    $nginx->reload(main => '');

    eventually sub { $registry->keys_at($path) }, [],
        'so does that of a registry that is removed';

    return;
}

# The old master is told to quit as soon as the new one has a pid.
sub _upgrade ($registry, $path) {
    my $nginx = $registry->nginx("announce $path address=$HERE;");
    my ($master, $old) = ($nginx->master, _key($nginx));

    spawn(sub {
        wait_until('there is a new master', sub {
            read_file($nginx->dir . '/nginx.pid') =~ /^(?!$master\n)\d+\n/;
        });

        kill QUIT => $master;
    });

    $nginx->begin_upgrade;
    wait_until('the old master exits', sub { !alive($master) });

    my $new = _key($nginx);

    isnt $new, $old, 'the new binary is a new incarnation';
    eventually sub { $registry->keys_at($path) }, [$new], 'the old one leaves';

    like $nginx->error_log, qr/registered "$new".*session \w+ has ended/s,
        'after the new one is announced';

    return;
}

sub _outage ($registry, $path) {
    my $link = link_to($registry->address)->cut;
    my $nginx = $registry->nginx("announce $path address=$HERE;",
        timeout => '3s', via => [ $link->address ]);

    eventually sub { session($nginx)->{last_error} }, qr/\w/,
        'nginx starts without the registry, and says what is wrong';

    $link->restore;

    my $old = _key($nginx);

    wait_until('it is connected',
        sub { session($nginx)->{state} eq 'connected' });

    my $mark = $nginx->log_mark;

    $link->cut;

    $nginx->logs(qr/session is disconnected/, 'it is disconnected', $mark);
    like $nginx->error_log, qr/session is suspended(?!.*session is connected)/s,
        'after being suspended';

    eventually sub { $registry->keys_at($path) }, [], 'the entry expires';
    is $nginx->registry->{announcements}[0]{key}, undef, 'as status shows';

    $link->restore;

    isnt _key($nginx), $old, 'it comes back under a new identity';

    $link->hang;
    $nginx->stop;

    $nginx->logs(qr/was not confirmed/, 'a stop does not wait for ever');

    return;
}

sub _freeze ($registry, $path) {
    my $nginx = $registry->nginx("announce $path address=$HERE;",
        timeout => '3s');

    _key($nginx);

    my ($old) = values $registry->await($path)->%*;

    $nginx->signal_all('STOP');

    eventually sub { $registry->keys_at($path) }, [], 'the entry expires';

    $nginx->signal_all('CONT');

    return _afresh($registry, $path, $nginx, $old);
}

sub _dropped ($registry, $path) {
    my $nginx = $registry->nginx("announce $path address=$HERE;",
        timeout => '10s');

    _key($nginx);

    my ($old) = values $registry->await($path)->%*;

    $registry->expire($old->{session});

    return _afresh($registry, $path, $nginx, $old);
}

sub _afresh ($registry, $path, $nginx, $old) {
    my $incarnation = decode_json($old->{value})->{incarnation};

    $nginx->logs(qr/session $incarnation has expired/, 'nginx learns of it');

    my ($new) = values $registry->await($path)->%*;

    isnt $new->{session}, $old->{session}, 'the session is not revived';
    isnt decode_json($new->{value})->{incarnation}, $incarnation,
        'the entry has a new identity';

    if ($registry->is_sql) {
        is $registry->rows_of($old->{session}), 0, 'the old rows are removed';
    }

    return;
}

1;
