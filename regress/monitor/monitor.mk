# What the tests of the root helpers run and link.

test-programs: $(BUILD)/monitor/bounds
$(BUILD)/monitor/bounds: $(BUILD)/obj/regress/monitor/bounds.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $^

$(BUILD)/unit/test_hooks_path: $(BUILD)/obj/privsep/bpf/hooks_path.o
