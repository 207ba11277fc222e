# Three instances under random kills, freezes, reloads and cut links.
# TEST_REGISTRY_SEED picks other blows, and TEST_REGISTRY_BLOWS how many.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Electing qw(candidate);
use Test::Registry::Announce qw(announce_to role);

use List::Util qw(max shuffle uniq);
use Time::HiRes qw(sleep);

my $SEED    = $ENV{TEST_REGISTRY_SEED}  // 1;
my $BLOWS   = $ENV{TEST_REGISTRY_BLOWS} // 16;
my $TIMEOUT = 2;

# Each does harm, and returns what undoes it.
my %BLOW = (
    crash  => sub ($nginx, $) { $nginx->crash; sub { $nginx->start } },
    stop   => sub ($nginx, $) { $nginx->stop;  sub { $nginx->start } },
    reload => sub ($nginx, $) { $nginx->reload; sub { $nginx->reload } },
    cut    => sub ($, $link)  { $link->cut;    sub { $link->restore } },
    hang   => sub ($, $link)  { $link->hang;   sub { $link->restore } },

    freeze => sub ($nginx, $) {
        $nginx->signal_all('STOP');
        return sub { $nginx->signal_all('CONT') };
    },

    'freeze the watcher' => sub ($nginx, $) {
        kill STOP => $nginx->watcher;
        return sub { $nginx->signal_all('CONT') };
    },

    'kill the watcher' => sub ($nginx, $) {
        $nginx->kill_watcher;
        return sub { $nginx->kill_watcher };
    },
);

# A process that asks one instance without end, and prints each "active".
sub prober ($nginx, $index) {
    return spawn(sub {
        for (1 .. 1_000_000) {
            my $asked = now();
            my $answer = eval { role($nginx) } // '';

            syswrite STDOUT, "$index $1 $asked " . now() . "\n"
                if $answer =~ /^active (\d+)$/;

            sleep 0.01;
        }
    });
}

# An instance was active at least from its first answer in a term to its last
# question; a later term's first answer must not come before that.
sub reigns (@probers) {
    my %reign;

    for my $line (map { $_->output =~ /^(\d \d+ \S+ \S+)\n/mg } @probers) {
        my ($index, $term, $asked, $answered) = split ' ', $line;

        $reign{"$index $term"} //=
            { index => $index, term => $term, from => $answered };
        $reign{"$index $term"}{until} = $asked;
    }

    my @reigns = sort { $a->{term} <=> $b->{term} } values %reign;

    return @reigns;
}

sub overlaps (@reigns) {
    my ($until, @overlaps) = (0);

    for my $reign (@reigns) {
        push @overlaps, $reign if $reign->{from} < $until;
        $until = max $until, $reign->{until};
    }

    return \@overlaps;
}

sub leaders (@fleet) {
    return grep { role($fleet[$_]) =~ /^active/ } keys @fleet;
}

# Each kind comes in turn.  The first of a kind hits the leader, and lasts
# until another has taken over; the others hit anybody, for about a timeout.
sub schedule () {
    srand $SEED;

    my @kinds = map { shuffle sort keys %BLOW } 0 .. $BLOWS / keys %BLOW;

    return map {
        $_ < keys %BLOW
            ? [ $kinds[$_], 0, 0.2, $kinds[$_] !~ /reload|kill/ ]
            : [ $kinds[$_], int rand 3, rand 1.5, 0 ]
    } 0 .. $BLOWS - 1;
}

sub brawl ($type) {
    my $registry = announce_to($type);
    my @links = map { link_to($registry->address) } 0 .. 2;

    my @fleet = map {
        candidate($registry, '/boss', $_ + 1,
            timeout => "${TIMEOUT}s", via => [ $links[$_]->address ])
    } keys @links;

    my @probers = map { prober($fleet[$_], $_) } keys @fleet;

    for my $blow (schedule()) {
        my ($kind, $offset, $length, $fatal) = @$blow;

        my $leader = wait_until('somebody leads',
            sub { my @leaders = leaders(@fleet); @leaders && \@leaders });
        my $victim = ($leader->[0] + $offset) % @fleet;

        note "$kind $victim";

        my $undo = $BLOW{$kind}->($fleet[$victim], $links[$victim]);

        if ($fatal) {
            my @others = @fleet[ grep { $_ != $victim } keys @fleet ];

            wait_until('another leads', sub { leaders(@others) });
        }

        sleep $length * $TIMEOUT;
        $undo->();
    }

    eventually sub { scalar leaders(@fleet) }, 1, 'one leads in the end';
    eventually sub { $registry->addresses('/boss') },
        [ map {"127.0.0.2:$_"} 1 .. 3 ], 'and each stands once';

    my @reigns = reigns(@probers);

    cmp_ok scalar @reigns, '>', 1, 'the role changed hands';
    is scalar(uniq map { $_->{term} } @reigns), scalar @reigns,
        'no two had one term';
    is_deeply overlaps(@reigns), [],
        'no two were active at once, and the terms grew'
        or diag explain \@reigns;

    return;
}

for my $type (qw(etcd zookeeper)) {
    scenario "$type, seed $SEED" => sub { brawl($type) };
}

done_testing();
