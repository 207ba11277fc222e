package Test::Registry::Guide;

# A page of docs/how-to/, whose configurations and commands are run as they are
# written, but for their addresses and paths.

use v5.36;

use Carp qw(croak);
use Exporter qw(import);
use List::Util qw(first);
use Test::More ();

use Test::Registry::Config;
use Test::Registry::Example qw(relocate);
use Test::Registry::Files qw(read_file);
use Test::Registry::Nginx qw(nginx);
use Test::Registry::Process qw(spawn);
use Test::Registry::Wait qw(eventually);

our @EXPORT_OK = qw(guide);

my $ADDRESS = qr/\b\d+(?:[.]\d+){3}:\d+/;
my $LISTEN = qr/\blisten\s+([^\s;]+)/;

# Takes the test's own address for each one that the page names.
sub guide ($name, %addresses) {
    my $text = read_file("docs/how-to/$name.md") or croak "no page $name";

    return bless {
        text      => $text,
        blocks    => [ $text =~ /^(```\w+\n.*?)^```/msg ],
        addresses => \%addresses,
    }, __PACKAGE__;
}

sub text ($self) {
    return $self->{text};
}

sub _index ($self, $language, $words) {
    my $blocks = $self->{blocks};

    return first { $blocks->[$_] =~ /\A```$language\n.*\Q$words\E/s }
        keys @$blocks;
}

# The first block in that language which has those words.
sub block ($self, $language, $words = '') {
    my $index = $self->_index($language, $words)
        // croak "no $language block has \"$words\"";

    return $self->{blocks}[$index] =~ s/.*\n//r;
}

# An address that the test does not own must never be dialled.
sub moved ($self, $text) {
    return $text =~ s{($ADDRESS)}{
        $self->{addresses}{$1} // croak "no server stands for $1"
    }ger;
}

sub _configuration ($self, $text, $nginx) {
    my @written = map { /:/ ? $_ : "127.0.0.1:$_" } $text =~ /$LISTEN/g;

    $text = relocate($text, $nginx);

    my @listening = $text =~ /$LISTEN/g;

    $self->{addresses}->@{@written} = @listening;

    local $self->{addresses}->@{@listening} = @listening;

    return Test::Registry::Config::with_protocol($self->moved($text));
}

# The first nginx is the one whose log the page's commands read.
sub start ($self, $text = $self->block('nginx')) {
    my $nginx = nginx(conf => '', workers => 1, start => 0);

    $self->{nginx} //= $nginx;

    return $nginx->configure(conf => $self->_configuration($text, $nginx))
        ->start;
}

sub reload ($self, $text) {
    my $nginx = $self->{nginx};

    return $nginx->reload(conf => $self->_configuration($text, $nginx));
}

sub shell ($self, $script) {
    my $dir = $self->{nginx}->dir;

    $script = $self->moved($script) =~ s/^sudo //mgr;

    return spawn('sh', '-ec', $script =~ s{/var/log/nginx}{$dir}gr);
}

# Runs the commands that have those words, and returns what they print.
sub run ($self, $words) {
    my $process = $self->shell($self->block('sh', $words));

    $process->finish == 0 or croak "\"$words\" fails: ", $process->output;

    return $process->output;
}

# A test that they come to print the block that follows them on the page.
sub prints_as_shown ($self, $words, $name) {
    my $next = $self->{blocks}[ $self->_index('sh', $words) + 1 ];
    my ($shown) = $next =~ /\A```text\n(.*)/s or croak "no output for $words";

    my $printed = sub {
        return $self->run($words) =~ s/^\S+ \S+ (\[\w+\]) \d+#\d+:/$1/mgr;
    };

    local $Test::Builder::Level = $Test::Builder::Level + 1;

    return eventually($printed, $self->moved($shown), $name);
}

1;
