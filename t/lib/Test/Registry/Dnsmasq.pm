package Test::Registry::Dnsmasq;

# A real dnsmasq that knows the domain "test", and forwards nothing.

use v5.36;

use Exporter qw(import);

use Test::Registry::Environment qw(find_program);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process;
use Test::Registry::Scope qw(on_leave);

our @EXPORT_OK = qw(dnsmasq);

# Takes lines of its configuration, such as "host-record=a.test,127.0.0.2".
sub dnsmasq (@lines) {
    my $self = bless {
        file  => temp_dir('dnsmasq') . '/conf',
        port  => free_port(),
        lines => \@lines,
    }, __PACKAGE__;

    on_leave(sub { $self->stop });

    return $self->start;
}

sub address ($self) {
    return "127.0.0.1:$self->{port}";
}

# It reads SRV records only when it starts.
sub restart ($self, @lines) {
    $self->{lines} = \@lines;

    return $self->stop->start;
}

sub start ($self) {
    write_file(
        $self->{file},
        map {"$_\n"} "port=$self->{port}", 'listen-address=127.0.0.1',
        qw(bind-interfaces no-resolv no-hosts local=/test/),
        $self->{lines}->@*
    );

    my $process = $self->{process} = Test::Registry::Process->new(
        find_program('dnsmasq'),
        qw(--keep-in-foreground --log-facility=- --pid-file=),
        "--conf-file=$self->{file}");

    $process->wait_ready('dnsmasq starts',
        sub { $process->output =~ /started, version/ });

    return $self;
}

sub stop ($self) {
    (delete $self->{process} // return $self)->stop('KILL');

    return $self;
}

1;
