package Test::Registry::PgBouncer;

# A real PgBouncer before a Test::Registry::Postgres.

use v5.36;

use Carp qw(croak);
use DBI;
use Exporter qw(import);

use Test::Registry::Environment qw(find_program);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(spawn);

our @EXPORT_OK = qw(pgbouncer);

# The mode is "session", "transaction" or "statement".
sub pgbouncer ($db, $mode, $pool_size) {
    my ($dir, $port) = (temp_dir('pgbouncer'), free_port());
    my $password = $db->password =~ s/"/""/gr;
    my $self = bless { db => $db, port => $port }, __PACKAGE__;

    write_file("$dir/users", qq{"nginx" "$password"\n});
    write_file("$dir/pgbouncer.ini", <<~"END");
        [databases]
        registry = host=127.0.0.1 port=@{[ $db->port ]}

        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = $port
        unix_socket_dir =
        auth_type = scram-sha-256
        auth_file = $dir/users
        pool_mode = $mode
        default_pool_size = $pool_size
        END

    # It refuses to run as root.
    spawn(find_program('pgbouncer'), $> ? () : (-u => 'nobody'),
        "$dir/pgbouncer.ini")
        ->wait_ready('PgBouncer serves', sub { $self->value('SELECT 1') });

    return $self;
}

sub address ($self) { return "127.0.0.1:$self->{port}" }

# Asks as another client of the same pool.
sub value ($self, $statement) {
    my $dsn = $self->{db}->dsn =~ s/port=\d+/port=$self->{port}/r;
    my $dbh = DBI->connect($dsn, 'nginx', $self->{db}->password,
        { PrintError => 0 }) or croak DBI->errstr;

    return scalar $dbh->selectrow_array($statement);
}

1;
