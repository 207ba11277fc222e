# No request fails while members change hundreds of times a second.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds methods record);

use List::Util qw(min);
use Time::HiRes qw(sleep);

my $CHANGES = 1500;
my $RATE = 500;

# Below this the scenario has not made the load that it is about.
my $LEAST_RATE = 200;

my $etcd = etcd();
my @live = backends(40)->addresses;
my @dead = backends(2)->crash->addresses;

# Moves 24 keys from address to address, a few of which are dead, and deletes
# some.  A slow machine keeps the rate with larger transactions.  Returns the
# changes a second.
sub churn ($path) {
    my @pool = (@live, @dead);
    my ($start, $done) = (now(), 0);

    while ($done < $CHANGES) {
        my $due = min 24, int($RATE * (now() - $start)) - $done;

        if ($due < 1) {
            sleep 1 / $RATE;
            next;
        }

        $etcd->put_many(map {
            ("$path/" . $_ % 24 =>
                record($pool[ $_ % @pool ], weight => 1 + $_ % 5))
        } $done + 1 .. $done + $due);

        $done += $due;
        $etcd->del("$path/" . int rand 24) if rand() < 0.2;
    }

    return $done / (now() - $start);
}

sub under_load ($kind, $extra) {
    my %methods = methods($kind);
    my @names = sort keys %methods;
    my $path = "/$kind/" . length $extra;

    $etcd->put("$path/$_", $live[$_]) for 0 .. 23;

    my $front = front($kind, $etcd, {
        map { $_ => "$methods{$_} $extra registry_watch main $path;" } @names
    }, workers => 2, log_level => 'warn', log => '$registry_member');

    my %traffic = map {
        my $name = $_;

        $name => traffic(sub ($number) { $front->who($name, '/', $number) },
            clients => 1, pause => 0.001);
    } @names;

    cmp_ok churn($path), '>=', $LEAST_RATE, 'hundreds of changes a second';

    for my $name (@names) {
        my $result = $traffic{$name}->none_failed("$name: no request failed");

        cmp_ok scalar keys $result->{who}->%*, '>', 24,
            "$name: newcomers served";
    }

    $etcd->del_prefix("$path/");
    $etcd->put("$path/last", $live[0]);
    $front->answers_are($_, [ $live[0] ], "$_: none is left over") for @names;
}

for my $kind (kinds()) {
    my $extra = $kind eq 'http' ? 'zone z 64k; keepalive 16;' : 'zone z 64k;';

    scenario $kind => sub { under_load($kind, '') };
    scenario "$kind with $extra" => sub { under_load($kind, $extra) };
}

done_testing();
