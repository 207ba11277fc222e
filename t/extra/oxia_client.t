# Oxia's own Python client registers, and finds nginx.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Daemon qw(installed);
use Test::Registry::Oxia qw(oxia python);

my $libraries = installed('oxia-client');

scenario 'the Python client' => sub {
    my ($oxia, @at) = (oxia(), backends(3)->addresses);

    my @clients = map {
        spawn('env', "PYTHONPATH=$libraries", python(),
            't/clients/oxia_client.py', $oxia->address, "/api/$_", $at[$_]);
    } keys @at;

    my $nginx = nginx(
        main => 'registry main oxia { server ' . $oxia->address . ';'
            . 'announce /fleet address=127.0.0.2:80; }',
        http => 'upstream api { registry_watch main /api ephemeral_only; }',
        server => 'location / { proxy_pass http://api; }',
    );

    $nginx->answers_are('/', \@at, 'its records are ephemeral members')
        or diag map { $_->output } @clients;

    wait_until('nginx is announced', sub { $oxia->children('/fleet')->%* });
    $clients[0]->signal('USR1');

    eventually sub { $clients[0]->output }, qr/"address":"127.0.0.2:80"/,
        'it finds what nginx announces';

    $clients[1]->signal('TERM');
    $clients[2]->stop('KILL');

    $nginx->answers_are('/', [ $at[0] ], 'one closes, and one expires');
};

done_testing();
