# A file or a directory as the registry.

use v5.36;

use Encode qw(encode);
use POSIX qw(mkfifo);

use lib 't/lib';
use Test::Registry;

my $backends = backends(3);
my ($one, $two, $three) = $backends->addresses;

sub proxy ($watch, %options) {
    return nginx(
        main   => 'registry main file { poll_interval 50ms; }',
        http   => "upstream api { registry_watch main $watch; }",
        server => 'location / { proxy_pass http://api; }',
        %options,
    );
}

sub watch_of ($nginx) {
    return $nginx->upstream('api')->{watches}[0];
}

sub keys_of ($nginx) {
    return [ sort map { $_->{key} } $nginx->upstream('api')->{members}->@* ];
}

sub overwrite ($path, $text) {
    open my $out, '>:raw', $path or die "$path: $!\n";
    print {$out} $text;
    close $out or die "$path: $!\n";

    return;
}

sub point ($link, $target) {
    symlink $target, "$link.tmp" or die "$link: $!\n";
    rename "$link.tmp", $link or die "$link: $!\n";

    return;
}

scenario 'edits in place, renames and symlink swaps' => sub {
    my $dir = temp_dir();
    my $path = write_file("$dir/api", "$one\n");
    my $nginx = proxy($path)->listed;
    my $traffic = $nginx->traffic('/');

    is_deeply keys_of($nginx), [$one], 'the key is the address';

    overwrite($path, "$two\n");
    $nginx->answers_are('/', [$two], 'in place, at the same size');

    write_file($path, "$one\n$three\n");
    $nginx->answers_are('/', [ $one, $three ], 'by rename');

    point($path, write_file("$dir/v1", $two));
    $nginx->answers_are('/', [$two], 'by a link');

    point($path, write_file("$dir/v2", $three));
    $nginx->answers_are('/', [$three], 'by swapping the link');

    overwrite("$dir/v2", $one);
    $nginx->answers_are('/', [$one], 'behind the link');

    $traffic->none_failed;
};

scenario 'files as people save them' => sub {
    my %texts = (
        crlf     => "$one\r\n$two\r\n",
        cr       => "$one\r$two",
        bom      => "\xef\xbb\xbf$one\n$two\n",
        utf16    => encode('UTF-16LE', "\x{feff}$one\r\n$two\r\n"),
        spaces   => "\n \t$one \xc2\xa0\n\n   \n$two\t\n\n",
        comments => "# \"pool\n$one # first\n  # $three\n$two\t#second",
        twice    => "$one\n$two\n$one\n",
        nbsp     => "server\xc2\xa0$one;\n$two\xc2\xa0weight=2\n",
        upstream => "upstream a {\n server $one; server $two\n resolve;\n}\n",
        urls     => "http://$one/\nhttp://$two\n",
        lines    => qq({"address":"$one","a":" # "}\n{"address":"$two"} # b\n),
        array    => qq(# pool\r\n[\r\n "$one",\r\n {"address": "$two"}\r\n]),
        targets  => qq([{"targets": ["$one", "$two"], "labels": {}}]),
    );

    my $dir = temp_dir();

    write_file("$dir/$_", $texts{$_}) for keys %texts;

    my $nginx = proxy('', server => '', http => join '',
        map {"upstream $_ { registry_watch main $dir/$_; }"} keys %texts);

    for my $name (sort keys %texts) {
        $nginx->members_are($name, [ $one, $two ], $name);
        $nginx->excluded_are($name, {}, "$name: nothing else");
    }
};

scenario 'a bad line harms no other, and is not quoted' => sub {
    my $nginx = proxy(write_file(temp_dir() . '/api',
        qq($one\n127.0.0.9:0\n{"broken\nhunter2\n127.0.0.9:99999\n$two\n)));

    $nginx->members_are('api', [ $one, $two ], 'the others serve');
    $nginx->excluded_are('api', {
        '127.0.0.9:0' => 'port_zero',
        '#3'          => 'bad_value',
        '#4'          => 'no_address',
        '#5'          => 'bad_port',
    }, 'each has its reason');
};

scenario 'nor does a typo in the first of JSON lines' => sub {
    my $nginx = proxy(write_file(temp_dir() . '/api',
        qq({"address":"$three"\n{"address":"$one"}\n{"address":"$two"}\n)));

    $nginx->answers_are('/', [ $one, $two ], 'the others serve');
    $nginx->excluded_are('api', { '#1' => 'bad_value' }, 'it is excluded');
};

scenario 'a half-written file is not a listing' => sub {
    my $path = write_file(temp_dir() . '/api', qq(["$one"]));
    my $nginx = proxy($path)->listed;
    my $traffic = $nginx->traffic('/');

    overwrite($path, qq([\n"$two",\n));
    eventually sub { watch_of($nginx)->{last_error} }, qr/JSON is unfinished/,
        'half a document is an error';
    is_deeply $nginx->members('api'), [$one], 'and the members stay';

    overwrite($path, "$one\n$two\n");
    $nginx->members_are('api', [ $one, $two ], 'it recovers');

    open my $out, '>', $path or die "$path: $!\n";
    syswrite $out, "$three\n";
    stays sub { $nginx->members('api') }, [ sort $one, $two ],
        'a writer that pauses is waited for';
    syswrite $out, "$one\n";
    close $out or die "$path: $!\n";

    $nginx->members_are('api', [ $one, $three ], 'until it closes the file');
    $traffic->none_failed;
};

scenario 'a path that cannot be read is an error' => sub {
    my $path = write_file(temp_dir() . '/api', $one);
    my $nginx = proxy($path)->listed;
    my $traffic = $nginx->traffic('/');

    my @faults = (
        [ qr/No such file/,      sub { unlink $path } ],
        [ qr/Permission denied/, sub { chmod 0, $path } ],
        [ qr/NUL bytes/,         sub { write_file($path, "$two\n\0\0") } ],
        [ qr/YAML.*use JSON/,    sub { write_file($path, "- targets: []") } ],
        [ qr/neither a regular/, sub { unlink $path; mkfifo($path, 0666) } ],
    );

    for my $fault (@faults) {
        my ($error, $cause) = @$fault;

        $cause->();
        eventually sub { watch_of($nginx)->{last_error} }, $error, "$error";
        is_deeply $nginx->members('api'), [$one], 'the members stay';

        write_file($path, $one);
        eventually sub { watch_of($nginx)->{state} }, 'connected', 'mended';
    }

    $traffic->none_failed;
};

scenario 'an empty file is doubted' => sub {
    my $path = write_file(temp_dir() . '/api', $one);
    my $nginx = proxy("$path hold=2s")->listed;

    overwrite($path, "# nobody\n");
    eventually sub { !!watch_of($nginx)->{holding} }, !!1, 'held';
    $nginx->answers_are('/', ['status 502'], 'until hold has passed');
};

scenario 'a directory has a record in each file' => sub {
    my $dir = temp_dir();

    write_file("$dir/a", "\xef\xbb\xbf# first\r\n$one\r\n");
    write_file("$dir/$two");
    write_file("$dir/$_", $three) for qw(.a a~ a.bak a.swp sub/c), '#a#';
    write_file("$dir/large", ' ' x (1024 * 1024), $three);
    chmod 0, write_file("$dir/private", $three);
    mkfifo("$dir/fifo", 0666) or die "mkfifo: $!\n";
    point("$dir/dangling", 'nowhere');

    my $nginx = proxy("$dir/")->listed;
    my $traffic = $nginx->traffic('/');

    is_deeply keys_of($nginx), [ "$dir/$two", "$dir/a" ], 'the keys';
    $nginx->excluded_are('api',
        { "$dir/large" => 'too_large', "$dir/private" => 'bad_value' },
        'hidden files, backups and special files do not count');
    $nginx->logs(qr{cannot read "\Q$dir\E/private".*denied}, 'the cause');

    write_file("$dir/c", qq({\n  "address": "$three"\n}\n));
    unlink "$dir/$two";
    $nginx->answers_are('/', [ $one, $three ], 'added and removed');

    overwrite("$dir/a", $two);
    $nginx->answers_are('/', [ $two, $three ], 'edited');

    $traffic->none_failed;
};

scenario 'a Kubernetes ConfigMap' => sub {
    my $dir = temp_dir();

    write_file("$dir/..1/a", $one);
    point("$dir/..data", '..1');
    point("$dir/a", '..data/a');

    my @nginx = (proxy($dir), proxy("$dir/a"));

    $_->answers_are('/', [$one], 'mounted') for @nginx;

    write_file("$dir/..2/a", $two);
    point("$dir/..data", '..2');
    unlink "$dir/..1/a";

    $_->answers_are('/', [$two], 'updated') for @nginx;
};

scenario 'a relative path starts at the configuration' => sub {
    my $nginx = proxy('members/api', start => 0);

    write_file($nginx->dir . '/members/api/a', $one);

    $nginx->start->answers_are('/', [$one], 'it is found');
    is_deeply keys_of($nginx), ['members/api/a'], 'and keys stay relative';
};

scenario 'with select, each file or subdirectory is a service' => sub {
    my $dir = temp_dir();

    write_file("$dir/cart", "$one\n$two\n");
    write_file("$dir/user/a", $three);

    my $nginx = proxy("$dir select=\$arg_service");

    $nginx->answers_are('/?service=cart', [ $one, $two ], 'a file');
    $nginx->answers_are('/?service=user', [$three], 'a subdirectory');
    is_deeply keys_of($nginx),
        [ sort "$dir/cart/$one", "$dir/cart/$two", "$dir/user/a" ], 'the keys';

    write_file("$dir/cart", '[');
    write_file("$dir/user/a", $one);

    $nginx->answers_are('/?service=user', [$one], 'a broken file harms nobody');
    $nginx->logs(qr/keeps the last contents of/, 'it is logged');
    $nginx->answers_are('/?service=cart', [ $one, $two ], 'and keeps its own');
};

done_testing();
