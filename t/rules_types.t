# Rules in the other types of registry that store free text.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Optional qw(needs_type);
use Test::Registry::Oxia qw(oxia);
use Test::Registry::Rules qw(follows_rules);
use Test::Registry::SQL qw(on_each start_databases);
use Test::Registry::ZooKeeper qw(zookeeper);

sub block ($type, $server) {
    return "registry main $type { server " . $server->address . '; }';
}

start_databases();

on_each 'rules' => sub ($db) { follows_rules($db->block, $db) };

scenario 'zookeeper: rules' => sub {
    needs_type('zookeeper');

    my $zk = zookeeper();

    follows_rules(block(zookeeper => $zk), $zk);
};

scenario 'oxia: rules' => sub {
    my $oxia = oxia();

    follows_rules(block(oxia => $oxia), $oxia);
};

done_testing();
