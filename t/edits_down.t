# Every edit, made and undone under load while the registry is down.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Edits qw(edits);

my $edits = edits();
my $nginx = nginx($edits->parts, workers => 1);

sub on_its_own () {
    my $watch = $nginx->upstream('api')->{watches}[0];

    return $watch->{state} eq 'connected' && !$watch->{holding};
}

for my $pair ($edits->all) {
    my ($name, $edit) = @$pair;

    scenario $name => sub {
        $edits->restore;
        wait_until 'the watch has its own members', \&on_its_own;

        my $traffic = $nginx->traffic('/', clients => 1);

        $edits->cut;
        $nginx->reload($edits->parts(%$edit));

        is_deeply $nginx->answering, [ $edits->addresses ], 'both serve';

        $nginx->reload($edits->parts);
        $traffic->none_failed;
    };
}

done_testing();
