package Test::Registry::Rules;

# What every type of registry that stores free text must do with rules.

use v5.36;

use Exporter qw(import);
use Test::More;

use Test::Registry::Backends qw(backends);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Nginx qw(nginx);

our @EXPORT_OK = qw(follows_rules);

# The block is that of the registry "main".  The server has put() and del().
sub follows_rules ($block, $server, $key = '/rules/a') {
    my @at = backends(2)->addresses;
    my $members = write_file(temp_dir() . '/members', join "\n", @at);

    my $nginx = nginx(
        main => "registry local file { } $block",
        http => "upstream api { registry_watch local $members;"
            . 'registry_rules main /rules hold=1h; }',
        server => 'location / { proxy_pass http://api; }',
    )->listed;

    $nginx->answers_are('/', \@at, 'with no rules, all serve');

    $server->put($key, "# repair\n$at[0] down\n");
    $nginx->answers_are('/', [ $at[1] ], 'a rule comes');

    $server->put($key, "$at[0] share=100%");
    $nginx->answers_are('/', [ $at[0] ], 'changes');

    $server->del($key);
    $nginx->answers_are('/', \@at, 'and goes, with no hold');

    return;
}

1;
