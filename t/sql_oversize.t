# The types "postgres" and "mysql": keys far over the limit.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::SQL qw(on_each start_databases watching);

start_databases();

# A query lengthens them, as no index takes such keys.
on_each 'keys of 20 megabytes that differ at their ends' => sub ($db) {
    my $key = $db->type eq 'mysql' ? '`key`' : 'key';

    $db->run('SET GLOBAL max_allowed_packet = 33554432')
        if $db->type eq 'mysql';
    $db->put('a', '127.0.0.2:80')->put(1, '127.0.0.3:80');

    my $nginx = watching($db, '/api',
        more   => 'session_timeout 120s; poll_interval 1s;',
        source => <<~"END");
            query "SELECT data_value AS value, CONCAT('/api/',
                       REPEAT('kkkkkkkkkk',
                           CASE data_key WHEN 'a' THEN 0 ELSE 2000000 END),
                       data_key) AS $key
                   FROM t_ds_jdbc_registry_data";
            END
    my $reasons = sub { [ values $nginx->excluded('api')->%* ] };

    $nginx->members_are(api => ['127.0.0.2:80'], 'the neighbour serves');
    eventually $reasons, ['too_large'], 'one is an entry';

    $db->put(2, '127.0.0.4:80');
    eventually $reasons, [ ('too_large') x 2 ], 'and so is the other';

    $db->del(1)->del(2);
    eventually $reasons, [], 'they leave';
};

done_testing();
