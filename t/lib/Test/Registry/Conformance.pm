package Test::Registry::Conformance;

# What every type of registry must do.  Test::Registry::Driver describes the
# argument of conformance().

use v5.36;

use Exporter qw(import);
use List::Util qw(pairs);
use Test::More;

use Test::Registry::Files qw(read_file temp_dir write_file);
use Test::Registry::Nginx qw(nginx);
use Test::Registry::Scope qw(on_leave scenario);
use Test::Registry::Wait qw(eventually stays wait_until);

our @EXPORT_OK = qw(conformance);

my @CASES = (
    'join'                => \&_join,
    'update'              => \&_update,
    'graceful leave'      => \&_leave,
    'killed registrant'   => \&_killed,
    'same address'        => \&_same_address,
    'bad entry'           => \&_bad_entry,
    'last member'         => \&_last_member,
    'silent link'         => \&_silent_link,
    'hung neighbour'      => \&_hung_neighbour,
    'second server'       => \&_second_server,
    'wrong credentials'   => \&_wrong_credentials,
    'start from snapshot' => \&_snapshot,
    'mass expiry'         => \&_mass_expiry,
    'registry restart'    => \&_restart,
    'false empty list'    => \&_false_empty,
);

sub conformance ($driver) {
    my $backends = $driver->backends(4);
    my @addresses = $backends->addresses;

    for my $pair (pairs @CASES) {
        my ($name, $code) = @$pair;

        scenario $driver->title . ": $name" => sub {
            my $reason = $driver->cannot($name);

            plan skip_all => $reason if $reason;

            my $secret = write_file(temp_dir() . '/secret', $driver->secret);

            my $case = bless {
                driver    => $driver,
                service   => $name =~ tr/ /-/r,
                backends  => $backends,
                addresses => \@addresses,
                link      => $driver->new_link,
                secret    => $secret,
            }, __PACKAGE__;

            $case->$code;
        };
    }

    return;
}

sub _directives ($self, $link) {
    return $self->{driver}->directives($link->address, $self->{secret});
}

sub _upstream ($self, $parameters) {
    my $path = $self->{driver}->path($self->{service});

    return "upstream api { registry_watch main $path $parameters; }";
}

# Options: watch (parameters), timeout, and before (directives that go first).
sub _nginx ($self, %options) {
    my $type = $self->{driver}->type;
    my $block = ($options{before} // '') . $self->_directives($self->{link});
    my $timeout = $options{timeout} // '10s';

    return $self->{nginx} = nginx(
        main   => "registry main $type { $block session_timeout $timeout; }",
        http   => $self->_upstream($options{watch} // ''),
        server => 'location / { proxy_pass http://api; }',
    );
}

# From here on, members go by their numbers.

sub _entry ($self, $number, $prefix = 'm') {
    return $self->{service}, "$prefix$number", $self->{addresses}[$number];
}

sub _put ($self, @numbers) {
    $self->{driver}->put($self->_entry($_), 'up') for @numbers;

    return $self;
}

sub _del ($self, @numbers) {
    $self->{driver}->del($self->_entry($_)) for @numbers;

    return $self;
}

sub _answer ($self, $numbers, $name) {
    my @addresses = $self->{addresses}->@[@$numbers];

    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return $self->{nginx}
        ->answers_are('/', @addresses ? \@addresses : ['status 502'], $name);
}

sub _keep_answering ($self, $numbers, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return stays(sub { $self->{nginx}->answering },
        [ sort $self->{addresses}->@[@$numbers] ], $name);
}

sub _watch_is ($self, $field, $expected, $name) {
    my $probe = sub {
        my $value = $self->{nginx}->upstream('api')->{watches}[0]{$field};

        return ref $value ? 0 + $value : $value;
    };

    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually($probe, $expected, $name);
}

sub _join ($self) {
    $self->_nginx;
    $self->_watch_is(state => 'connected', 'an unknown service is no error');
    $self->_answer([], 'nobody answers');
    $self->_put(0)->_answer([0], 'the first member answers');

    my $traffic = $self->{nginx}->traffic;

    $self->_put(1, 2)->_answer([ 0, 1, 2 ], 'and those that follow');
    $traffic->none_failed;
}

sub _update ($self) {
    $self->_put(0, 1)->_nginx;
    $self->_answer([ 0, 1 ], 'both answer');

    $self->{driver}->put($self->_entry(1), 'down');
    $self->_answer([0], 'one says that it is down');

    $self->_put(1)->_answer([ 0, 1 ], 'and up again');
}

sub _leave ($self) {
    my $nginx = $self->_put(0, 1, 2)->_nginx;

    $self->_answer([ 0, 1, 2 ], 'all answer');

    my $traffic = $nginx->traffic;

    $self->_del(1)->_answer([ 0, 2 ], 'one has left');
    $nginx->members_are('api', [ $self->{addresses}->@[ 0, 2 ] ], 'status too');
    $nginx->logs(qr/member \Q$self->{addresses}[1]\E left, key: /,
        'the log has the address that its entry held');
    $traffic->none_failed;
}

sub _killed ($self) {
    my @processes = map { $self->{driver}->registrant($self->_entry($_)) } 0, 1;

    $self->_nginx;
    $self->_answer([ 0, 1 ], 'both answer');

    $processes[1]->stop('KILL');
    $self->_answer([0], 'the killed one gets no more requests');
}

# Member 1 ends after the predecessor, and so shows when that is gone.
sub _same_address ($self) {
    my $nginx = $self->_nginx;
    my @ends = map { $self->_register($_, 'before') } 0, 1;

    $self->_answer([ 0, 1 ], 'the predecessor answers');

    $self->_register($_, 'since') for 0, 2;
    $self->_answer([ 0, 1, 2 ], 'the successor has registered');

    my $traffic = $nginx->traffic;

    $_->() for @ends;
    $self->_answer([ 0, 2 ], 'the address outlives its first registration');
    $self->_keep_answering([ 0, 2 ], 'for good');
    $traffic->none_failed;

    is_deeply [ $nginx->log_lines(qr/\Q$self->{addresses}[0]\E left/) ], [],
        'it never left';
}

# Returns code that ends the registration, abruptly where the type allows.
sub _register ($self, $number, $prefix) {
    my ($driver, @entry) = ($self->{driver}, $self->_entry($number, $prefix));

    if ($driver->cannot('killed registrant')) {
        $driver->put(@entry, 'up');

        return sub { $driver->del(@entry) };
    }

    my $process = $driver->registrant(@entry);

    return sub { $process->stop('KILL') };
}

sub _bad_entry ($self) {
    my $reason = $self->_put(0)->{driver}->put_bad($self->{service});
    my $nginx = $self->_nginx;

    $self->_answer([0], 'its neighbour in a listing answers');
    eventually(sub { [ values $nginx->excluded('api')->%* ] },
        [$reason], "it is listed as $reason");

    $self->_put(1)->_answer([ 0, 1 ], 'a later neighbour answers');

    is scalar(() = $nginx->log_lines(qr/excluded: $reason/)), 1,
        'it is logged once';
}

sub _last_member ($self) {
    my $events = $self->{driver}->has_events;

    $self->_put(0)->_nginx(watch => $events ? 'hold=1h' : 'hold=1s');
    $self->_answer([0], 'it answers');

    $self->_del(0)->_answer([], $events ? 'it goes at once' : 'it goes');
    $self->_put(1)->_answer([1], 'another takes over');
}

sub _silent_link ($self) {
    $self->_put(0, 1, 2)->_nginx(timeout => '4s');
    $self->_answer([ 0, 1, 2 ], 'all answer');

    my $traffic = $self->{nginx}->traffic('/', pause => 0.02);

    $self->{link}->silence;
    $self->_del(2)->_put(3);
    $self->_answer([ 0, 1, 3 ], 'dead connections are replaced');

    $self->{link}->hang;
    $self->_del(3)->_put(2);
    $self->_watch_is(state => 'disconnected', 'a dead network is noticed');
    $self->_answer([ 0, 1, 3 ], 'the members stay');

    $self->{link}->restore;
    $self->_answer([ 0, 1, 2 ], 'the changes arrive afterwards');
    $self->_watch_is(state => 'connected', 'the watch is connected');
    $traffic->none_failed;
}

# The neighbour would wait half an hour, first in a call and then to connect.
sub _hung_neighbour ($self) {
    my $driver = $self->{driver};
    my ($type, $path) = ($driver->type, $driver->path($self->{service}));
    my $link = $driver->new_link;
    my ($hung, $main) = map { $self->_directives($_) } $link, $self->{link};

    $self->_put(0);

    $self->{nginx} = nginx(
        main => "registry hung $type { $hung session_timeout 1h; }"
            . "registry main $type { $main }",
        http => "upstream hung { registry_watch hung $path; }"
            . "upstream api { registry_watch main $path; }",
        server => 'location / { proxy_pass http://api; }',
    )->listed('hung');

    $link->hang;
    $self->_put(1)->_answer([ 0, 1 ], 'a change arrives beside a dead link');

    my $accepted = $link->accepted;

    $self->{nginx}->reload;
    wait_until('the neighbour connects', sub { $link->accepted > $accepted });

    $self->_del(0)->_answer([1], 'and beside a handshake that hangs');
}

sub _second_server ($self) {
    my $first = $self->{driver}->new_link;
    my ($server) = $self->_directives($first) =~ /(server \S+;)/;

    $self->_put(0)->_nginx(before => $server);
    $self->_answer([0], 'it answers');

    $first->cut;
    $self->_put(1)->_answer([ 0, 1 ], 'the second takes over');

    $first->restore;
    $self->{link}->cut;
    $self->_del(0)->_answer([1], 'and the first again');
}

sub _wrong_credentials ($self) {
    my ($driver, $wrong) = ($self->{driver}, 'n0t-the-secret');

    write_file($self->{secret}, $wrong);

    my $nginx = $self->_put(0)->_nginx(timeout => '4s');

    my $errors = sub {
        return join ' ', map { $_->{last_error} // () } $nginx->registry,
            $nginx->upstream('api')->{watches}->@*;
    };

    eventually($errors, $driver->denial, 'status names the cause');
    $self->_answer([], 'nobody answers');

    unlike $nginx->get('/_status')->{body} . $nginx->error_log, qr/$wrong/,
        'the secret is not shown';

    write_file($self->{secret}, $driver->secret);
    $self->_answer([0], 'the right one works without a reload');
}

sub _snapshot ($self) {
    my $nginx = $self->_put(0, 1, 2)->_nginx;

    $self->_answer([ 0, 1, 2 ], 'all answer');

    wait_until('the snapshot is written', sub {
        grep { length read_file($_) } glob $nginx->dir . '/registry/*';
    });

    $nginx->stop;
    $self->{link}->cut;
    $self->_del(2)->_put(3);
    $nginx->start;

    $self->_answer([ 0, 1, 2 ], 'they answer with no registry');
    $self->_watch_is(from_snapshot => 1, 'from the snapshot');

    $self->{link}->restore;
    $self->_answer([ 0, 1, 3 ], 'which yields to a listing');
    $self->_watch_is(from_snapshot => 0, 'as status says');
}

# Only the last registrant lives through the outage and the time after it.
sub _mass_expiry ($self) {
    my $driver = $self->{driver};
    my @processes = map { $driver->registrant($self->_entry($_)) } 0 .. 2;
    my $nginx = $self->_nginx(timeout => '4s', watch => 'hold=1h');

    $self->_answer([ 0 .. 2 ], 'all answer');

    $self->{link}->cut;
    $self->_watch_is(state => qr/^(?:suspended|disconnected)$/, 'it is missed');
    $self->{link}->restore;
    $self->_watch_is(state => 'connected', 'and is back with everybody');

    $_->stop('KILL') for @processes[ 0, 1 ];
    $self->_watch_is(holding => 1, 'the end of most leases is doubted');
    $self->_answer([ 0 .. 2 ], 'all still answer');

    $nginx->restart;
    $self->_put(3)->_answer([ 0 .. 3 ], 'also after a restart of nginx');

    my ($backends, @at) = ($self->{backends}, $self->{addresses}->@*);

    $nginx->reload(http => $self->_upstream(
        'hold=healthy; registry_check type=http interval=200ms fails=2'));

    on_leave(sub { $backends->recover($at[0]) });
    $backends->fail($at[0]);
    $nginx->members_are('api', [ @at[ 1 .. 3 ] ], 'or while they are healthy');

    $nginx->reload(http => $self->_upstream('hold=1ms'));
    $self->_answer([ 2, 3 ], 'until the hold is over');
}

sub _restart ($self) {
    $self->_put(0, 1)->_nginx(timeout => '4s');
    $self->_answer([ 0, 1 ], 'both answer');

    my $traffic = $self->{nginx}->traffic('/', pause => 0.02);

    $self->{driver}->stop;
    $self->_watch_is(state => qr/^(?:suspended|disconnected)$/, 'it is missed');
    $self->_answer([ 0, 1 ], 'the members stay');

    $self->{driver}->start;
    $self->_put(2)->_answer([ 0, 1, 2 ], 'a member joins afterwards');
    $self->_del(0)->_answer([ 1, 2 ], 'and one leaves');
    $traffic->none_failed;
}

sub _false_empty ($self) {
    my $driver = $self->{driver};

    $self->_put(0, 1, 2)->_nginx(timeout => '4s', watch => 'hold=1h');
    $self->_answer([ 0, 1, 2 ], 'all answer');

    my $traffic = $self->{nginx}->traffic('/', pause => 0.02);

    $self->{link}->cut;
    $self->_watch_is(state => qr/^(?:suspended|disconnected)$/, 'it is missed');

    $driver->can_wipe ? $driver->wipe : $self->_del(0, 1, 2);
    $self->{link}->restore;

    $self->_watch_is(holding => 1, 'the empty listing is doubted');
    $self->_keep_answering([ 0, 1, 2 ], 'the members stay');

    $self->_put(3)->_answer([ 0 .. 3 ], 'the first one back is not left alone');

    $self->_put(0, 1, 2)->_watch_is(holding => 0, 'all are back');
    $self->_del(3)->_answer([ 0, 1, 2 ], 'and changes apply again');
    $traffic->none_failed;
}

1;
