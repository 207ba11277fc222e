# "announce" on the type postgres.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Announcing qw(announcing);
use Test::Registry::Announce qw(announce_to);

announcing(announce_to('postgres'));

done_testing();
