# See docs/building.md and docs/testing.md.

NGINX_SRC    ?= /usr/share/nginx/src
NGINX_FLAGS  ?=
MODULES_DIR  ?= /usr/lib/nginx/modules
BUILD        ?= build
OPTIMIZE     ?= -O2 -fstack-protector-strong -D_FORTIFY_SOURCE=2 -fno-plt \
                -fno-semantic-interposition
SANITIZE     ?=
FUZZ_SECONDS ?= 5
T            ?=

# Test files mostly wait, but less so under a sanitizer or with a JVM each.

JOBS ?= $(if $(SANITIZE)$(filter t/extra/%,$(TESTS)),4,6)

MAKEFLAGS += --no-print-directory

# To nginx, a variable of this name lists inherited sockets.

unexport NGINX

FOLDERS = t
TESTS   = $(or $(T),$(wildcard $(FOLDERS:=/*.t)))
CORES  := $(shell nproc)

# These take longest, and start first so that none runs alone at the end.  No
# file may match two patterns.

SLOW = t/extra/% t/zookeeper% t/sql% t/conformance_% t/elect_% t/announce_% \
       t/edits% t/etcd_outage.t t/expiry.t t/upstream_compare% \
       t/upstream_limits.t t/nacos_grpc.t t/oxia% t/outliers% \
       t/status_random.t

# Each type, and each part of the module that has timers of its own.

DEBUG_TESTS = $(wildcard t/conformance_*.t) t/consul.t t/file.t \
    t/kubernetes.t t/nacos.t t/nacos_grpc.t t/eureka_announce.t \
    t/announce_etcd.t t/announce_postgres.t \
    t/elect_zookeeper.t t/check.t t/names.t t/status_large.t \
    t/stream_sessions.t

# What runs again through etcd's gateway.  Two files choose their own protocol.

JSON_TESTS = t/random.t t/elect_random.t t/announce_tls.t \
    $(filter-out t/etcd_grpc.t t/etcd_protocol.t,$(wildcard t/*etcd*.t)) \
    t/extra/etcd_oversize.t

NGINX_DIR = $(BUILD)/nginx

INCLUDES = \
    $(addprefix -isystem $(NGINX_DIR)/, objs src/core src/event \
        src/event/modules src/event/quic src/os/unix src/http \
        src/http/modules src/http/v2 src/http/v3 src/stream) \
    -I src

WARNINGS = -Wall -Wextra -Wpointer-arith -Wno-unused-parameter -Werror

# Code that calls only libc, yajl and protobuf-c, and so runs without nginx.

PURE = $(wildcard \
    src/base/*.c src/record/*.c src/mirror/*.c src/types/*/*_parse.c \
    src/announce/*_ledger.c src/*/*_points.c src/types/sql/*_clients.c \
    src/types/kubernetes/*_reader.c src/types/rest/*_body.c \
    src/balance/*_evidence.c src/types/*/*_roster.c)

# "configure" turns each into C, in objs/registry.

MESSAGES = $(basename $(notdir $(wildcard src/types/*/*.proto)))

PURE_OBJECTS = $(PURE:%.c=$(BUILD)/pure/%.o) \
    $(MESSAGES:%=$(BUILD)/pure/%.pb-c.o)
PURE_ARCHIVE = $(BUILD)/pure/libregistry.a
PURE_FLAGS   = -g $(OPTIMIZE) $(SANITIZE) $(WARNINGS) $(INCLUDES) -MMD -MP
PURE_LIBS    = -lyajl -lprotobuf-c -lm

# The table's unit test stands in for the few parts of nginx that these use.

TABLE_OBJECTS = $(foreach name,reader writer zone, \
    $(BUILD)/pure/src/table/ngx_registry_$(name).o)

EFFECTIVE_OBJECT = $(BUILD)/pure/src/table/ngx_registry_effective.o

UNITS   = $(patsubst t/unit/%.c,$(BUILD)/unit/%,$(wildcard t/unit/*.c))
FUZZ   ?= $(patsubst t/fuzz/%.c,%,$(wildcard t/fuzz/*.c))
FUZZERS = $(addprefix $(BUILD)/bin/,$(FUZZ))

SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=undefined \
             -fno-omit-frame-pointer

.PHONY: all binary configure install clean deps deb demo test test-all \
        test-asan test-debug test-json test-matrix programs suite unit lint \
        fuzz run-fuzzers bench always

# "binary" builds nginx as well, which takes a whole source tree.

all binary: configure
	@$(MAKE) -s -C $(NGINX_DIR) -f objs/Makefile \
	    -f $(CURDIR)/util/modules.mk registry $(filter binary,$@) \
	    ADDON_DEPS= \
	    EXTRA_CFLAGS="$(OPTIMIZE) $(SANITIZE)" \
	    EXTRA_LDFLAGS="-Wl,-z,relro,-z,now,-Bsymbolic-functions $(SANITIZE)"

configure:
	@util/configure $(NGINX_SRC) $(NGINX_DIR) $(NGINX_FLAGS)

install: all
	install -d $(DESTDIR)$(MODULES_DIR)
	install -m 644 $(BUILD)/*.so $(DESTDIR)$(MODULES_DIR)

clean:
	rm -rf $(BUILD)

deps:
	@util/install-packages build

deb:
	@util/install-packages build deb
	@util/deb $(BUILD)/deb

demo:
	@util/install-packages build demo
	@$(MAKE) -j$(CORES) all
	@TEST_REGISTRY_BUILD=$(BUILD) util/demo $(if $(STAY),--stay)

test:
	@util/install-packages build test
	@$(MAKE) -j$(CORES) programs
	@$(if $(T),,$(MAKE) unit)
	@$(MAKE) suite
	@$(if $(T)$(filter t/extra,$(FOLDERS)),,echo "Skipped, as Debian has no" \
	    "such server: nacos, consul, eureka, kubernetes." \
	    "Run \"make test-all\".")

test-all:
	@util/install-packages deb extra
	@util/install-servers
	@$(MAKE) test FOLDERS="t t/extra"

test-asan:
	@util/install-packages build test toolchain
	@+T="$(T)" util/test-asan "$(SANITIZERS)"

test-debug:
	@TEST_NGINX_LOG_LEVEL=debug $(MAKE) test T="$(or $(T),$(DEBUG_TESTS))"

test-json:
	@TEST_ETCD_PROTOCOL=json $(MAKE) test JOBS=6 T="$(or $(T),$(JSON_TESTS))"

test-matrix:
	@util/install-packages build test toolchain
	@+T="$(T)" util/test-matrix $(NGINX)

programs: all $(if $(T),,$(UNITS))

suite:
	@TEST_REGISTRY_BUILD=$(BUILD) prove --timer -j$(JOBS) \
	    $(foreach slow,$(SLOW),$(filter $(slow),$(TESTS))) \
	    $(filter-out $(SLOW),$(TESTS))

unit: $(UNITS)
	@status=0; \
	for unit in $^; do $$unit || status=1; done; \
	exit $$status

lint:
	@util/install-packages build lint
	@$(MAKE) configure
	@util/lint "$(WARNINGS) $(INCLUDES)" $(FILES)

fuzz:
	@util/install-packages build fuzz
	@$(MAKE) -j$(CORES) run-fuzzers BUILD=$(BUILD)/fuzz \
	    NGINX_DIR=$(NGINX_DIR) CC=clang OPTIMIZE=-O1 \
	    SANITIZE="$(SANITIZERS) -fsanitize=fuzzer-no-link"

bench:
	@util/install-packages build bench
	@$(MAKE) -j$(CORES) all $(BUILD)/bench/backend $(BUILD)/bench/turns.so
	@TEST_REGISTRY_BUILD=$(BUILD) BENCH_SCALE=$(SCALE) util/bench/run $(ONLY)

run-fuzzers: $(FUZZERS)
	@util/fuzz $(BUILD) $(FUZZ_SECONDS) $(FUZZ)

$(BUILD)/pure/%.o: %.c $(NGINX_DIR)/objs/ngx_auto_config.h
	@mkdir -p $(@D)
	@$(CC) $(PURE_FLAGS) -c -o $@ $<

$(BUILD)/pure/%.pb-c.o: $(NGINX_DIR)/objs/registry/%.pb-c.c
	@mkdir -p $(@D)
	@$(CC) $(PURE_FLAGS) -c -o $@ $<

$(NGINX_DIR)/objs/ngx_auto_config.h \
$(MESSAGES:%=$(NGINX_DIR)/objs/registry/%.pb-c.c): configure ;

# The list changes when a source goes, which must take it out of the archive.

$(BUILD)/pure/list: always
	@mkdir -p $(@D)
	@echo $(PURE) | cmp -s - $@ || echo $(PURE) > $@

$(PURE_ARCHIVE): $(PURE_OBJECTS) $(BUILD)/pure/list
	@rm -f $@
	@$(AR) rcs $@ $(PURE_OBJECTS)

$(BUILD)/unit/%: t/unit/%.c $(PURE_ARCHIVE) | configure
	@mkdir -p $(@D)
	@$(CC) $(PURE_FLAGS) -o $@ $< $(filter %.o,$^) $(PURE_ARCHIVE) \
	    -lcmocka $(PURE_LIBS)

$(BUILD)/unit/table: $(TABLE_OBJECTS)
$(BUILD)/unit/effective: $(EFFECTIVE_OBJECT)

$(BUILD)/bin/%: t/fuzz/%.c $(PURE_ARCHIVE) | configure
	@mkdir -p $(@D)
	@$(CC) $(PURE_FLAGS) -fsanitize=fuzzer -o $@ $< $(PURE_ARCHIVE) \
	    $(PURE_LIBS)

$(BUILD)/bench/%: util/bench/%.c
	@mkdir -p $(@D)
	@$(CC) -O2 $(WARNINGS) -o $@ $<

$(BUILD)/bench/%.so: util/bench/%.c
	@mkdir -p $(@D)
	@$(CC) -O2 $(WARNINGS) -shared -fPIC -o $@ $<

-include $(PURE_OBJECTS:.o=.d) $(TABLE_OBJECTS:.o=.d) $(UNITS:=.d) \
    $(EFFECTIVE_OBJECT:.o=.d) $(FUZZERS:=.d)
