# systemd's own verdict on conf/etcd-register@.service.

use v5.36;

use Cwd qw(abs_path);

use lib 't/lib';
use Test::Registry;

scenario 'the unit is valid' => sub {
    missing('systemd is not installed') if !-x '/usr/bin/systemd-analyze';

    my ($dir, $conf) = (temp_dir(), abs_path('conf'));
    my $unit = read_file("$conf/etcd-register\@.service");

    write_file("$dir/api.service", "[Service]\nExecStart=/bin/true\n");
    write_file("$dir/etcd-register\@api.service",
        $unit =~ s{^ExecStart=\K/usr/local/bin}{$conf}mr);

    my ($status, $output) = run_command(qw(systemd-analyze verify),
        "$dir/etcd-register\@api.service");

    is $status, 0, 'it loads';
    unlike $output, qr/etcd-register/, 'with no warning';
};

done_testing;
