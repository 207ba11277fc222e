# "registry_outliers" and "least_time" among 10,000 members that all answer.

use v5.36;

use lib 't/lib';
use Test::Registry;
use Test::Registry::Front qw(front kinds);

my $COUNT = 10_000;
my $FILES = $COUNT + 1000;

my ($refused) = run_command('prlimit', "--pid=$$", "--nofile=$FILES:");

plan skip_all => "the members need $FILES open files" if $refused;

my $etcd = etcd();
my $backends = backends($COUNT, faults => 1, slow => '500ms');
my @members = $backends->addresses;

# By their weight, a few hundred requests give them enough turns to be judged.
my ($fails, $slow, $well) = @members[ 1234, 5678, 9012 ];
my %weight = map { $_ => 500 } $fails, $slow, $well;

$etcd->put_many(map { ("/api/$_" => "$_ weight=" . ($weight{$_} // 1)) }
        @members);

$backends->fault('close', $fails)->fault('slow', $slow);

sub large ($kind, $body, %options) {
    my $watch = 'registry_watch main /api max_fails=0 fail_timeout=1h;';

    return front($kind, $etcd, { api => "$body $watch" }, %options);
}

# How many attempts each address gets of so many more requests.
sub attempts ($front, $requests) {
    my %count;

    $front->sequence('api', $requests);
    $count{$_}++
        for map { split /, / } $front->attempts('api')->@[ -$requests .. -1 ];

    return \%count;
}

sub ejects ($kind) {
    my $front = large($kind, 'registry_outliers eject=1h;', workers => 2);
    my $load = traffic(sub ($) { $front->who('api') }, clients => 6);

    my $ejected = sub {
        [ sort $front->instance->error_log =~ /(\S+) is ejected for/g ];
    };

    eventually $ejected, [ sort $fails, $slow ], 'the two sick are ejected';
    $load->stop;

    my $count = attempts($front, 200);

    is_deeply [ grep { $count->{$_} } $fails, $slow, $well ], [$well],
        'and they alone get no more requests';

    is_deeply [ sort map { $_->{address} } grep { $_->{ejection} }
            $front->upstream('api')->{members}->@* ],
        [ sort $fails, $slow ], 'status names them';
}

sub avoids ($kind) {
    my $front = large($kind, 'least_time last_byte;');

    $backends->recover($slow);

    my $count = attempts($front, 300);

    $backends->fault('slow', $slow);

    cmp_ok $count->{$fails}, '<=', 3, 'the member that fails loses its turns';
    cmp_ok $count->{$well},  '>=', 10, 'which its equal keeps';
}

for my $kind (kinds()) {
    scenario "$kind: registry_outliers" => sub { ejects($kind) };
    scenario "$kind: least_time"        => sub { avoids($kind) };
}

done_testing();
