# The tests of nova-overlay.

OVERLAY_PURE = $(addprefix monitor/overlay/,group_flows inventory pipeline port_flows vpc writer) \
	monitor/switch/plan

$(BUILD)/unit/test_pipeline: $(OVERLAY_PURE:%=$(BUILD)/obj/%.o)
$(BUILD)/fuzz/fuzz_inventory: $(BUILD)/obj/fuzz/monitor/overlay/inventory.o
$(BUILD)/fuzz/fuzz_pipeline: \
    $(patsubst %,$(BUILD)/obj/fuzz/%.o,$(OVERLAY_PURE) privsep/overlay privsep/file)

# The scenarios of its flows again, in a guest that has the kernel's datapath. It takes minutes.
.PHONY: kernel-datapath
kernel-datapath: $(LIBEXEC)/nova-overlay $(BUILD)/monitor/bounds kernel
	PYTHONPATH=regress NOVA_BUILD=$(abspath $(BUILD)) $(PYTHON) -c \
	    'from harness import outer; outer.run_scenarios("test_overlay_flows.py", folder=".")'
