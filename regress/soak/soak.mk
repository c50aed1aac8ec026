# The soak, and what the scenarios on damage need.

.PHONY: soak

# For example: make soak SOAK='--requests 100000'
soak:
	@$(REQUIRE_ROOT)
	@$(PACKAGES) build soak
	@$(MAKE) $(PARALLEL) all
	@NOVA_BUILD=$(abspath $(BUILD)) PYTHONPATH=regress $(PYTHON) -m soak $(SOAK)

# With no sanitizer, since it is loaded before theirs.
test-programs: $(BUILD)/harness/date_shift.so
$(BUILD)/harness/date_shift.so: regress/harness/date_shift.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -fPIC -shared -o $@ $<
