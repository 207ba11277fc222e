
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include "record_reads.h"


/* model-written records, beyond those of t/records.jsonl */


static void
test_dolphinscheduler(void **state)
{
    reads_at("/nodes/worker/k:1",
             "{'startupTime':1,'reportTime':1797999997000,'cpuUsage':0.9,"
             "'serverStatus':'ABNORMAL','host':'h','port':2,'processId':7,"
             "'workerHostWeight':0,'workerGroup':'etl'}",
             "h:2 busy time=1797999997000 {workerGroup=etl} {processId=7}");

    reads_at("/nodes/master/k:1",
             "{'startupTime':1,'reportTime':1797999997000,'host':null,"
             "'port':0,'serverStatus':0}", "k:1 time=1797999997000");

    reads_at("/nodes/worker/g/k:1",
             "0.1,0.5,-1.0,6.2,16.0,0.3,1797913600000,1797999998000,2,9,80,1,0",
             "k:1 busy weight=80 time=1797999998000");

    reads_at("/nodes/master-coordinator", "[::1]:5678#1797568000000",
             "[::1]:5678");

    reads_at("/nodes/failover-finish-nodes/h:1-1797913600000-4", "17979964",
             "bad_port h", .conf.port = 80);
}


static void
test_eventmesh(void **state)
{
    reads("1797999998000|[::1]:1|1|2|3", "[::1]:1 time=1797999998000");
    reads("1797999998000|", "no_address time=1797999998000");
    reads("1797999998000|h:0|1", "port_zero h:0 time=1797999998000");
    reads("1797913600000:1|h:1", "no_address");

    reads("{'ip':'h','port':1,'clusterName':'c','metadata':{'instanceId':'a',"
          "'timestamp':'1797999997000','address':'h:1|4|9|1|0.1'}}",
          "h:1 time=1797999997000 {instanceId=a} {clusterName=c}");

    reads("{'eventMeshName':'m','endpoint':'h:1',"
          "'lastUpdateTimestamp':1797913600000}", "h:1 {eventMeshName=m}");
}


static void
test_nacos(void **state)
{
    reads("{'ip':'h','port':1,'weight':0.01,'enabled':false,'clusterName':'c',"
          "'metadata':{'timestamp':'1797827200000','side':'provider'}}",
          "h:1 down weight=0.01 {side=provider} {clusterName=c}");

    reads("{'ip':'0.0.0.0','port':0,'ephemeral':true}", "port_zero 0.0.0.0:0");
    reads("{'name':'s','hosts':[{'ip':'h','port':1,'clusterName':'c'}]}",
          "h:1 {clusterName=c}");
    reads("{'ip':'h','port':1,'instanceId':'a','valid':false,'healthy':true}",
          "h:1");
    reads("{'ip':'h','port':1,'instanceId':'a','valid':'0'}", "h:1 down");
    reads("{'ip':'h','port':1,'marked':true}", "h:1 {marked=true}");
    reads("{'ip':'h','port':1,'ephemeral':true,'metadata':{'protocol':'tri'}}",
          "h:1 {protocol=tri}", with(endpoint, "tri"), as("dubbo"));
}


static void
test_pulsar(void **state)
{
    static const char  broker[] =
        "{'webServiceUrl':null,'webServiceUrlTls':'https://b:8443',"
        "'pulsarServiceUrlTls':'pulsar+ssl://b:6651','advertisedListeners':"
        "{'outside':{'brokerServiceUrlTls':'pulsar+ssl://e:2',"
        "'brokerServiceUrl':'pulsar://e:1','brokerHttpUrl':null}}}";

    reads(broker, "b:8443");
    reads(broker, "b:6651", with(endpoint, "pulsar+ssl"));
    reads(broker, "e:1", with(endpoint, "outside"));
    reads(broker, "e:2", with(endpoint, "outside/pulsar+ssl"));
    reads(broker, "no_address", with(endpoint, "outside/http"));
    reads(broker, "e:1", with(endpoint, "pulsar"));

    reads_at("/loadbalance/broker-time-average/b:8080",
             "{'shortTermMsgRateIn':1.0,'longTermMsgRateIn':2.0}",
             "no_address");
}


static void
test_curator(void **state)
{
    static const char  plain[] =
        "{'address':'h','port':1,'sslPort':null,'registrationTimeUTC':1}";

    reads(plain, "h:1", with(endpoint, "http"));
    reads(plain, "no_address", with(endpoint, "https"));

    reads("{'address':'h','port':null,'registrationTimeUTC':1}", "no_port h");
    reads("{'address':null,'port':1,'registrationTimeUTC':1}", "no_address");

    reads("{'name':'s','address':'h','port':1,'registrationTimeUTC':1,"
          "'payload':{'metadata':{'zone':'a','weight':'3',"
          "'dubbo.endpoints':'[{'}}}",
          "h:1 weight=3 {zone=a} {weight=3} {name=s}");
}


static void
test_dubbo(void **state)
{
    reads_at("/providers/tri%3a%2f%2fu%3Ap%40h%3A1%2FS%3Fgroup%3Dg%26"
             "token%3Dx%26timestamp%3D1797827200000", "10.0.0.9",
             "h:1 weight=100 {protocol=tri} {group=g}");

    reads_at("/providers/tri%3A%2F%2Fh%3A1%3Fweight%3D0", "",
             "h:1 draining weight=100 {protocol=tri}");

    reads_at("/providers/tri%3A%2F%2Fh%3A1%3Fenabled%3Dfalse", "",
             "h:1 down weight=100 {protocol=tri}");

    reads_at("/providers/tri%3A%2F%2Fh%3A1", "", "no_address weight=100",
             with(endpoint, "dubbo"));

    reads_at("/providers/tri%3A%2F%2Fh%3A1%3Fweight%3D0%26release%3Ddubbo-go-3",
             "", "h:1 weight=100 {protocol=tri} {release=dubbo-go-3}");
    reads_at("/providers/tri%3A%2F%2Fh%3A1%3Fregistry.role%3D3%26weight%3D7",
             "", "h:1 weight=7 {protocol=tri} {registry.role=3}");
    reads_at("/providers/a%3A%2F%2Fh%3A1%3Fdubbo%3Dx-golang-2%26weight%3D0", "",
             "h:1 weight=100 {protocol=a} {dubbo=x-golang-2}");
    reads_at("/providers/tri%3A%2F%2Fh%3A1%3Fweight%3D", "",
             "h:1 weight=100 {protocol=tri}");
    reads_at("/consumers/consumer%3A%2F%2Fh%2FS", "", "no_port",
             .conf.port = 80);

    reads_at("/configurators/override%3A%2F%2Fh%3A1%2FS", "", "no_address");
    reads_at("/routers/x%3A%2F%2Fh%3A1%3Fcategory%3Drouters", "", "no_address");
}


static void
test_finagle_and_kafka(void **state)
{
    static const char  broker[] =
        "{'jmx_port':-1,'version':5,'host':null,'port':-1,'rack':'r1',"
        "'endpoints':['OUT_1://a:1','IN://b:2'],"
        "'listener_security_protocol_map':{'OUT_1':'SSL','IN':'PLAINTEXT'}}";

    reads("{'serviceEndpoint':{'host':'h','port':1},'status':'STARTING',"
          "'additionalEndpoints':{'a':{'host':'h','port':2}},'shard':0}",
          "h:1 down {shard=0}");

    reads(broker, "b:2 {rack=r1}");
    reads(broker, "a:1 {rack=r1}", with(endpoint, "out_1"));
    reads(broker, "a:1 {rack=r1}", with(endpoint, "ssl"));
    reads("{'jmx_port':9,'version':1,'host':'h','port':1}", "h:1");
    reads("{'version':2,'brokerid':1,'timestamp':'1796963200000'}",
          "no_address");
}


static void
test_patroni(void **state)
{
    static const char  member[] =
        "{'conn_url':'postgres://u:p@h:1/postgres','api_url':'https://h:2/p',"
        "'proxy_url':'postgres://h:3/postgres','state':'running',"
        "'role':'replica','xlog_location':5,'tags':{'noloadbalance':true}}";

#define META  " {role=replica} {state=running} {tags.noloadbalance=true}"

    reads(member, "h:1" META);
    reads(member, "h:2" META, with(endpoint, "api"));
    reads(member, "h:2" META, with(endpoint, "https"));
    reads(member, "h:3" META, with(endpoint, "proxy"));

    reads("{'api_url':'http://h:2/p','state':'starting'}", "no_address");
    reads("{'ttl':30,'postgresql':{'parameters':{'port':1}}}", "no_address");
    reads("{'leader':'pg1','sync_standby':'pg2'}", "no_address");
    reads("{'optime':83886400,'slots':{'pg2':1}}", "no_address");
}


static void
test_go_frameworks(void **state)
{
    reads("{'Op':0,'Addr':'h:1','Metadata':{'weight':2}}",
          "h:1 weight=2 {weight=2}");
    reads("{'Op':0,'Addr':'h:1','Metadata':'free text'}", "h:1");

    reads("{'id':'a','name':'s','version':'','metadata':null,'endpoints':"
          "['grpcs://h:1','http://h:2?isSecure=true','grpc://h:3']}",
          "h:3 {id=a} {name=s} {version=}");

    reads("{'name':'s','version':'1','nodes':[{'id':'a','address':'h','port':1,"
          "'metadata':{'zone':'a'}},{'address':'i:2'}]}",
          "h:1 {name=s} {version=1} {zone=a} {id=a}; i:2 {name=s} {version=1}");
    reads("{'name':'s','version':'1','nodes':null}", "no_address");

    reads("{'network':'tcp','address':'h:1','weight':0,'tags':{'idc':'e'}}",
          "h:1 weight=10 {idc=e}");
    reads("{'network':'unix','address':'/run/s','weight':1,'tags':null}",
          "bad_address weight=1");
    reads_at("/s/h:1", "{'Weight':0,'Tags':{'a':'b'}}", "h:1 weight=10 {a=b}");
}


static void
test_kratos_with_tls(void **state)
{
    static const char  secure[] =
        "{'endpoints':['http://h:1?isSecure=true','grpc://h:2?a=b&isSecure=1',"
        "'grpc://h:3?isSecure=false']}";

    reads(secure, "h:3");
    reads(secure, "no_address", with(endpoint, "http"));
    reads(secure, "h:1", with(endpoint, "https"));
    reads(secure, "h:2", with(endpoint, "grpcs"));
    reads(secure, "h:3", with(endpoint, "grpc"));
}


static void
test_rpcx(void **state)
{
    reads_at("/r/S/tcp@h:1", "", "h:1");
    reads_at("/r/S/ws@[::1]:1", "calls=0.20&group=a+b%2Fc&state=active&tps=7",
             "[::1]:1 {group=a b/c}");
    reads_at("/r/S/tcp@h:1", "weight=0", "h:1 draining");
    reads_at("/r/S/tcp@h:1", "weight=heavy", "h:1");
    reads_at("/r/S/quic@h:1", "", "no_address", with(endpoint, "tcp"));
    reads_at("/r/S/tcp@h:1", "", "h:1", with(endpoint, "tcp"));
    reads_at("/r/S/tcp@:1", "", "no_address");
    reads_at("/s/tcp@h:1", "a:2 weight=3", "a:2 weight=3");
    reads_at("/r/S/tcp@h:1", "connections=0.50", "h:1");
    reads_at("/s/http@h", "a", "a:80", .conf.default_port = 80);
    reads_at("/s/root@h:22", "", "bad_address");
}


static void
test_solr_hbase_and_hive(void **state)
{
    reads_at("/live_nodes/my_host:1_a%2Fb", "", "my_host:1 {context=a/b}");
    reads_at("/live_nodes/[::1]:1_", "", "[::1]:1 {context=}");
    reads_at("/live_nodes/h:1_solr", "{'solrVersion':'10.0.0'}",
             "h:1 {context=solr}");
    reads_at("/overseer_elect/election/72-h:1_solr-n_0000000001", "",
             "bad_port 72-h");
    reads_at("/s/h:1_a", "b:2", "b:2");

    reads_at("/hbase/rs/H.test,1,1797913600000", "\xff\x01PBUF\x08\x9e}",
             "h.test:1");
    reads_at("/hbase/rs/h,1,1797913600000", "PBUF\x08\x01", "h:1");
    reads_at("/s/h,1,2", "b:2", "b:2");

    reads_at("/hs2/serverUri=h:1;version=4.0.1;sequence=0000000001", "h:1",
             "h:1 {version=4.0.1} {sequence=0000000001}");
    reads_at("/s/serverUri=h:1", "b:2 weight=3", "b:2 weight=3");
    reads_at("/kyuubi/serviceUri=h:1;version=1.9.0", "a.mode=http;a.password=x",
             "h:1 {version=1.9.0} {a.mode=http}");
}


static void
test_druid(void **state)
{
    static const char  both[] =
        "{'druidNode':{'service':'druid/router','host':'h','plaintextPort':1,"
        "'port':-1,'tlsPort':2},'nodeType':'router','services':{}}";
    static const char  tls[] =
        "{'druidNode':{'host':'h','plaintextPort':-1,'port':-1,'tlsPort':2}}";

    reads(both, "h:1 {nodeType=router} {service=druid/router}");
    reads(both, "h:2 {nodeType=router} {service=druid/router}",
          with(endpoint, "https"));
    reads(tls, "h:2");
    reads(tls, "no_address", with(endpoint, "http"));
    reads("{'address':'h','port':1,'sslPort':-1,'registrationTimeUTC':1}",
          "no_address", with(endpoint, "https"));
    reads("{'host':null,'hostAndTlsPort':'h:2','maxSize':9,'tier':'hot'}",
          "h:2 {hostAndTlsPort=h:2} {maxSize=9} {tier=hot}");
}


static void
test_apisix(void **state)
{
    static const char  ranked[] =
        "[{'host':'a','port':1,'priority':5},{'host':'b','port':2}]";

    reads("{'nodes':{'a:1':2,'[::1]:2':0,'c':1}}",
          "a:1 weight=2; [::1]:2 draining; no_port c weight=1");
    reads("{'type':'chash','labels':{'x':'1'},'nodes':[{'host':'a','port':1},"
          "{'host':'b','port':2,'priority':1}]}",
          "a:1 backup {x=1}; b:2 {x=1} {priority=1}");
    reads("{'uri':'/*','host':'shop.test','upstream':{'nodes':{'a:1':1}}}",
          "a:1 weight=1");
    reads("{'type':'roundrobin','nodes':{}}", "no_address");

    reads(ranked, "a:1 {priority=5}; b:2 backup", as("apisix"));
    reads(ranked, "a:1 {priority=5}; b:2");
    reads("{'host':'a','port':1,'priority':-1}", "a:1 {priority=-1}",
          as("json"));
    reads("{'host':'a','port':1,'weight':1,'priority':-1}",
          "a:1 backup weight=1 {priority=-1}");
    reads("{'addr':'a:1','priority':-1}", "a:1 {priority=-1}");
    reads("{'type':'web','nodes':[{'addr':'a:1','priority':1},{'addr':'b:2'}]}",
          "a:1 {priority=1}; b:2");
    reads("{'type':'web','servers':['a:1'],'nodes':1}", "a:1");
    reads("{'host':'a','port':1,'upstream':{'nodes':['db:2']}}",
          "a:1 {upstream.nodes.0=db:2}");
}


static void
test_tools(void **state)
{
    reads_at("/skydns/a/b", "{'host':'h','port':1,'weight':0,'ttl':5}", "h:1");

    reads("{'Name':'w','IP':'h','PublicPort':1,'PrivatePort':2,'Tags':['x'],"
          "'Attrs':{'a':'b'}}", "h:1 {a=b} {Name=w} {tag.x=true}");

    reads("[{'host':'h','port':1,'weight':0,'metadata':{'a':'b'}}]",
          "h:1 draining {a=b}", as("apisix"));

    reads_at("/s/h:1", "{'weight':0,'max_fails':'3','fail_timeout':7}",
             "h:1 limits=3,-1,7");

    reads("[{'targets':['a:1','b'],'labels':{'x':'1'}},{'targets':['c:3']}]",
          "a:1 {x=1}; no_port b {x=1}; c:3", as("prometheus"));
}


static void
test_own_records_that_resemble_a_producers(void **state)
{
    reads("{'ip':'h','port':1,'serviceName':'s','state':'down'}",
          "h:1 down {serviceName=s}");
    reads("{'ip':'h','port':1,'instanceId':'a','status':'DOWN'}",
          "h:1 down {instanceId=a} {status=DOWN}");
    reads("{'network':'tcp','address':'h:1','weight':1,'tags':{},"
          "'state':'draining'}", "h:1 draining weight=1 {network=tcp}");
    reads("{'host':'h','port':1,'jmx_port':2,'version':'1','state':'down'}",
          "h:1 down {jmx_port=2} {version=1}");
    reads_at("web/skydns/a", "{'host':'h','port':1,'state':'down'}",
             "h:1 down");

    reads("{'address':'h:1','serviceUrl':'https://b/'}",
          "h:1 {serviceUrl=https://b/}");
    reads("{'host':'h','port':1,'api_url':'http://h:2/'}",
          "h:1 {api_url=http://h:2/}");
    reads("{'id':'a','name':'n','version':'1','host':'h','port':1,"
          "'endpoints':['/health']}", "h:1 {id=a} {name=n} {version=1}");
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(test_dolphinscheduler),
        cmocka_unit_test(test_eventmesh),
        cmocka_unit_test(test_nacos),
        cmocka_unit_test(test_pulsar),
        cmocka_unit_test(test_curator),
        cmocka_unit_test(test_dubbo),
        cmocka_unit_test(test_finagle_and_kafka),
        cmocka_unit_test(test_patroni),
        cmocka_unit_test(test_go_frameworks),
        cmocka_unit_test(test_kratos_with_tls),
        cmocka_unit_test(test_rpcx),
        cmocka_unit_test(test_solr_hbase_and_hive),
        cmocka_unit_test(test_druid),
        cmocka_unit_test(test_apisix),
        cmocka_unit_test(test_tools),
        cmocka_unit_test(test_own_records_that_resemble_a_producers),
    };

    return cmocka_run_group_tests_name("record producers", tests, NULL, NULL);
}
