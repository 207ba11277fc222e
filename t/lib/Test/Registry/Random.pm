package Test::Registry::Random;

# Random changes and faults.  After each round, those who answer are the
# routable entries.

use v5.36;

use Exporter qw(import);
use List::Util qw(uniq);

use Test::Registry::Nginx qw(nginx);
use Test::Registry::Wait qw(eventually);

our @EXPORT_OK = qw(draw one_of random_faults seed);

my $seed = $ENV{TEST_REGISTRY_SEED} // int rand 1_000_000;

# The helpers use rand() too, so the choices have a generator of their own.

my $state = $seed;

sub seed () {
    return $seed;
}

sub draw ($count) {
    $state = ($state * 1_103_515_245 + 12_345) % 2**31;
    return ($state >> 8) % $count;
}

sub one_of (@choices) {
    return $choices[ draw(scalar @choices) ];
}

# One member, the anchor, must never leave, so that no request may fail.
#
#   type, block, path   of the registry and the watch
#   link                the block's way to the server
#   anchor              an address that is registered already
#   changes             functions that each change something
#   faults              the type's own, by name; each gets a function that
#                       makes some changes
#   routable            a function that lists who should answer now
sub random_faults (%with) {
    my ($link, $rounds) = ($with{link}, $ENV{TEST_REGISTRY_ROUNDS} // 14);

    my $registry = sub ($size) {
        return (main => "registry main $with{type} { $with{block} "
                . "session_timeout 2s; zone_size $size; }");
    };

    my $nginx = nginx(
        $registry->('1m'),
        http => "upstream api { registry_watch main $with{path} hold=500ms; }",
        server => 'location / { proxy_pass http://api; }',
    );

    my $change = sub (@) { one_of($with{changes}->@*)->() for 0 .. draw(8) };

    my %faults = (
        'none'           => $change,
        'cut link'       => sub { $link->cut; $change->(); $link->restore },
        'silent link'    => sub { $link->silence; $change->(); $link->restore },
        'killed watcher' => sub { $nginx->kill_watcher },
        'reload'         => sub { $nginx->reload },
        'new zone' => sub { $nginx->reload($registry->(2 + draw(9) . 'm')) },
        'upgrade'  => sub { $nginx->upgrade },
        $with{faults}->%*,
    );

    # Leases may still be running out, so the registry is asked each time.

    my $difference = sub {
        my @wanted = sort { $a cmp $b } uniq $with{routable}->();
        my $got    = $nginx->answering('/', 40);

        return "@$got" eq "@wanted" ? 'none' : "@$got, not @wanted";
    };

    $nginx->answers_are('/', [ $with{anchor} ], 'it starts');

    my $traffic = $nginx->traffic;

    for my $round (1 .. $rounds) {
        my $fault = one_of(sort keys %faults);

        $change->();
        $faults{$fault}->($change);
        $change->();

        eventually($difference, 'none', "seed $seed, round $round: $fault")
            or last;
    }

    return $traffic->none_failed("seed $seed: no request failed");
}

1;
