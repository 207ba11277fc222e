# The nacos type against r-nacos, by HTTP.

use v5.36;

use lib 't/lib';
use Test::Registry::Namespace;
use Test::Registry;
use Test::Registry::Conformance qw(conformance);
use Test::Registry::Driver::Nacos;
use Test::Registry::Nacos qw(nacos);
use Test::Registry::NacosCases qw(random_cases reading_cases rnacos_cases);

my $driver = Test::Registry::Driver::Nacos->new(nacos(), 'json');

reading_cases($driver);
rnacos_cases($driver);
conformance($driver);
random_cases($driver);

done_testing();
