package Bench::Registry;

# An etcd, and the bodies of requests to it.  They are made apart from their
# sending, so that making them is not timed.

use v5.36;

use Exporter qw(import);
use List::Util qw(max);
use MIME::Base64 qw(encode_base64);
use Time::HiRes qw(sleep);

use Bench::Watch;
use Bench::Wire;
use Test::Registry::Etcd qw(etcd);
use Test::Registry::Wait qw(now);

our @EXPORT_OK = qw(del del_below pace put range registry txn);

my ($BATCH, $PACED_BATCH) = (1000, 10);

sub registry () {
    my $etcd = etcd(flags => [ '--max-txn-ops' => 2 * $BATCH ]);

    return bless { etcd => $etcd }, __PACKAGE__;
}

sub pid  ($self) { return $self->{etcd}->member(0)->process->pid }
sub wire ($self) { return Bench::Wire->new($self->{etcd}->member(0)->port) }

sub version ($self) {
    return $self->{etcd}->version;
}

sub block ($self, $more = '') {
    return 'registry main etcd { server ' . $self->{etcd}->url . "; $more }";
}

sub write_all ($self, @operations) {
    my $wire = $self->wire;

    while (my @batch = splice @operations, 0, $BATCH) {
        $wire->ask('/v3/kv/txn', txn(@batch));
    }

    return $self;
}

# Previous values take etcd longer.
sub watch ($self, $path, $previous) {
    return Bench::Watch->open_on($self->{etcd}->member(0)->port,
        $path, $previous);
}

# Sends the operations in batches, evenly over the time.  Returns their rate.
sub pace ($wire, $seconds, @operations) {
    my ($start, $count) = (now(), 0 + @operations);

    while (my @batch = splice @operations, 0, $PACED_BATCH) {
        $wire->ask('/v3/kv/txn', txn(@batch));
        sleep max(0, $start + $seconds * (1 - @operations / $count) - now());
    }

    return $count / (now() - $start);
}

sub _fields (%fields) {
    my @texts = map { sprintf '"%s":"%s"', $_, encode_base64($fields{$_}, '') }
        keys %fields;

    return '{' . join(',', @texts) . '}';
}

sub range ($path) {
    return _fields(key => "$path/", range_end => "${path}0");
}

sub put ($key, $value) {
    return '{"request_put":' . _fields(key => $key, value => $value) . '}';
}

sub del ($key) {
    return '{"request_delete_range":' . _fields(key => $key) . '}';
}

sub del_below ($path) {
    return '{"request_delete_range":' . range($path) . '}';
}

sub txn (@operations) {
    return '{"success":[' . join(',', @operations) . ']}';
}

1;
