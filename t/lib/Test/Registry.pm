package Test::Registry;

# What a test file uses: Test::Nginx::Socket with this project's sections and
# helpers.  docs/testing.md is the guide.

use v5.36;

use Test::Registry::Environment qw(nginx_has nginx_since);
use Test::Registry::Supervisor;

BEGIN { Test::Registry::Supervisor::supervise() }

use Test::Nginx::Socket -base, '!run_tests';
use Test::More import => [qw(done_testing note explain subtest)];

use Test::Registry::Backends qw(backends);
use Test::Registry::Block;
use Test::Registry::CA qw(ca);
use Test::Registry::Client qw(http_get http_start tcp_who udp_who);
use Test::Registry::DNS qw(dns);
use Test::Registry::Etcd qw(etcd);
use Test::Registry::FakeHTTP qw(fake_http);
use Test::Registry::Files qw(temp_dir read_file write_file);
use Test::Registry::Link qw(link_to);
use Test::Registry::Missing qw(missing);
use Test::Registry::Nginx qw(nginx);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(alive run_command spawn);
use Test::Registry::Scope qw(on_leave scenario);
use Test::Registry::Traffic qw(traffic);
use Test::Registry::Wait qw(eventually now stays wait_until);

## no critic (ProhibitAutomaticExportation)
our @EXPORT = qw(
    alive backends ca dns done_testing etcd eventually explain fake_http
    free_port http_get http_start link_to missing nginx nginx_has nginx_since
    note now on_leave read_file run_command run_tests scenario spawn stays
    subtest tcp_who temp_dir traffic udp_who wait_until write_file
);
## use critic

sub run_tests () {
    for my $block (Test::Base::blocks()) {
        scenario $block->name => sub { Test::Registry::Block::run($block) };
    }

    return done_testing();
}

1;
