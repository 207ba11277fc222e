package Test::Registry::Announce;

# A real registry of any type in which nginx keeps entries of its own.

use v5.36;

use Exporter qw(import);
use JSON::XS qw(decode_json);
use MIME::Base64 qw(decode_base64 encode_base64);

use Test::Registry::Etcd qw(etcd);
use Test::Registry::MySQL;
use Test::Registry::Nginx;
use Test::Registry::Optional qw(needs_type);
use Test::Registry::Oxia qw(oxia);
use Test::Registry::Postgres;
use Test::Registry::Wait qw(wait_until);
use Test::Registry::ZooKeeper qw(zookeeper);

our @EXPORT_OK = qw(announce_to role session);

my $DATA  = 't_ds_jdbc_registry_data';
my $BEATS = 't_ds_jdbc_registry_client_heartbeat';

my %START = (
    etcd      => \&etcd,
    oxia      => \&oxia,
    zookeeper => \&zookeeper,
    postgres  => sub { _writable(Test::Registry::Postgres->new) },
    mysql     => sub { _writable(Test::Registry::MySQL->new) },
);

# The options are the server's.
sub announce_to ($type, %options) {
    needs_type($type) if $type =~ /zookeeper|postgres|mysql/;

    return bless { type => $type, server => $START{$type}->(%options) },
        __PACKAGE__;
}

sub _writable ($db) {
    $db->run("GRANT INSERT, UPDATE, DELETE ON $_ TO nginx") for $DATA, $BEATS;
    $db->run("GRANT USAGE ON ${DATA}_id_seq TO nginx")
        if $db->type eq 'postgres';

    return $db;
}

sub type    ($self) { return $self->{type} }
sub server  ($self) { return $self->{server} }
sub address ($self) { return $self->{server}->address }
sub is_sql  ($self) { return $self->{type} =~ /^(?:postgres|mysql)$/ }

# A path that no scenario has used.
sub path ($self) {
    return '/announced/' . ++$self->{paths};
}

# The block "main".  Options: timeout, so long by default that nothing
# expires, and via, the addresses to use.
sub block ($self, $lines, %options) {
    my $more = 'session_timeout ' . ($options{timeout} // '300s') . "; $lines";
    my @via = ($options{via} // [ $self->address ])->@*;

    return $self->{server}->block(address => $via[0], more => $more)
        if $self->is_sql;

    @via = map {"http://$_"} @via if $self->{type} eq 'etcd';

    return "registry main $self->{type} { server @via; $more }\n";
}

# An nginx with that block; the other options are nginx()'s.
sub nginx ($self, $lines, %options) {
    return Test::Registry::Nginx::nginx(
        main      => $self->block($lines, %options),
        workers   => 1,
        log_level => 'notice',
        server    => $lines =~ /\belect boss /
        ? 'location = /role { return 200 '
            . '"$registry_role_boss $registry_term_boss"; }'
        : '',
        %options,
    );
}

# An nginx whose upstream "fleet" has that watch.
sub observer ($self, $watch) {
    return $self->nginx('',
        http => "upstream fleet { registry_watch main $watch; }");
}

# What is alive below the path: each key's value, and the session that backs
# it, 0 if none does.
sub entries ($self, $path) {
    return $self->{server}->children($path) if $self->{type} eq 'oxia';

    my @rows = $self->is_sql           ? $self->_sql_rows($path)
        : $self->{type} eq 'zookeeper' ? $self->_zookeeper_rows($path)
        :                                $self->_etcd_rows($path);

    return { map { $_->[0] => { value => $_->[1], session => $_->[2] } }
            @rows };
}

sub _etcd_rows ($self, $path) {
    my $reply = $self->{server}->call('kv/range', {
        key       => encode_base64("$path/",   ''),
        range_end => encode_base64("${path}0", ''),
    });

    return map {
        [ (map { decode_base64($_) } $_->@{qw(key value)}), $_->{lease} // 0 ]
    } ($reply->{kvs} // [])->@*;
}

sub _zookeeper_rows ($self, $path) {
    my $client = $self->{server}->client;

    # A node may go between the listing and the read.
    return map {
        my $key = "$path/$_";
        eval { [ $key, $client->get($key) ] } // ();
    } $client->children($path);
}

# A row is alive by DolphinScheduler's rule.
sub _sql_rows ($self, $path) {
    my $rows = $self->{server}->dbh->selectall_arrayref(
        'SELECT data_key, data_value, data_type, client_id, '
            . "last_heartbeat_time, connection_config FROM $DATA d "
            . "LEFT JOIN $BEATS h ON h.id = d.client_id WHERE data_key LIKE ?",
        undef, "$path/%");

    return map { [ $_->@[ 0, 1 ], $_->[2] eq 'EPHEMERAL' ? $_->[3] : 0 ] }
        grep { $_->[2] ne 'EPHEMERAL' || _beating($_->@[ 4, 5 ]) } @$rows;
}

sub _beating ($beat, $config) {
    return $beat
        && 1000 * time - $beat <= decode_json($config)->{sessionTimeout};
}

# How many rows a session has left in the tables, alive or not.
sub rows_of ($self, $id) {
    my $db = $self->{server};

    return $db->value("SELECT count(*) FROM $DATA WHERE client_id = ?", $id)
        + $db->value("SELECT count(*) FROM $BEATS WHERE id = ?", $id);
}

sub keys_at ($self, $path) {
    return [ sort keys $self->entries($path)->%* ];
}

sub addresses ($self, $path) {
    return [ sort map { decode_json($_->{value})->{address} }
            values $self->entries($path)->%* ];
}

# Waits for so many entries, and returns them.
sub await ($self, $path, $count = 1) {
    return wait_until("$path has $count entries", sub {
        my $entries = $self->entries($path);
        return keys %$entries == $count && $entries;
    });
}

sub del ($self, $key) {
    $self->{server}->del($key);

    return $self;
}

# Puts a permanent entry in the place of whatever has the key.
sub occupy ($self, $key, $value) {
    my $server = $self->{server};

    if ($self->{type} eq 'zookeeper') {
        $server->client->recreate($key, $value);
    }
    else {
        $server->put($key, $value);
    }

    return $self;
}

# Has the registry forget a session before its time.
sub expire ($self, $id) {
    my $server = $self->{server};

    if    ($self->is_sql)           { $server->drop_client($id) }
    elsif ($self->{type} eq 'etcd') { $server->revoke($id) }
    elsif ($self->{type} eq 'oxia') { $server->call(close => $id) }
    else                            { $server->wipe }

    return $self;
}

# "active TERM" or "standby 0", for the election "boss".
sub role ($nginx) {
    return $nginx->get('/role')->{body};
}

sub session ($nginx) {
    return $nginx->registry->{session};
}

1;
