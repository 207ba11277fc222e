
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include "record_reads.h"


static void
test_addresses(void **state)
{
    reads("Web-1.Example.Test.:80", "web-1.example.test:80");
    reads("my_app:65535", "my_app:65535");
    reads("[2001:DB8:0::1]:80", "[2001:db8::1]:80");
    reads("[::ffff:10.0.0.1]:80", "10.0.0.1:80");
    reads("grpc://u:p@[::1]:81/x?y#z", "[::1]:81");
    reads("http://h/a|b", "h:80");
    reads("grpc://h", "no_port h");
    reads("::1", "no_port [::1]");
    reads(":80", "no_address");
    reads("h:", "bad_port h");
    reads("h:-1", "bad_port h");
    reads("h:80#x", "bad_port h");
    reads("h:99999999999999999999999", "bad_port h");
    reads("h:0", "port_zero h:0");
    reads("[::ffff:0.0.0.0]:80", "unspecified_address 0.0.0.0:80");
    reads("[::ffff:e000:1]:80", "multicast_address 224.0.0.1:80");
    reads("255.255.255.255:80", "multicast_address 255.255.255.255:80");
}


static void
test_what_is_neither_address_nor_name(void **state)
{
    ngx_uint_t  i;

    static const char *const  bad[] = {
        "0x7f.1:80", "2130706433:80", "2130706433", "0x7f000001:80",
        "127.1:80", "127.0.0.01:80", "0177.0.0.1:80", "1.2.3.4.5:80",
        "127.0.0.1.:80", "a.0X1F:80", "[fe80::1%eth0]:80", "[10.0.0.1]:80",
        "[h]:80", "[::1:80", "[::1]80", "1:2:3", "a..b:80", ".:80", "-a:80",
        "h\xc3\xa9:80", "unix:/run/x.sock", "unix:///run/x.sock", "UNIX:80",
        "/run/x.sock", "http+unix://h:80", "http://unix:/run/x.sock:/",
        "u:p@h:80", "{'host':'10.0.0.1\\u0000x','port':80}",
        "{'host':'::1\\u0000','port':80}", "{'host':'a b','port':80}",
        "a123456789b123456789c123456789d123456789e123456789f123456789abcd:80",
        NULL
    };

    for (i = 0; bad[i]; i++) {
        reads(bad[i], "bad_address");
        reads(bad[i], "bad_address", .conf.port = 80);
    }
}


static void
test_port_parameters(void **state)
{
    reads("h:80", "h:90", .conf.port = 90);
    reads("h:80", "h:80", .conf.default_port = 90);
    reads("10.0.0.1", "10.0.0.1:90", .conf.port = 90);
    reads("10.0.0.1", "10.0.0.1:90", .conf.default_port = 90);
    reads("{'host':'h','port':null}", "h:90", .conf.default_port = 90);
    reads("https://h", "h:443", .conf.default_port = 90);
    reads("https://h", "h:90", .conf.port = 90);
    reads("h:0", "port_zero h:0", .conf.port = 90);
    reads("h:0", "port_zero h:0", .conf.default_port = 90);
    reads("h:8x", "bad_port h", .conf.port = 90);
}


static void
test_bare_words(void **state)
{
    reads("Web1", "no_address Web1");
    reads("Web1", "web1:90", .conf.default_port = 90);
    reads("RELEASED", "no_address RELEASED", as("eventmesh"), .conf.port = 90);
    reads_at("/s/leader", "PG1", "no_address PG1", .conf.port = 6432);
    reads_at("/s/leader", "pg1.test", "no_address pg1.test");
    reads_at("/s/leader", "1", "no_address 1");
    reads_at("/s/leader", "a.test", "a.test:90", .conf.port = 90);
    reads_at("/s/leader", "a.test", "no_address a.test", as("patroni"),
             .conf.port = 90);
    reads_at("/s/leader", "web1", "web1:90", as("plain"), .conf.port = 90);
}


static void
test_address_in_the_key(void **state)
{
    reads_at("/s/[::1]:80", " \n", "[::1]:80");
    reads_at("/s/h:80", "{}", "h:80");
    reads_at("/s/h:80", "{'state':'draining','zone':'a'}",
             "h:80 draining {zone=a}");
    reads_at("/s/10.0.0.1", "", "10.0.0.1:90", .conf.default_port = 90);
    reads_at("/s/folder", "", "no_address", .conf.default_port = 90);
    reads_at("/s/h:80/", "", "no_address");
    reads_at("", "", "no_address");
    reads_at("/s/10.0.0.1:80", "10.0.0.1", "10.0.0.1:80");
    reads_at("/s/10.0.0.1:80", "10.0.0.2", "no_port 10.0.0.2");
    reads_at("/s/h:80", "gone", "no_address gone");
    reads_at("/s/h:80", "[{'weight':1}]", "no_address");
    reads_at("/s/h:80", "{'host':'','weight':1}", "no_address");
    reads_at("/s/h:80", "", "no_address", as("json"));
}


static void
test_words_after_an_address(void **state)
{
    reads("h:80 weight=3 backup", "h:80 backup weight=3");
    reads("server h:80\tmax_fails=2 max_conns=9 fail_timeout=1m30s; # rack 4",
          "h:80 limits=2,9,90");
    reads("h:80 down backup", "h:80 down");
    reads("h:80 drain", "h:80 draining");
    reads("h:80 weight=0", "h:80 draining");
    reads("h:80 state=busy zone=a token=x", "h:80 busy {zone=a}");
    reads("h:80 bakup", "bad_value h:80");
    reads("h:80 weight=heavy", "bad_value h:80");
    reads("h:80 fail_timeout=1x", "bad_value h:80");
    reads("# two\r\na:1 zone=a\r\n\r\nb:2\r\n", "a:1 {zone=a}; b:2");
    reads("# nobody", "no_address");
    reads("- targets: [\n    a:1,\n    b:2\n  ]", "bad_value");
}


static void
test_parameters_of_nginx(void **state)
{
    reads("server a.test:80 weight=2 max_conns=3 max_fails=4 fail_timeout=1w1d"
          " backup resolve route=a service=http slow_start=30s;",
          "a.test:80 backup weight=2 limits=4,3,691200"
          " {route=a} {service=http} {slow_start=30s}");
    reads("h:80 'fail_timeout=1m 30s'", "h:80 limits=-1,-1,90");
    reads("server a.test service=_http._tcp resolve;",
          "no_port a.test {service=_http._tcp}");
    reads("server \"h:80\" \"weight=2\" drain;", "h:80 draining weight=2");
    reads("h:80 weight='2' down='YES' note='a; b' 'x=c d' y=''",
          "h:80 down weight=2 {down=YES} {note=a; b} {x=c d} {y=}");
    reads("a:1 note='x\nb:2 note='y'", "a:1 {note=\"x}; b:2 {note=y}");
}


static void
test_where_a_server_ends(void **state)
{
    reads("server a:1 down; server b:2;", "a:1 down; b:2");
    reads("server a:1 zone=x;server b:2 ;;# server c:3;", "a:1 {zone=x}; b:2");
    reads("a:1;b:2; c:3 backup", "a:1; b:2; c:3 backup");
    reads("a:1,http://b:2, [::1]:3,", "a:1; b:2; [::1]:3");
    reads("server a:1 # old\n  weight=2\n  down;\nserver b:2;",
          "a:1 down weight=2; b:2");
    reads("server a:1\nserver b:2", "a:1; b:2");
    reads("a:1 down;b:2 weight=2;c:3", "a:1 down; b:2 weight=2; c:3");
    reads("upstream x { server a:1; server b:2 backup;}", "a:1; b:2 backup");
    reads("upstream x{\n  server a:1;\n}\nupstream:2", "a:1; upstream:2");
    reads("a:1; down", "a:1 down");
    reads("a:1\nbackup", "a:1; backup:90", .conf.default_port = 90);

    reads("a:1 tags=x;y,z:1 down", "a:1 down {tags=x;y,z:1}");
    reads("a:1 peers=b:2;c:3", "a:1 {peers=b:2;c:3}");
    reads("http://a:1/x;id=b:2", "a:1");
    reads("http://u:p,q;r@a:1,http://u:@,s@b:2/", "a:1; b:2");
    reads("10.0.0.1,8080", "bad_address", .conf.default_port = 90);
    reads("10.0.0.1;8080", "bad_address", .conf.default_port = 90);
}


static void
test_switches(void **state)
{
    char        value[128], expected[128];
    ngx_uint_t  i;

    static const char *const  flags[][2] = {
        { "1", "0" }, { "TRUE", "False" }, { "yes", "No" }, { "on", "off" },
        { "Y", "n" }, { "t", "f" }, { "1.0", "0.0" }, { NULL, NULL }
    };

    for (i = 0; flags[i][0]; i++) {
        (void) snprintf(value, sizeof(value),
                        "a:1 down=%s backup=%s\nb:2 down=%s backup=%s",
                        flags[i][0], flags[i][1], flags[i][1], flags[i][0]);
        (void) snprintf(expected, sizeof(expected),
                        "a:1 down {down=%s} {backup=%s}; "
                        "b:2 backup {down=%s} {backup=%s}",
                        flags[i][0], flags[i][1], flags[i][1], flags[i][0]);
        reads(value, expected);

        (void) snprintf(value, sizeof(value),
                        "[{'addr':'a:1','Enabled':' %s'},"
                        "{'addr':'b:2','healthy':'%s '}]",
                        flags[i][0], flags[i][1]);
        reads(value, "a:1; b:2 down");
    }

    reads("h:1 drain=1", "h:1 draining {drain=1}");
    reads("h:1 disabled=yes", "h:1 down {disabled=yes}");
    reads("h:1 enabled=no", "h:1 down {enabled=no}");
    reads("h:1 status=offline", "h:1 down {status=offline}");
    reads("h:1 backup=nightly", "h:1 {backup=nightly}");
    reads("h:1 down=ture", "bad_value h:1 {down=ture}");
    reads("{'addr':'h:1','enabled':'flase'}", "bad_value h:1");
    reads("h:1 enabled=Fals", "bad_value h:1 {enabled=Fals}");
    reads("h:1 enabled=ture", "h:1 {enabled=ture}");
    reads("h:1 disable=ipv6 healthy=/up", "h:1 {disable=ipv6} {healthy=/up}");
    reads("{'addr':'h:1','enable':'gzip','disabled':'none','healthy':0.97}",
          "h:1 {enable=gzip}");
    reads("{'addr':'h:1','enable':false}", "h:1 down {enable=false}");
    reads("{'addr':'h:1','healthy':'OK'}", "h:1");
    reads("{'addr':'h:1','healthy':'critical'}", "h:1 down");
    reads_at("/s/h:1", "{'down':'yes'}", "h:1 down");
}


static void
test_spellings_of_a_word(void **state)
{
    reads("{'addr':'h:1','state':'\\tDraining\\r\\n'}", "h:1 draining");
    reads("{'addr':'h:1','state':'out of service'}", "h:1 down");
    reads("{'addr':'h:1','state':'out-of-service'}", "h:1 down");
    reads("{'addr':'h:1','state':'NotReady'}", "h:1 down");
    reads("{'addr':'h:1','state':'down\\u00a0'}", "h:1 down");
    reads("{'addr':'h:1','state':' '}", "h:1");
    reads_at("/s/h:1", "{'weight':1,'status':'Down'}",
             "h:1 down weight=1 {status=Down}");
    reads("{'addr':'h:1','status':false}", "h:1 down {status=false}");
    reads("{'addr':'h:1','weight':' 2 ','max_fails':'3 '}",
          "h:1 weight=2 limits=3,-1,-1");
}


static void
test_weights(void **state)
{
    reads("{'address':'h:1','weight':0.001}", "h:1 weight=0.01");
    reads("{'address':'h:1','weight':1.239}", "h:1 weight=1.24");
    reads("{'address':'h:1','weight':'2E1'}", "h:1 weight=20");
    reads("{'address':'h:1','weight':1e999}", "h:1 weight=10000");
    reads("{'address':'h:1','weight':0}", "h:1 draining");
    reads("{'address':'h:1','weight':null}", "h:1");
    reads("{'address':'h:1','weight':''}", "h:1");
    reads("{'address':'h:1','weight':-1}", "bad_value h:1");
    reads("{'address':'h:1','weight':'nan'}", "bad_value h:1");
    reads("{'address':'h:1','weight':[1]}", "bad_value h:1");
}


static void
test_generic_json(void **state)
{
    static const char  ports[] = "{'host':'h','ports':{'https':1,'admin':2}}";
    static const char  both[] = "{'host':'h','port':3,'ports':{'admin':2}}";

    reads("{'host':'h','port':80,'weight':2,'state':'backup',"
          "'metadata':{'zone':'a'}}", "h:80 backup weight=2 {zone=a}");

    reads(ports, "h:1");
    reads(ports, "h:1", .conf.default_port = 90);
    reads(ports, "h:2", with(endpoint, "admin"));
    reads(ports, "no_address", with(endpoint, "grpc"));
    reads(both, "h:3");
    reads(both, "h:2", with(endpoint, "admin"));
    reads("{'host':'h','ports':{}}", "no_port h");
    reads("{'host':'h','port':0,'ports':{'a':1}}", "port_zero h:0");
    reads("h:80", "no_address", with(endpoint, "http"));

    reads("{'url':'http://h','port':81.0}", "h:81");
    reads("{'host':'h','port':true}", "bad_port h");
    reads("{'host':'h','port':1,'state':'drainig'}", "bad_value h:1");
    reads("{'host':'h','port':1,'status':'DOWN'}", "h:1 down {status=DOWN}");
    reads("{'host':'h','port':1,'status':7}", "h:1 {status=7}");
    reads("{'host':'h','port':1,'healthy':false}", "h:1 down");
    reads("{'host':'h','port':1,'max_conns':'x'}", "bad_value h:1");

    reads("['a:1',7,{'host':'b','port':2},'c:0']", "a:1; b:2; port_zero c:0");
    reads("{'labels':{'x':'1'},'servers':['a:1',{'address':'b:2','y':2}]}",
          "a:1 {x=1}; b:2 {x=1} {y=2}");
    reads("[]", "no_address");
    reads("[[1,2],[3]]", "no_address");
}


static void
test_pinned_formats(void **state)
{
    ngx_str_t  automatic = ngx_string("auto");

    static const char  dolphin[] =
        "{'startupTime':1797740800000,'reportTime':1797999997000,'host':'h',"
        "'port':1}";

    assert_null(ngx_registry_format_find(&automatic));

    reads("h:1", "no_address", as("json"));
    reads("{'host':'h','port':1}", "no_address", as("plain"));
    reads("{'host':'h','port':1}", "no_address", as("dolphinscheduler"));
    reads("1797999998000|h:1", "no_address", as("plain"));
    reads("h:1", "no_address", as("eventmesh"));
    reads(dolphin, "no_address", as("skydns"));
    reads(dolphin, "no_address", as("apisix"));
    reads(dolphin, "h:1", as("json"));
}


static void
test_own_fields(void **state)
{
    static const char  own[] =
        "{'net':{'v4':'10.0.0.1','listen':[81,82],'dc':'a'},'host':'other',"
        "'share':'2.5','seen':1797999997.5,'state':'CA'}";

    reads(own, "10.0.0.1:82 weight=2.5 time=1797999997500"
               " {net.listen.0=81} {net.dc=a}",
          with(address_field, "net.v4"), with(port_field, "net.listen.1"),
          with(weight_field, "share"), with(time_field, "seen"));

    reads(own, "no_address", with(address_field, "net.v6"));
    reads("h:1", "no_address", with(address_field, "a"));
    reads("[{'a':'h:1'},{'a':'i:2'}]", "h:1; i:2", with(address_field, "a"));
    reads("{'address':'h:1','admin':2}", "h:2", with(port_field, "admin"));
    reads("{'host':'h','port':1}", "no_port h", with(port_field, "admin"));
    reads("{'address':'h:1','w':0}", "h:1 draining", with(weight_field, "w"));
    reads("{'conn_url':'postgres://a','x':'b:2','state':'stopped'}",
          "b:2 down {state=stopped}", with(address_field, "x"));
}


static void
test_time_field(void **state)
{
    char        value[128];
    ngx_uint_t  i;

    static const char *const  same[] = {
        "1798000000.25", "1798000000250", "'1798000000250000'",
        "1798000000250000000", "'2026-12-23T04:26:40.25Z'",
        "'2026-12-23 05:56:40.250999+01:30'", "'2026-12-22T23:26:40.25-0500'",
        NULL
    };

    for (i = 0; same[i]; i++) {
        (void) snprintf(value, sizeof(value), "{'address':'h:1','t':%s}",
                        same[i]);
        reads(value, "h:1 time=1798000000250", with(time_field, "t"));
    }

    reads("{'address':'h:1'}", "h:1", with(time_field, "t"));
    reads("{'address':'h:1','t':0}", "h:1 time=1", with(time_field, "t"));
    reads("{'address':'h:1','t':'noon'}", "bad_value h:1",
          with(time_field, "t"));
    reads("{'address':'h:1','t':1e99}", "bad_value h:1", with(time_field, "t"));
    reads("{'address':'h:1','timestamp':1798000000250}", "h:1");
}


static void
test_metadata(void **state)
{
    reads("{'address':'h:1','zone':'b','meta':{'zone':'a','n':{'x':true}},"
          "'none':null,'tags':['blue']}",
          "h:1 {zone=a} {n.x=true} {tag.blue=true}");

    reads("{'address':'h:1','labels':{'a\\nb':'\\r\\n\\u0000\xff','e':''}}",
          "h:1 {a\\x0Ab=\\x0D\\x0A\\x00\\xFF} {e=}");

    reads("{'address':'h:1','db_password':'x','credentials':{'a':'x'},"
          "'labels':{'apiKey':'x','db':'pg://u:x@h/d'}}",
          "h:1 {db=pg://***@h/d}");

    reads("{'address':'h:1','cpuUsage':0.5,'load':{'avg':2},'cpu':'arm64',"
          "'updated_at':'2026-12-23T04:26:40Z','lastSeen':1798000000,"
          "'runtime':'1.8','workload':'3'}",
          "h:1 {cpu=arm64} {runtime=1.8} {workload=3}");

    reads("{'labels':{'a':'private'}}", "no_address");
}


typedef struct {
    ngx_uint_t              calls;
    ngx_uint_t              fail_at;
    ngx_registry_reason_e   reason;
    size_t                  meta;
} tally_t;


static ngx_int_t
tally(void *data, ngx_registry_endpoint_t *ep)
{
    tally_t  *t = data;

    t->reason = ep->reason;
    t->meta = ep->meta.len;

    return (++t->calls == t->fail_at) ? NGX_ERROR : NGX_OK;
}


/* reads head, then the part so many times, then tail */

static ngx_int_t
read_long(tally_t *t, size_t key_len, const char *head, const char *part,
    size_t times, const char *tail)
{
    u_char                      letters[NGX_REGISTRY_MAX_KEY + 1];
    ngx_int_t                   rc;
    ngx_str_t                   key, value;
    ngx_registry_buf_t          b;
    ngx_registry_record_conf_t  conf = { 0 };

    ngx_registry_buf_init(&b, 2 * NGX_REGISTRY_MAX_VALUE);
    ngx_registry_buf_append(&b, head, strlen(head));

    while (times--) {
        ngx_registry_buf_append(&b, part, strlen(part));
    }

    assert_int_equal(ngx_registry_buf_append(&b, tail, strlen(tail)), NGX_OK);

    ngx_memset(letters, 'k', sizeof(letters));

    key.data = letters;
    key.len = key_len;
    value.data = b.data;
    value.len = b.len;
    t->calls = 0;

    rc = ngx_registry_record_parse(&conf, &key, &value, tally, t);

    ngx_registry_buf_free(&b);

    return rc;
}


static void
test_limits(void **state)
{
    tally_t  t = { 0 };

    read_long(&t, NGX_REGISTRY_MAX_KEY, "h:1", " ", NGX_REGISTRY_MAX_VALUE - 3,
              "");
    assert_int_equal(t.reason, NGX_REGISTRY_ADMITTED);

    read_long(&t, NGX_REGISTRY_MAX_KEY + 1, "h:1", "", 0, "");
    assert_int_equal(t.reason, NGX_REGISTRY_TOO_LARGE);

    read_long(&t, 1, "h:1", " ", NGX_REGISTRY_MAX_VALUE - 2, "");
    assert_int_equal(t.reason, NGX_REGISTRY_TOO_LARGE);

    read_long(&t, 1, "", "[", 65, "");
    assert_int_equal(t.reason, NGX_REGISTRY_TOO_LARGE);

    read_long(&t, 1, "{\"address\":\"h:1\",\"a\":\"", "x", 100000, "\"}");
    assert_int_equal(t.reason, NGX_REGISTRY_ADMITTED);
    assert_int_equal(t.meta, sizeof("a") + 1024 + 1);

    read_long(&t, 1, "{\"address\":\"h:1\",\"a\":[",
              "\"123456789 123456789 123456789 123456789 123456789 123456789 "
              "123456789 \",", 1000, "0]}");
    assert_int_equal(t.reason, NGX_REGISTRY_ADMITTED);
    assert_in_range(t.meta, 15000, NGX_REGISTRY_MAX_META);

    read_long(&t, 30, "", "10.0.0.1:80\n", 80000, "");
    assert_int_equal(t.reason, NGX_REGISTRY_ADMITTED);
    assert_int_equal(t.calls, 80000);

    assert_int_equal(read_long(&t, 4000, "", "10.0.0.1:80\n", 80000, ""),
                     NGX_OK);
    assert_int_equal(t.reason, NGX_REGISTRY_TOO_LARGE);
    assert_in_range(t.calls, 8000, 8200);
}


static void
test_a_failing_handler_stops_the_parser(void **state)
{
    tally_t  t = { .fail_at = 2 };

    assert_int_equal(read_long(&t, 1, "", "h:1\n", 5, ""), NGX_ERROR);
    assert_int_equal(t.calls, 2);

    assert_int_equal(read_long(&t, 1, "[{\"targets\":[", "\"h:1\",", 5, "0]}]"),
                     NGX_ERROR);
    assert_int_equal(t.calls, 2);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(test_addresses),
        cmocka_unit_test(test_what_is_neither_address_nor_name),
        cmocka_unit_test(test_port_parameters),
        cmocka_unit_test(test_bare_words),
        cmocka_unit_test(test_address_in_the_key),
        cmocka_unit_test(test_words_after_an_address),
        cmocka_unit_test(test_parameters_of_nginx),
        cmocka_unit_test(test_where_a_server_ends),
        cmocka_unit_test(test_switches),
        cmocka_unit_test(test_spellings_of_a_word),
        cmocka_unit_test(test_weights),
        cmocka_unit_test(test_generic_json),
        cmocka_unit_test(test_pinned_formats),
        cmocka_unit_test(test_own_fields),
        cmocka_unit_test(test_time_field),
        cmocka_unit_test(test_metadata),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_a_failing_handler_stops_the_parser),
    };

    return cmocka_run_group_tests_name("record", tests, NULL, NULL);
}
