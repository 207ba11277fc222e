package Test::Registry::Driver;

# What the conformance suite needs to know about one type of registry.  A
# driver starts one server, with authentication on, which all the cases share.
#
# A service is a plain word, and a name tells its registrations apart.  An
# address is IP:PORT.
#
#   type                    the TYPE of the "registry" directive
#   address                 the server's HOST:PORT
#   directives($address, $secret_file)
#                           the block's text, for a server at that address
#   secret                  the right password or token
#   denial                  a regex for last_error after a wrong one
#   path($service)          the PATH of a watch
#   put($service, $name, $address, $state)
#                           adds or changes a lasting entry, "up" or "down"
#   del($service, $name, $address)
#   put_bad($service)       adds an unusable entry, and returns the reason
#   registrant($service, $name, $address)
#                           returns a process whose entry depends on its life
#   stop, start             of the server; lasting entries survive
#   wipe                    optional: a restart with no entries
#
# Those below have defaults.

use v5.36;

use Time::HiRes qw(sleep);

use Test::Registry::Backends;
use Test::Registry::Link qw(link_to);
use Test::Registry::Process qw(spawn);

my $MAX_BEATS = 3000;

# Whether the registry reports deletions, rather than shorter listings.
sub has_events ($self) {
    return 1;
}

# Why the type cannot have the case of that name, or nothing.
sub cannot ($self, $case) {
    return;
}

sub can_wipe ($self) {
    return $self->can('wipe');
}

# For the names of the cases.
sub title ($self) {
    return $self->type;
}

sub new_link ($self) {
    return link_to($self->address);
}

sub backends ($self, $count) {
    return Test::Registry::Backends::backends($count);
}

# For registrant(): a process that runs the code five times a second.
sub beating ($self, $beat) {
    return spawn(sub {
        for (1 .. $MAX_BEATS) {
            eval { $beat->(); 1 } or print {*STDERR} $@;
            sleep 0.2;
        }
    });
}

1;
