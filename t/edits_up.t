# Every edit, made and undone under load while the registry answers.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Edits qw(edits);

my $edits = edits();
my $nginx = nginx($edits->parts, workers => 1)->listed;

for my $pair ($edits->all) {
    my ($name, $edit) = @$pair;

    scenario $name => sub {
        my $traffic = $nginx->traffic('/', clients => 1);

        $nginx->reload($edits->parts(%$edit));
        $traffic->wait_for(10);

        $nginx->reload($edits->parts);
        $traffic->none_failed;
    };
}

done_testing();
