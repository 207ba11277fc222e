package Test::Registry::Browser;

# Headless Chromium, driven through ChromeDriver.  It resolves no names, so it
# reaches loopback addresses only.

use v5.36;

use Carp qw(croak);
use Exporter qw(import);
use HTTP::Tiny;
use JSON::XS qw(decode_json encode_json);
use MIME::Base64 qw(decode_base64);

use Test::Registry::Environment qw(find_program);
use Test::Registry::Files qw(temp_dir write_file);
use Test::Registry::Ports qw(free_port);
use Test::Registry::Process qw(spawn);

our @EXPORT_OK = qw(browser);

sub browser () {
    my ($port, $home) = (free_port(), temp_dir('chromium'));

    my $self = bless {
        url  => "http://127.0.0.1:$port",
        http => HTTP::Tiny->new(timeout => 120, no_proxy => ['127.0.0.1']),
    }, __PACKAGE__;

    spawn('env', "HOME=$home", "TMPDIR=$home", find_program('chromedriver'),
        "--port=$port")->wait_ready('ChromeDriver answers',
        sub { $self->_call(GET => '/status')->{ready} });

    my $options = {
        binary => find_program('chromium'),
        args   => [
            qw(--headless --no-sandbox --disable-gpu --disable-dev-shm-usage),
            qw(--no-proxy-server --hide-scrollbars),
            '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
        ],
    };

    my $session = $self->_call(POST => '/session', {
        capabilities => { alwaysMatch => {
            'goog:chromeOptions' => $options,
            'goog:loggingPrefs'  => { browser => 'ALL' },
        } },
    });

    $self->{url} .= "/session/$session->{sessionId}";

    return $self->resize(1360, 800);
}

sub _call ($self, $method, $path, $body = undef) {
    my $reply = $self->{http}->request($method, $self->{url} . $path,
        $body ? { content => encode_json($body) } : {});

    $reply->{success} or croak "$path: $reply->{content}";

    return decode_json($reply->{content})->{value};
}

sub _devtools ($self, $command, %parameters) {
    $self->_call(POST => '/goog/cdp/execute',
        { cmd => $command, params => \%parameters });

    return $self;
}

sub _element ($self, $selector) {
    my ($id) = values $self->_call(POST => '/element',
        { using => 'css selector', value => $selector })->%*;

    return "/element/$id";
}

sub visit ($self, $port, $path) {
    $self->_call(POST => '/url', { url => "http://127.0.0.1:$port$path" });

    return $self;
}

sub back ($self) {
    $self->_call(POST => '/back', {});

    return $self;
}

sub resize ($self, $width, $height) {
    return $self->_devtools('Emulation.setDeviceMetricsOverride',
        width => $width, height => $height,
        deviceScaleFactor => 1, mobile => \0);
}

# Takes "light" or "dark".
sub prefer ($self, $scheme) {
    return $self->_devtools('Emulation.setEmulatedMedia',
        features => [ { name => 'prefers-color-scheme', value => $scheme } ]);
}

sub evaluate ($self, $expression, @arguments) {
    return $self->_call(POST => '/execute/sync',
        { script => "return $expression", args => \@arguments });
}

# What each of the elements shows, with single spaces.
sub texts ($self, $selector) {
    my $texts = $self->evaluate(
        '[...document.querySelectorAll(arguments[0])]'
            . '.filter(e => e.checkVisibility()).map(e => e.innerText)',
        $selector);

    return [ map { join ' ', split ' ' } @$texts ];
}

sub text ($self, $selector) {
    return join "\n", $self->texts($selector)->@*;
}

sub click ($self, $selector) {
    $self->_call(POST => $self->_element($selector) . '/click', {});

    return $self;
}

# Moves the mouse to a point of the window.
sub point ($self, $x, $y) {
    return $self->_devtools('Input.dispatchMouseEvent',
        type => 'mouseMoved', x => 0 + $x, y => 0 + $y);
}

# Types over what the field holds: control-A, then backspace.
sub type ($self, $selector, $text) {
    $self->_call(POST => $self->_element($selector) . '/value',
        { text => "\x{E009}a\x{E000}\x{E003}$text" });

    return $self;
}

# The console's messages since the last call, policy violations among them.
sub console ($self) {
    my $lines = $self->_call(POST => '/se/log', { type => 'browser' });

    return [ map { $_->{message} } @$lines ];
}

sub screenshot ($self, $path) {
    write_file($path, decode_base64($self->_call(GET => '/screenshot')));

    return $self;
}

1;
