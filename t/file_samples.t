# The files of t/samples give the same members however they are saved.

use v5.36;

use Encode qw(decode encode);

use lib 't/lib';
use Test::Registry;

# Of each member: the state, the weight, and the metadata "zone".
my %samples = (
    'file_sd.json' => {
        '127.0.0.11:8080' => 'up 1',
        '127.0.0.12:8080' => 'up 1',
        '127.0.0.13:8080' => 'up 1 west',
    },
    'lines.txt' => {
        '127.0.0.11:8080' => 'up 1',
        '127.0.0.12:8080' => 'up 2.5 east',
        '127.0.0.13:8080' => 'backup 1',
        '127.0.0.14:8080' => 'up 1 west',
        '[::1]:8080'      => 'down 1',
    },
    'members.jsonl' => {
        '127.0.0.11:8080' => 'up 2.5',
        '127.0.0.12:8080' => 'down 1',
        '127.0.0.13:8080' => 'backup 1 west',
    },
    'servers.json' => {
        '127.0.0.11:8080' => 'up 2.5',
        '127.0.0.12:8080' => 'down 1 west',
    },
    'upstream.txt' => {
        '127.0.0.11:8080' => 'up 3',
        '127.0.0.12:8080' => 'backup 1',
        '127.0.0.13:8080' => 'down 1',
        '127.0.0.14:8080' => 'up 1',
    },
);

# These change characters, and the result is saved as UTF-8.
my %edits = (
    as_it_is         => sub {$_},
    crlf             => sub {s/\n/\r\n/gr},
    cr               => sub {tr/\n/\r/r},
    mixed_line_ends  => sub {s/\n(.*\n)/\r\n$1/gr},
    crlf_twice       => sub {s/\n/\r\r\n/gr},
    no_final_newline => sub {s/\n\z//r},
    dos_end_of_file  => sub {"$_\x1a"},
    bom              => sub {"\x{feff}$_"},
    joined_with_boms => sub {s/^/\x{feff}/gmr},
    blank_lines      => sub {s/^/\n \t\n/gmr . "\n\n"},
    trailing_spaces  => sub {s/\n/ \t\n/gr},
    tabs             => sub {tr/ /\t/r},
    no_break_spaces  => sub {tr/ /\xa0/r},
    comment          => sub {"// the members\n$_# the end\n"},
    code_fence       => sub {"```text\n$_```\n"},
);

# These are what Notepad and PowerShell write.
my %encodings = (
    utf16_le => sub { encode('UTF-16LE', "\x{feff}$_") },
    utf16_be => sub { encode('UTF-16BE', "\x{feff}$_") },
    ansi     => sub { encode('cp1252', $_) },
);

sub variants ($text) {
    my %bytes;

    for ($text) {
        for my $name (keys %edits) {
            $bytes{$name} = encode('UTF-8', $edits{$name}->());
        }
    }

    for ($text =~ s/\n/\r\n/gr) {
        for my $name (keys %encodings) {
            $bytes{$name} = $encodings{$name}->();
        }
    }

    return %bytes;
}

sub seen ($upstream) {
    my %seen = map { $_->{key} => $_->{reason} } $upstream->{excluded}->@*;

    for my $member ($upstream->{members}->@*) {
        $seen{ $member->{address} } = join ' ', $member->@{qw(state weight)},
            $member->{meta}{zone} // ();
    }

    return \%seen;
}

is_deeply [ sort map {s{.*/}{}r} glob 't/samples/*' ], [ sort keys %samples ],
    'each sample has its members here';

for my $sample (sort keys %samples) {
    scenario $sample => sub {
        my $dir = temp_dir();
        my %bytes = variants(decode('UTF-8', read_file("t/samples/$sample")));

        write_file("$dir/$_", $bytes{$_}) for keys %bytes;

        my $nginx = nginx(
            main => 'registry main file { poll_interval 50ms; }',
            http => join '',
            map {"upstream $_ { registry_watch main $dir/$_; }"} keys %bytes
        );

        eventually sub {
            my $upstreams = $nginx->status->{upstreams};

            return { map { $_ => seen($upstreams->{$_}) } keys %bytes };
        }, { map { $_ => $samples{$sample} } keys %bytes }, 'the same members';
    };
}

done_testing();
