# The type "docker" on Debian's Docker engine, with real containers and Compose.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::EngineCases qw(engine_cases);

engine_cases('docker');

done_testing();
