# libFuzzer targets, built by clang under ASan and UBSan.
#
#   make fuzz-replay   runs each target once on each input in its corpus
#   make fuzz          fuzzes each for FUZZ_SECONDS; FUZZ_TARGETS chooses among them
#
# New inputs and crashes go to $(FUZZ_BUILD). Once a crash is fixed, add its input to the corpus.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(patsubst regress/fuzz/fuzz_%.c,%,$(wildcard regress/fuzz/fuzz_*.c))
FUZZ_BUILD = $(BUILD)/fuzz
FUZZ_FLAGS = -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FUZZ_SOURCES = $(wildcard proxy/protocol/*.c conf/http/*.c conf/sign/*.c) \
	regress/fuzz/transcript.c \
	$(addprefix privsep/,address.c address_text.c base64.c buffer.c buffer_text.c datagram.c hash.c log.c \
	    message.c message_prefix.c text.c)
FUZZ_RUNS = $(addprefix fuzz-run-,$(FUZZ_TARGETS))
FUZZ_REPLAYS = $(addprefix fuzz-replay-,$(FUZZ_TARGETS))

.PHONY: fuzz fuzz-replay $(FUZZ_RUNS) $(FUZZ_REPLAYS)
fuzz: $(FUZZ_RUNS)
fuzz-replay: $(FUZZ_REPLAYS)

$(FUZZ_RUNS): fuzz-run-%: $(FUZZ_BUILD)/fuzz_%
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=70000 -timeout=10 -verbosity=0 \
	    -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/$*- \
	    $(FUZZ_BUILD)/corpus/$* regress/fuzz/corpus/$*

$(FUZZ_REPLAYS): fuzz-replay-%: $(FUZZ_BUILD)/fuzz_%
	@$< regress/fuzz/corpus/$*/* >$<.log 2>&1 || { cat $<.log >&2; exit 1; }
	@echo "fuzz_$*: $$(grep -c '^Executed' $<.log) inputs passed"

$(FUZZ_BUILD)/fuzz_%: $(BUILD)/obj/fuzz/regress/fuzz/fuzz_%.o \
    $(FUZZ_SOURCES:%.c=$(BUILD)/obj/fuzz/%.o)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ -lcrypto $(CEL) -lnghttp2 \
	    -levent_core -lseccomp -lprotobuf-c -lyaml -lz -lmsgpackc

$(BUILD)/obj/fuzz/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(LANGUAGE) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ_BUILD)/fuzz_keypair: $(BUILD)/obj/fuzz/proxy/keeper/keypair.o
$(BUILD)/unit/test_http1_stream: $(BUILD)/obj/regress/fuzz/transcript.o

$(FUZZ_BUILD)/fuzz_plan: $(BUILD)/obj/fuzz/monitor/switch/plan.o
$(FUZZ_BUILD)/fuzz_host_objects: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/overlay/*.c) \
    conf/yaml/arena.c conf/yaml/word.c privsep/overlay.c)
$(FUZZ_BUILD)/fuzz_chunk: $(BUILD)/obj/fuzz/conf/novactl/pod/chunk.o
$(FUZZ_BUILD)/fuzz_events: $(BUILD)/obj/fuzz/privsep/events.o
$(FUZZ_BUILD)/fuzz_findings: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/findings/*.c) \
    proxy/observer/record.c) $(CONF) $(PRIVSEP)
$(FUZZ_BUILD)/fuzz_program: $(BUILD)/obj/fuzz/relay/shim/program.o
$(FUZZ_BUILD)/fuzz_syscall_plan: $(patsubst %,$(BUILD)/obj/fuzz/%.o,relay/shim/filter \
    privsep/syscalls_plan privsep/syscalls_rule)
$(FUZZ_BUILD)/fuzz_bridge: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard relay/bridge/*.c) \
    privsep/channel.c privsep/file.c)
$(FUZZ_BUILD)/fuzz_suggest: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/suggest/*.c \
    conf/policy/*.c conf/yaml/*.c)) $(CONF) $(PRIVSEP)
$(FUZZ_BUILD)/fuzz_cel: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/cel/*.c \
    conf/cel/ext/*.c conf/yaml/*.c))
$(FUZZ_BUILD)/fuzz_dns: $(BUILD)/obj/fuzz/relay/dns.o
$(FUZZ_BUILD)/fuzz_packet: $(BUILD)/obj/fuzz/relay/packet.o
$(FUZZ_BUILD)/fuzz_profile: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/profile/*.c \
    conf/sign/*.c conf/yaml/*.c privsep/syscalls_*.c))
$(FUZZ_BUILD)/fuzz_endpoint: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/endpoint/*.c \
    conf/yaml/*.c) proxy/engine/pods/stream_spec.c $(BUILD)/generated/supervisor.pb-c.c)

$(FUZZ_BUILD)/fuzz_spire: $(BUILD)/obj/fuzz/proxy/rpc/rpc.o \
    $(BUILD)/obj/fuzz/$(BUILD)/generated/delegated_identity.pb-c.o \
    $(patsubst %,$(BUILD)/obj/fuzz/proxy/keeper/%.o,keypair svid)
$(BUILD)/unit/test_svid: $(patsubst %,$(BUILD)/obj/proxy/keeper/%.o,keypair svid)

$(FUZZ_BUILD)/fuzz_bundle $(FUZZ_BUILD)/fuzz_bundle_data: \
    $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/bundle/*.c \
    conf/policy/*.c conf/yaml/*.c) conf/runtime/cursor.c conf/runtime/selector.c)
$(FUZZ_BUILD)/fuzz_shim_frames: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,proxy/syscalls/line.c \
    $(wildcard conf/profile/*.c conf/yaml/*.c privsep/syscalls_*.c))
$(FUZZ_BUILD)/fuzz_cel_library: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/cel/*.c \
    conf/cel/ext/*.c conf/yaml/*.c)) $(PRIVSEP)
$(FUZZ_BUILD)/fuzz_runtime $(FUZZ_BUILD)/fuzz_runtime_wire: \
    $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/runtime/*.c conf/cel/*.c \
    conf/cel/ext/*.c conf/policy/*.c conf/yaml/*.c) privsep/runtime.c privsep/runtime_seal.c \
    privsep/file.c)
$(FUZZ_BUILD)/fuzz_session: $(patsubst %,$(BUILD)/obj/fuzz/conf/%.o,session/frame session/session \
    session/object session/trust director/hub/description)
$(FUZZ_BUILD)/fuzz_node_state: $(patsubst %,$(BUILD)/obj/fuzz/%.o,proxy/engine/fleet/directives \
    proxy/keeper/member_file proxy/keeper/vouch conf/session/session conf/session/object) \
    $(PRIVSEP)
$(FUZZ_BUILD)/fuzz_apply: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/director/model/*.c \
    conf/director/policy/*.c conf/director/network/*.c conf/yaml/*.c) \
    conf/director/place/template.c) \
    $(DIRECTOR) $(CONF) $(PRIVSEP) -lsqlite3 -lpq -lssl -lcap

TEMPLATE_SOURCES = $(addprefix conf/director/,place/template.c place/secrets.c model/document.c)
$(FUZZ_BUILD)/fuzz_placed: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(TEMPLATE_SOURCES) \
    conf/findings/secrets.c $(wildcard conf/placed/*.c conf/yaml/*.c)) $(CONF) $(PRIVSEP)
$(BUILD)/unit/test_template $(BUILD)/unit/test_schedule: $(TEMPLATE_SOURCES:%.c=$(BUILD)/obj/%.o)
$(BUILD)/unit/test_schedule: $(BUILD)/obj/conf/director/place/schedule.o
