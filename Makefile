# Builds into $(BUILD), laid out as an installed tree, so the programs run from either.

PREFIX ?= /usr/local
SANITIZE ?=
BUILD ?= $(if $(SANITIZE),build/sanitize,build)

CFLAGS ?= -O2 -g -fno-plt -ffunction-sections
WARNINGS = -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wwrite-strings -Wvla -Wno-unused-parameter -Werror
HARDENING = -fPIE -fstack-protector-strong -fstack-clash-protection -ftrivial-auto-var-init=zero
ifeq ($(SANITIZE),)
HARDENING += -D_FORTIFY_SOURCE=2
else
HARDENING += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
LANGUAGE = -std=c11 -D_GNU_SOURCE -I. -I$(BUILD)/generated
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(HARDENING) $(CFLAGS) -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed \
	-Wl,--gc-sections $(LDFLAGS)
# eBPF programs see only the kernel's stable headers, and declare what else they read of it.
BPF_CC ?= clang
BPF_LANGUAGE = -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -I. \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch)

SBIN = $(BUILD)/sbin
LIBEXEC = $(BUILD)/libexec/nova
COMMANDS = $(SBIN)/novad $(SBIN)/novactl
# By where they live: monitor/, proxy/, relay/ and conf/. conf/director.mk adds its own.
HELPERS = $(addprefix $(LIBEXEC)/nova-, \
    bpf launch links open overlay place setup socket switch \
    dialer engine fetcher keeper liaison metadata observer outlet reader syscalls worker \
    relay shim vmm vsock \
    client unpack)
GUEST_INIT = $(BUILD)/obj/nova-init
GUEST_ENFORCER = $(BUILD)/obj/nova-enforcer

# The objects of every source in these folders.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))

# protobuf-c makes NAME.pb-c.[ch] of each proxy/rpc/NAME.proto. Sources include <NAME.pb-c.h>.
PROTOS = $(patsubst proxy/rpc/%.proto,%,$(wildcard proxy/rpc/*.proto))
GENERATED = $(PROTOS:%=$(BUILD)/generated/%.pb-c.h) $(BUILD)/generated/zones.h

# Archives, so that each program takes only the modules that it calls.
PRIVSEP = $(BUILD)/obj/privsep.a
HELPER = $(BUILD)/obj/monitor/helper/helper.o
PATHS = $(BUILD)/obj/monitor/helper/path.o
CONF = $(BUILD)/obj/conf.a
CHILD = $(BUILD)/obj/child.a
PROTOCOL = $(BUILD)/obj/protocol.a
RPC = $(BUILD)/obj/rpc.a
IMAGE_SHARED = $(BUILD)/obj/conf/image/digest.o $(BUILD)/obj/conf/image/rootfs.o
# The loader's half for opens and execs, which needs $(LIBBPF).
HOOKS = $(patsubst %.c,$(BUILD)/obj/%.o,privsep/bpf/loader.c $(wildcard privsep/bpf/hooks*.c))
LIBBPF = -lbpf
JAILED = -levent_core -lseccomp -lcap
CEL = -lpcre2-8 -ljansson -lm

.PHONY: all clean
all: $(COMMANDS) $(HELPERS) $(GUEST_INIT) $(GUEST_ENFORCER)

$(PRIVSEP): $(call objects,privsep)
$(CONF): $(call objects,$(addprefix conf/,bundle cel cel/ext config console endpoint findings gate \
    graphql http overlay placed policy profile ruleset runtime session sign suggest websocket yaml))
$(CHILD): $(call objects,proxy/child)
$(PROTOCOL): $(call objects,proxy/protocol)
$(RPC): $(call objects,proxy/rpc) $(PROTOS:%=$(BUILD)/obj/generated/%.pb-c.o)

$(SBIN)/novad: $(call objects,monitor/novad) $(PATHS) $(PRIVSEP)
$(LIBEXEC)/nova-setup: $(call objects,monitor/setup) \
    $(patsubst %,$(BUILD)/obj/monitor/novad/%.o,handover helpers slots sockets spawn) \
    $(PATHS) $(PRIVSEP)
$(LIBEXEC)/nova-place: $(call objects,monitor/place) $(HELPER) $(PRIVSEP)
$(LIBEXEC)/nova-open: $(call objects,monitor/open) $(HELPER) $(PATHS) $(PRIVSEP)
$(SBIN)/novactl: $(call objects,conf/novactl conf/novactl/*) $(IMAGE_SHARED) $(CONF) $(PRIVSEP)
$(SBIN)/novactl: LIBRARIES = -lyaml -ljansson -lcrypto -lz $(JAILED) $(CEL)
$(LIBEXEC)/nova-client: $(call objects,conf/client) \
    $(addprefix $(BUILD)/obj/conf/novactl/,command.o files.o) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-client: LIBRARIES = -lcurl -lwslay -lyaml -ljansson -lcrypto
$(LIBEXEC)/nova-unpack: $(call objects,conf/image) $(PRIVSEP)
$(LIBEXEC)/nova-unpack: LIBRARIES = -larchive -lcrypto -ljansson -lseccomp -lcap
$(LIBEXEC)/nova-reader: $(call objects,proxy/reader) $(CHILD) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-reader: LIBRARIES = $(JAILED) -lyaml $(CEL)
$(LIBEXEC)/nova-engine: $(call objects,proxy/engine proxy/engine/*) \
    $(addprefix $(BUILD)/obj/proxy/,metadata/roster.o reader/settings.o) \
    $(RPC) $(CHILD) $(PROTOCOL) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-engine: LIBRARIES = $(JAILED) -lyaml $(CEL) -lcrypto -lz -lnghttp2 -lprotobuf-c
$(LIBEXEC)/nova-keeper: $(call objects,proxy/keeper) $(RPC) $(CHILD) $(PROTOCOL) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-keeper: LIBRARIES = $(JAILED) -lcrypto -lnghttp2 -lprotobuf-c
$(LIBEXEC)/nova-dialer: $(call objects,proxy/dialer) $(CHILD) $(PROTOCOL) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-dialer: LIBRARIES = $(JAILED) -lcares
$(LIBEXEC)/nova-outlet: $(call objects,proxy/outlet) $(PRIVSEP)
$(LIBEXEC)/nova-outlet: LIBRARIES = -lseccomp -lcap
$(LIBEXEC)/nova-fetcher: $(call objects,proxy/fetcher) $(CHILD) $(PROTOCOL) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-fetcher: LIBRARIES = $(JAILED) -lcurl -lssl -lcrypto -ljansson
$(LIBEXEC)/nova-worker: $(call objects,proxy/worker) $(CHILD) $(PROTOCOL) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-worker: LIBRARIES = $(JAILED) -lssl -lcrypto -lnghttp2 -ljansson
$(LIBEXEC)/nova-syscalls: $(call objects,proxy/syscalls) $(CHILD) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-syscalls: LIBRARIES = $(JAILED) -lyaml
$(LIBEXEC)/nova-observer: $(call objects,proxy/observer) $(RPC) $(CHILD) $(PROTOCOL) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-observer: LIBRARIES = $(JAILED) -lssl -lcrypto $(CEL) -lnghttp2 -lprotobuf-c
$(LIBEXEC)/nova-liaison: $(call objects,proxy/liaison) $(CHILD) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-liaison: LIBRARIES = $(JAILED) -lssl -lcrypto -ljansson
$(LIBEXEC)/nova-metadata: $(call objects,proxy/metadata) $(CONF) $(PRIVSEP)
$(LIBEXEC)/nova-metadata: LIBRARIES = $(JAILED) -lcrypto
$(LIBEXEC)/nova-switch: $(call objects,monitor/switch) $(HELPER) $(PRIVSEP)
$(LIBEXEC)/nova-switch: LIBRARIES = -lmnl
$(LIBEXEC)/nova-overlay: $(call objects,monitor/overlay) \
    $(addprefix $(BUILD)/obj/monitor/switch/,bridge.o plan.o tool.o) $(HELPER) $(PRIVSEP)
$(LIBEXEC)/nova-bpf: $(call objects,monitor/bpf privsep/bpf) $(HELPER) $(PRIVSEP)
$(LIBEXEC)/nova-bpf: LIBRARIES = $(LIBBPF) -lseccomp
$(LIBEXEC)/nova-links: $(call objects,monitor/links) $(HELPER) $(PRIVSEP)
$(LIBEXEC)/nova-links: LIBRARIES = -lnftnl -lmnl
$(LIBEXEC)/nova-socket: $(call objects,monitor/socket) $(HELPER) $(PRIVSEP)
$(LIBEXEC)/nova-socket: LIBRARIES = -lseccomp -lcap
$(LIBEXEC)/nova-launch: $(call objects,monitor/launch) $(PRIVSEP)
$(LIBEXEC)/nova-launch: LIBRARIES = -lcap -lmnl
$(LIBEXEC)/nova-shim: $(call objects,relay/shim) $(PRIVSEP)
# It takes only SHA-256 from the archive, and so spares each pod the loading of OpenSSL.
$(LIBEXEC)/nova-shim: LIBRARIES = -lseccomp -l:libcrypto.a
$(LIBEXEC)/nova-relay: $(call objects,relay) $(PRIVSEP)
$(LIBEXEC)/nova-relay: LIBRARIES = $(JAILED) -lmnl
$(LIBEXEC)/nova-vsock: $(call objects,relay/vsock) \
    $(addprefix $(BUILD)/obj/relay/,greeting.o loop.o timer.o) $(PRIVSEP)
$(LIBEXEC)/nova-vsock: LIBRARIES = $(JAILED)
$(LIBEXEC)/nova-vmm: $(call objects,relay/vmm relay/bridge) $(PRIVSEP)
$(LIBEXEC)/nova-vmm: LIBRARIES = -lseccomp -lcap
$(GUEST_INIT): $(call objects,relay/guest relay/bridge) $(PRIVSEP)
$(GUEST_ENFORCER): $(call objects,relay/enforcer) $(HOOKS) $(PRIVSEP)
$(GUEST_ENFORCER): LIBRARIES = $(LIBBPF)

# The link map tells the line budgets what each program really holds.
$(COMMANDS) $(HELPERS) $(GUEST_INIT) $(GUEST_ENFORCER):
	@mkdir -p $(@D)
	$(LINK) -Wl,-Map=$(BUILD)/obj/$(@F).map -o $@ $^ $(LIBRARIES) -lmsgpackc

$(PRIVSEP) $(CONF) $(CHILD) $(PROTOCOL) $(RPC):
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: proxy/rpc/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/obj/generated/%.o: $(BUILD)/generated/%.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/generated/%.bpf.o: bpfprog/%.c $(wildcard bpfprog/*.h)
	@mkdir -p $(@D)
	$(BPF_CC) $(BPF_LANGUAGE) -Wall -Wextra -Wshadow -Wno-unused-parameter -Werror -O2 -g \
	    -fdebug-compilation-dir=. -c -o $@ $<

$(BUILD)/obj/conf/bundle/data_rego.o: $(wildcard conf/bundle/rego/*.rego)

# privsep/bpf/NAME.c embeds bpfprog/NAME.c.
$(patsubst bpfprog/%.c,$(BUILD)/obj/privsep/bpf/%.o,$(wildcard bpfprog/*.c)): \
    $(BUILD)/obj/privsep/bpf/%.o: $(BUILD)/generated/%.bpf.o
$(BUILD)/obj/privsep/bpf/%.o: private CPPFLAGS += -Wa,-I$(BUILD)/generated

# Objects that only pattern rules name, which make would delete. Were all files secondary, an
# archive would never get a new member whose source is older than it.
.SECONDARY: $(call objects,regress/*) \
    $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard conf/director/*/main.c)) \
    $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard regress/fuzz/fuzz_*.c))

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
include $(wildcard conf/*.mk regress/*.mk regress/*/*.mk)
