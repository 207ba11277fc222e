# "announce" on a scripted Consul agent; t/extra/ has a real one.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::ConsulAgent qw(consul_agent);
use Test::Registry::ConsulAnnouncing
    qw(announcing forgetting instances main_block);

my $agent = consul_agent();

$agent->http->set_mode('secret');

announcing($agent);
forgetting(consul_agent(old => 1), 'an old agent that forgets');

sub last_error ($nginx) {
    return sub { $nginx->registry->{session}{last_error} };
}

scenario 'a token that changes' => sub {
    my $own = consul_agent();
    my $token = write_file(temp_dir() . '/token', 'wrong');

    $own->http->set_mode('first');

    my $nginx = nginx(main_block($own, 'announce web address=:80;',
            token => $token, timeout => '2s'));

    my $registrations = sub {
        return [ map { $_->{headers}{'x-consul-token'} }
                grep { $_->{path} =~ m{/register} } $own->http->requests ];
    };

    eventually last_error($nginx), qr/403.*ACL not found/, 'a wrong one';

    write_file($token, 'first');
    eventually $registrations, ['first'], 'the right one registers';

    is instances($own, 'web')->[0]{Check}{DeregisterCriticalServiceAfter}, '1m',
        'and has the agent clean up after a crash';

    write_file($token, 'second');
    $own->http->set_mode('second');

    eventually sub { $registrations->()[-1] }, 'second',
        'the agent is given its successor';
    is scalar instances($own, 'web')->@*, 1, 'for the same instance';
};

scenario 'a server that is no agent' => sub {
    my $web = fake_http(sub (@) { [ 200, '<html>' ] });
    my $nginx = nginx(main_block($agent, 'announce web address=:80;',
            via => $web->url));

    eventually last_error($nginx), qr/not an agent's/, 'is not believed';
};

done_testing();
