# "announce" on the type mysql.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Announcing qw(announcing);
use Test::Registry::Announce qw(announce_to);

announcing(announce_to('mysql'));

done_testing();
