# Check unit tests: one program for each test_*.c.

UNIT_TESTS = $(patsubst regress/unit/%.c,$(BUILD)/unit/%,$(wildcard regress/unit/test_*.c))
# Programs that the scenarios run. Other makefiles under regress/ add to it.
.PHONY: test-programs
test-programs: $(UNIT_TESTS)

$(BUILD)/unit/%: $(BUILD)/obj/regress/unit/%.o $(BUILD)/obj/regress/unit/main.o \
    $(RPC) $(CHILD) $(PROTOCOL) $(CONF) $(PRIVSEP)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(JAILED) -lyaml -lcrypto $(CEL) \
	    -lz -lnghttp2 -lprotobuf-c -lmsgpackc $(shell pkg-config --libs check)

$(BUILD)/unit/test_plan: $(BUILD)/obj/monitor/switch/plan.o
$(BUILD)/unit/test_chunk: $(BUILD)/obj/conf/novactl/pod/chunk.o
$(BUILD)/unit/test_supervisor: $(BUILD)/obj/proxy/syscalls/line.o
$(BUILD)/unit/test_chain: $(BUILD)/obj/proxy/worker/chain.o
$(BUILD)/unit/test_observer: $(addprefix $(BUILD)/obj/proxy/observer/,consumer.o record.o)
$(BUILD)/unit/test_attribute: \
    $(addprefix $(BUILD)/obj/proxy/observer/,attribute.o blame.o filters.o record.o roster.o)
$(BUILD)/unit/test_reports: $(BUILD)/obj/proxy/observer/report.o
$(BUILD)/unit/test_bridge: $(call objects,relay/bridge)
$(BUILD)/unit/test_syscalls $(BUILD)/unit/test_profile_random: $(BUILD)/obj/relay/shim/filter.o
$(BUILD)/unit/test_capture: $(addprefix $(BUILD)/obj/relay/,dns.o names.o packet.o)
$(BUILD)/unit/test_http1_stream: $(BUILD)/obj/regress/fuzz/transcript.o
$(BUILD)/unit/test_svid: $(patsubst %,$(BUILD)/obj/proxy/keeper/%.o,keypair svid)
$(BUILD)/unit/test_template $(BUILD)/unit/test_schedule: \
    $(addprefix $(BUILD)/obj/conf/director/,place/template.o place/secrets.o model/document.o)
$(BUILD)/unit/test_schedule: $(BUILD)/obj/conf/director/place/schedule.o

# Check's macros convert freely between integer types.
$(BUILD)/obj/regress/unit/%.o: WARNINGS += -Wno-conversion -Wno-format-extra-args
