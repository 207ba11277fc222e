package Test::Registry::Optional;

# The types whose modules are built only where their library is found.

use v5.36;

use Exporter qw(import);

use Test::Registry::Environment qw(registry_modules);
use Test::Registry::Missing qw(missing);

our @EXPORT_OK = qw(has_type needs_type);

# A binary with the modules built in is taken to have them all.
sub has_type ($type) {
    my @modules = registry_modules() or return 1;

    return scalar grep { /ngx_registry_${type}_module/ } @modules;
}

# Skips the file or the scenario.
sub needs_type ($type) {
    return if has_type($type);

    return missing("the type $type is not built");
}

1;
