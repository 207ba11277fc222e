package Test::Registry::Sick;

# An upstream "api" with members of its own, which a test makes sick.

use v5.36;

use Exporter qw(import);
use IO::Select;
use Test::More ();

use Test::Registry::Backends qw(backends);
use Test::Registry::Front qw(front);
use Test::Registry::Traffic qw(traffic);
use Test::Registry::Wait qw(eventually);

our @EXPORT_OK = qw(fleet);

# Options: watch (its parameters), entry (makes a member's key and value from
# its index and address), protocol, slow, and those of front().  The module
# alone takes members out, as "max_fails" is 0.
sub fleet ($kind, $etcd, $size, $body, %options) {
    state $fleets = 0;

    my $path = '/fleet' . ++$fleets;
    my $watch = delete $options{watch} // '';
    my $entry = delete $options{entry} // sub (@pair) {@pair};
    my $protocol = delete $options{protocol} // 'http';

    my $backends = backends($size, faults => 1, with => [$protocol],
        slow => delete $options{slow} // '100ms');
    my @members = $backends->addresses($protocol);
    my %entries = map { $entry->($_, $members[$_]) } keys @members;

    $etcd->put_many(map { ("$path/$_" => $entries{$_}) } keys %entries);

    my $front = front($kind, $etcd,
        { api => "$body registry_watch main $path max_fails=0 $watch;" },
        %options);

    return bless { backends => $backends, front => $front, path => $path,
        members => \@members }, __PACKAGE__;
}

sub backends_of ($self) { return $self->{backends} }
sub front_of    ($self) { return $self->{front} }
sub instance    ($self) { return $self->{front}->instance }
sub path        ($self) { return $self->{path} }

sub member ($self, $index) {
    return $self->{members}[$index];
}

sub fault ($self, $fault, @indexes) {
    $self->{backends}->fault($fault, $self->{members}->@[@indexes]);

    return $self;
}

sub recover ($self, @indexes) {
    $self->{backends}->recover($self->{members}->@[@indexes]);

    return $self;
}

# Background clients.  Options: path (makes one from a number), patience (the
# seconds after which a client gives up), and those of traffic().
sub load ($self, %options) {
    my $front = $self->{front};
    my $path = $options{path} // sub ($) {'/'};

    return traffic(sub ($number) {
        my $socket = $front->start('api', $path->($number), $$ * 97 + $number);

        return 'gave up' if $options{patience}
            && !IO::Select->new($socket)->can_read($options{patience});

        return $front->finish($socket);
    }, clients => 3, pause => 0.01, %options);
}

# The indexes of the members that so many requests reach.
sub reached ($self, $requests, $path = '/') {
    my $front = $self->{front};

    $front->sequence('api', $requests, $path);

    my %tried = map { $_ => 1 } map { split /, / }
        $front->attempts('api')->@[ -$requests .. -1 ];

    return [ grep { $tried{ $self->member($_) } } keys $self->{members}->@* ];
}

# The indexes of the members whose ejection has ever been logged.
sub ejected ($self) {
    my %seen = map { $_ => 1 }
        $self->instance->error_log =~ /(\S+) is ejected for/g;

    return [ grep { $seen{ $self->member($_) } } keys $self->{members}->@* ];
}

sub ejected_are ($self, $indexes, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually(sub { $self->ejected }, $indexes, $name)
        || Test::More::diag($self->instance->log_lines(qr/ejected/));
}

1;
