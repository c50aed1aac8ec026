# libFuzzer targets, built by clang under ASan and UBSan. See man/fuzzing.md.
#
#   make fuzz            gives each of FUZZ_TARGETS FUZZ_SECONDS of CPU, on FUZZ_JOBS cores
#   make fuzz-replay     runs each once on each input in its corpus
#   make fuzz-coverage   says how much of each source file the inputs so far reach

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= $(patsubst regress/fuzz/fuzz_%.c,%,$(sort $(wildcard regress/fuzz/fuzz_*.c)))
FUZZ_BUILD = $(BUILD)/fuzz
FUZZ_LEVEL = -O1
FUZZ_FLAGS = $(FUZZ_LEVEL) -gline-tables-only -fsanitize=address,undefined \
	-fno-sanitize-recover=all -fno-omit-frame-pointer
# A deep pool of buffers, or an arena's shared blocks, would hide faults from ASan.
FUZZ_DEFINES = -D__SANITIZE_ADDRESS__ -DARENA_BLOCK_SIZE=0
FUZZ_LIBRARIES = $(JAILED) $(CEL) -lssl -lcrypto -lnghttp2 -lprotobuf-c -lyaml -lz -lmsgpackc
FUZZ_REPLAYS = $(addprefix fuzz-replay-,$(FUZZ_TARGETS))

.PHONY: fuzz fuzz-programs fuzz-coverage fuzz-replay $(FUZZ_REPLAYS)
fuzz-programs: $(addprefix $(FUZZ_BUILD)/fuzz_,$(FUZZ_TARGETS))

# Nearly all its time is the compiler's, which takes under a third as long unoptimised.
fuzz-replay:
	@$(MAKE) $(PARALLEL) BUILD=$(BUILD)/replay FUZZ_LEVEL=-O0 $(FUZZ_REPLAYS)

fuzz:
	@$(PACKAGES) build fuzz symbols
	@$(MAKE) $(PARALLEL) fuzz-programs
	@exec $(PYTHON) regress/fuzz/campaign.py --seconds=$(FUZZ_SECONDS) \
	    $(if $(FUZZ_JOBS),--jobs=$(FUZZ_JOBS)) $(if $(FUZZ_CARRY),--carry) \
	    $(FUZZ_BUILD) $(FUZZ_TARGETS)

fuzz-coverage:
	@$(PACKAGES) build fuzz symbols
	@$(MAKE) $(PARALLEL) BUILD=$(BUILD)/coverage fuzz-programs \
	    FUZZ_FLAGS='-fprofile-instr-generate -fcoverage-mapping'
	@sh regress/fuzz/coverage.sh $(BUILD)/coverage/fuzz $(FUZZ_BUILD) $(FUZZ_TARGETS)

$(FUZZ_REPLAYS): fuzz-replay-%: $(FUZZ_BUILD)/fuzz_%
	@$< regress/fuzz/corpus/$*/* >$<.replay 2>&1 || { cat $<.replay >&2; exit 1; }
	@echo "fuzz_$*: $$(grep -c '^Executed' $<.replay) inputs passed"

# The objects of the sources that these patterns match, each with no ".c".
fuzzed = $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard $(addsuffix .c,$(1))))

# Every target takes what it calls from the first archive, and the director's from the second too.
FUZZ_SHARED = $(BUILD)/obj/fuzz/shared.a
FUZZ_DIRECTOR = $(BUILD)/obj/fuzz/director.a
$(FUZZ_SHARED): $(filter-out $(call fuzzed,regress/fuzz/fuzz_* privsep/log \
    $(patsubst %,conf/%/*,client gate image novactl)), \
    $(call fuzzed,privsep/* conf/*/* conf/cel/ext/* proxy/child/* proxy/protocol/* regress/fuzz/*))
$(FUZZ_DIRECTOR): $(filter-out %/main.o $(call fuzzed,conf/director/parent/*), \
    $(call fuzzed,conf/director/*/* conf/gate/*))
$(FUZZ_SHARED) $(FUZZ_DIRECTOR):
	@rm -f $@
	$(AR) rcsT $@ $^

$(FUZZ_BUILD)/fuzz_%: $(BUILD)/obj/fuzz/regress/fuzz/fuzz_%.o $(FUZZ_SHARED)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -fuse-ld=lld -o $@ $(filter %.o,$^) \
	    $(filter $(FUZZ_DIRECTOR),$^) $(FUZZ_SHARED) -Wl,--as-needed $(FUZZ_LIBRARIES)

$(BUILD)/obj/fuzz/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(LANGUAGE) $(FUZZ_DEFINES) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP \
	    -c -o $@ $<

# What the sources embed.
$(BUILD)/obj/fuzz/conf/bundle/data_rego.o: $(wildcard conf/bundle/rego/*.rego)
$(BUILD)/obj/fuzz/conf/director/api/schema.o: $(wildcard conf/director/api/schema/*.graphql)
$(BUILD)/obj/fuzz/conf/director/store/migrate.o: $(BUILD)/generated/migrations.h
$(BUILD)/obj/fuzz/regress/graphql/sample.o: $(wildcard regress/graphql/sample.*)

# The monitor's handlers call fuzz_monitor.c where they would call the system.
FUZZ_MONITOR = $(call fuzzed,monitor/helper/path \
    $(addprefix monitor/novad/,helpers pods requests slots))
$(FUZZ_MONITOR): private FUZZ_DEFINES += \
    $(foreach name,fork kill mkdirat open openat renameat syscall unlinkat,-D$(name)=fake_$(name))

# What else each target links.
FUZZ_OF_DIRECTOR = $(addprefix $(FUZZ_BUILD)/fuzz_,api apply director_config placed request \
    session signer)
$(FUZZ_OF_DIRECTOR): $(FUZZ_DIRECTOR)
$(FUZZ_OF_DIRECTOR): private FUZZ_LIBRARIES += -lsqlite3 -lpq -lwslay
$(FUZZ_BUILD)/fuzz_websocket: private FUZZ_LIBRARIES += -lwslay
$(FUZZ_BUILD)/fuzz_layer: private FUZZ_LIBRARIES += -larchive

$(FUZZ_BUILD)/fuzz_bridge: $(call fuzzed,relay/bridge/*)
$(FUZZ_BUILD)/fuzz_chunk: $(call fuzzed,conf/novactl/pod/chunk)
$(FUZZ_BUILD)/fuzz_dhcp: $(call fuzzed,proxy/metadata/dhcp)
$(FUZZ_BUILD)/fuzz_dns: $(call fuzzed,relay/dns)
$(FUZZ_BUILD)/fuzz_endpoint: $(call fuzzed,proxy/engine/pods/stream_spec) \
    $(BUILD)/obj/fuzz/$(BUILD)/generated/supervisor.pb-c.o
$(FUZZ_BUILD)/fuzz_explain: \
    $(call fuzzed,$(addprefix conf/novactl/,files policy_lines policy_question))
$(FUZZ_BUILD)/fuzz_findings: $(call fuzzed,proxy/observer/record)
$(FUZZ_BUILD)/fuzz_graphql $(FUZZ_BUILD)/fuzz_graphql_schema: $(call fuzzed,regress/graphql/sample)
$(FUZZ_BUILD)/fuzz_greeting: $(call fuzzed,relay/greeting relay/listening)
$(FUZZ_BUILD)/fuzz_imds: $(call fuzzed,$(addprefix proxy/metadata/,imds port roster token tree))
$(FUZZ_BUILD)/fuzz_inventory: $(call fuzzed,monitor/overlay/inventory)
$(FUZZ_BUILD)/fuzz_keypair: $(call fuzzed,proxy/keeper/keypair)
$(FUZZ_BUILD)/fuzz_layer: \
    $(call fuzzed,$(addprefix conf/image/,digest fault index layer rootfs source stream))
$(FUZZ_BUILD)/fuzz_manifest: $(call fuzzed,$(addprefix conf/image/,digest fault index manifest))
$(FUZZ_BUILD)/fuzz_monitor: $(FUZZ_MONITOR) $(call fuzzed,monitor/novad/handover)
$(FUZZ_BUILD)/fuzz_node_state: \
    $(call fuzzed,proxy/engine/fleet/directives proxy/keeper/member_file proxy/keeper/vouch) \
    $(call fuzzed,proxy/child/stored)
$(FUZZ_BUILD)/fuzz_packet: $(call fuzzed,relay/packet)
$(FUZZ_BUILD)/fuzz_pipeline: \
    $(call fuzzed,$(addprefix monitor/overlay/,*_flows inventory pipeline vpc writer)) \
    $(call fuzzed,monitor/switch/plan)
$(FUZZ_BUILD)/fuzz_plan: $(call fuzzed,monitor/switch/plan)
$(FUZZ_BUILD)/fuzz_program: $(call fuzzed,relay/shim/program)
$(FUZZ_BUILD)/fuzz_record: $(call fuzzed,proxy/metadata/roster)
$(FUZZ_BUILD)/fuzz_ring $(FUZZ_BUILD)/fuzz_vsock: \
    $(call fuzzed,$(addprefix relay/vsock/,device memory ring))
$(FUZZ_BUILD)/fuzz_shim_frames: $(call fuzzed,proxy/syscalls/line)
$(FUZZ_BUILD)/fuzz_spire: $(call fuzzed,proxy/rpc/rpc proxy/keeper/keypair proxy/keeper/svid) \
    $(BUILD)/obj/fuzz/$(BUILD)/generated/delegated_identity.pb-c.o
$(FUZZ_BUILD)/fuzz_syscall_plan: $(call fuzzed,relay/shim/filter)
$(FUZZ_BUILD)/fuzz_text: $(call fuzzed,conf/novactl/pod/port)
$(FUZZ_BUILD)/fuzz_vsock: \
    $(call fuzzed,$(addprefix relay/,greeting loop timer vsock/connection vsock/frontend))
