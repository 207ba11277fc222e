package Test::Registry::Instance;

# The processes and the log of one nginx.  It runs as a daemon, since nginx
# refuses a binary upgrade otherwise; its processes share a session.

use v5.36;

use Carp qw(croak);
use List::Util qw(none);
use Test::More ();

use Test::Registry::Config;
use Test::Registry::Environment qw(nginx_binary nginx_since);
use Test::Registry::Files qw(append_file read_file temp_dir write_file);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Proc qw(processes title);
use Test::Registry::Process qw(alive run_command);
use Test::Registry::Scope qw(on_leave);
use Test::Registry::Wait qw(poll wait_until);

my $TROUBLE = qr{
    \[(?:alert|emerg)\] | exited\ on\ signal | Sanitizer | runtime\ error:
}x;

sub new ($class, %parts) {
    my $self = bless {
        dir      => temp_dir('nginx'),
        port     => free_port(),
        parts    => { binary => nginx_binary(), workers => 2 },
        expected => [],
    }, $class;

    on_leave(sub { $self->finish });

    return $self->configure(%parts);
}

sub dir      ($self) { return $self->{dir} }
sub port     ($self) { return $self->{port} }
sub log_file ($self) { return "$self->{dir}/error.log" }

# Rewrites nginx.conf.  Parts that are not given stay as they were.
sub configure ($self, %parts) {
    $self->{parts} = { $self->{parts}->%*, %parts };

    write_file("$self->{dir}/nginx.conf",
        Test::Registry::Config::text($self->@{qw(dir port)},
            $self->{parts}->%*));

    return $self;
}

sub _run ($self, @arguments) {
    return run_command($self->{parts}{binary},
        '-p', "$self->{dir}/", '-c', "$self->{dir}/nginx.conf", @arguments);
}

# An nginx without "-e" has to be configured with --error-log-path=stderr.
sub _first_log ($self, $path) {
    return if $self->{parts}{binary} eq nginx_binary()
        && !nginx_since('1.19.5');
    return '-e', $path;
}

# Runs "nginx -t"; returns its exit status, as in $?, and what it printed.
sub check ($self) {
    my ($status, $output) = $self->_run('-t', $self->_first_log('stderr'));

    if ($status & 127 || $output =~ /Sanitizer|runtime error:/) {
        croak "nginx -t crashed ($status): $output";
    }

    return $status, $output;
}

# Returns nginx's exit status, with all that it printed in the log.
sub launch ($self) {
    unlink "$self->{dir}/nginx.pid";

    my ($status, $output) = $self->_run($self->_first_log($self->log_file));

    append_file($self->log_file, $output =~ s/^\w+: \[.*\n//mgr);

    croak "nginx crashed ($status): $output" if $status & 127;

    $self->{session} = $self->_wait_for_master if !$status;

    return $status;
}

sub start ($self) {
    $self->launch == 0 or croak "nginx does not start:\n", $self->error_log;

    return $self;
}

sub _wait_for_master ($self, $old = 0) {
    $self->{master} = wait_until('nginx writes its pid', sub {
        my ($pid) = read_file("$self->{dir}/nginx.pid") =~ /^(\d+)\n/;
        return $pid && $pid != $old && $pid;
    });

    if ($self->{parts}{master} // 1) {
        wait_until('the workers run',
            sub { $self->workers >= $self->{parts}{workers} });
    }

    return $self->{master};
}

sub master ($self) {
    return $self->{master};
}

sub pids ($self) {
    return if !$self->{session};
    return map { $_->{pid} }
        grep { $_->{session} == $self->{session} } processes();
}

# Angie adds the number of the configuration to a title.
sub _children ($self, $title) {
    return grep { title($_) =~ /^(?:nginx|angie): \Q$title\E(?: #\d+)?$/ }
        map { $_->{pid} } grep { $_->{parent} == $self->{master} } processes();
}

sub workers ($self) {
    return $self->_children('worker process');
}

sub exiting_workers ($self) {
    return $self->_children('worker process is shutting down');
}

sub watcher ($self) {
    return wait_until('one watcher runs', sub {
        my @pids = $self->_children('cache manager process');
        return @pids == 1 && $pids[0];
    });
}

# Returns once only the new workers accept, and the old watcher has gone.
sub reload ($self, %parts) {
    my $error = $self->_reload(%parts);

    croak "the reload failed: $error" if $error;

    return $self;
}

# For a reload that must fail; returns nginx's message.
sub reload_fails ($self, %parts) {
    my $error = $self->_reload(%parts) or croak 'the reload succeeded';

    $self->allow_log(quotemeta($error =~ s/^.*?#\d+: //r));

    return $error;
}

sub _reload ($self, %parts) {
    my $accepting = sub {
        return $self->workers, $self->_children('cache manager process');
    };

    my %old = map { $_ => 1 } $accepting->();
    my $mark = $self->log_mark;
    my $error;

    $self->configure(%parts) if %parts;

    kill HUP => $self->{master};

    wait_until('nginx reloads', sub {
        ($error) = $self->log_lines(qr/\[emerg\]/, $mark);

        return $error
            || (none { $old{$_} } $accepting->())
            && $self->workers >= $self->{parts}{workers};
    });

    return $error;
}

# Starts a new master beside the old one, whose pid it returns.
sub begin_upgrade ($self) {
    my $old = $self->{master};

    kill USR2 => $old;
    $self->_wait_for_master($old);

    return $old;
}

sub upgrade ($self) {
    my $old = $self->begin_upgrade;

    kill QUIT => $old;
    wait_until('the old master exits', sub { !alive($old) });

    return $self;
}

sub stop ($self, $signal = 'QUIT') {
    $self->_signal_masters($signal);

    # Without a master, nginx sleeps through a signal that comes just before it
    # waits for events.
    my $again = $signal eq 'TERM' && !($self->{parts}{master} // 1);

    wait_until('nginx exits', sub {
        $self->_signal_masters($signal) if $again;
        return !$self->pids;
    });

    delete $self->{session};

    return $self;
}

sub restart ($self, %parts) {
    return $self->stop->configure(%parts)->start;
}

sub _signal_masters ($self, $signal) {
    my @pids = $self->pids;

    kill $signal, grep { $_ == $self->{master} || title($_) =~ /master/ } @pids;

    return;
}

sub signal_all ($self, $signal) {
    kill $signal, $self->pids;

    return $self;
}

# SIGKILL to every process, as when the machine fails.
sub crash ($self) {
    $self->allow_log(qr/exited on signal 9|was locked by/);

    wait_until('nginx is dead', sub { !$self->signal_all('KILL')->pids });
    delete $self->{session};

    return $self;
}

sub _kill_child ($self, $pid) {
    $self->allow_log(qr/ $pid exited on signal 9|was locked by $pid$/);

    kill KILL => $pid;
    wait_until("process $pid is dead", sub { !alive($pid) });

    return;
}

# Returns the pid of the successor.
sub kill_watcher ($self) {
    $self->_kill_child($self->watcher);

    return $self->watcher;
}

sub kill_worker ($self, $pid = ($self->workers)[0]) {
    $self->_kill_child($pid);

    wait_until('the worker is replaced',
        sub { $self->workers >= $self->{parts}{workers} });

    return $self;
}

# A place in the log, from which the readers below can begin.
sub log_mark ($self) {
    return -s $self->log_file || 0;
}

sub error_log ($self, $mark = 0) {
    return substr read_file($self->log_file), $mark;
}

sub log_lines ($self, $pattern, $mark = 0) {
    return grep {/$pattern/} split /\n/, $self->error_log($mark);
}

sub allow_log ($self, @patterns) {
    push $self->{expected}->@*, @patterns;

    return $self;
}

sub trouble ($self) {
    return grep {
        my $line = $_;
        none { $line =~ $_ } $self->{expected}->@*;
    } $self->log_lines($TROUBLE);
}

# A graceful stop comes first, as only that reports leaked connections.
sub _end ($self) {
    return if !$self->{session};

    my $died = !alive($self->{master});

    $self->signal_all('CONT')->_signal_masters('QUIT');

    poll(sub { !$self->pids }, 2) or $self->_signal_masters('TERM');

    my $hung = $died || !poll(sub { !$self->pids });

    $self->signal_all('KILL');

    return $died ? 'the master died' : $hung ? 'nginx does not exit' : ();
}

# Stops nginx for good, and fails the test if anything went wrong with it.
sub finish ($self) {
    return if $self->{finished}++;

    my @trouble = ($self->_end, $self->trouble);

    return if $self->{parts}{stock} && !@trouble;

    if (@trouble) {
        Test::More::fail('nginx has no alert, crash or sanitizer report');
        Test::More::diag($_) for splice @trouble, 0, 10;
    }

    $self->_show_log if !Test::More->builder->is_passing;

    return;
}

sub _show_log ($self) {
    my @lines = split /\n/, $self->error_log;

    my ($report) =
        grep { $lines[$_] =~ /Sanitizer|runtime error:/ } keys @lines;

    splice @lines, 0, $report // (@lines > 40 ? -40 : 0);

    Test::More::diag(join "\n", 'from ' . $self->log_file . ':',
        splice @lines, 0, 80);

    return;
}

1;
