# The tests of nova-overlay.

OVERLAY_PURE = $(addprefix monitor/overlay/,group_flows inventory pipeline port_flows vpc writer) \
	monitor/switch/plan

$(BUILD)/unit/test_pipeline $(BUILD)/unit/test_pipeline_random: $(OVERLAY_PURE:%=$(BUILD)/obj/%.o)

# The scenarios of its flows and of the guide again, in guests that have the kernel's datapath.
# It takes minutes. A VM within such a guest would take many more.
IN_GUEST = PYTHONPATH=regress NOVA_BUILD=$(abspath $(BUILD)) $(PYTHON) -c 'import harness.outer; \
	harness.outer.run_scenarios("$(1)", folder=".", select="not real_guest", megabytes=2048)'

.PHONY: kernel-datapath
kernel-datapath: all $(BUILD)/monitor/bounds kernel
	$(call IN_GUEST,test_cloud.py)
	$(call IN_GUEST,test_overlay_flows.py)
