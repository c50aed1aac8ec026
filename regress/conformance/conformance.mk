# make conformance CASES=DIR runs the cases in DIR/spiffe-id.tsv and DIR/cel/cases.jsonl, imports
# DIR/seccomp/*.json, and checks DIR/runtimepolicy/*/*.yaml.

.PHONY: conformance
conformance: $(BUILD)/conformance/spiffe_id $(SBIN)/novactl
	@[ -n "$(CASES)" ] || { echo "name the folder of cases: make $@ CASES=DIR" >&2; exit 2; }
	@$< "$(CASES)/spiffe-id.tsv"
	@$(REQUIRE_ROOT)
	@$(PACKAGES) test
	@$(PYTHON) regress/conformance/cel_cases.py $(SBIN)/novactl "$(CASES)/cel/cases.jsonl"
	@NOVA_BUILD=$(abspath $(BUILD)) PYTHONPATH=regress \
	    $(PYTHON) regress/conformance/seccomp_profiles.py "$(CASES)/seccomp"
	@NOVA_BUILD=$(abspath $(BUILD)) PYTHONPATH=regress \
	    $(PYTHON) regress/conformance/runtime_policies.py "$(CASES)/runtimepolicy"

$(BUILD)/conformance/spiffe_id: $(BUILD)/obj/regress/conformance/spiffe_id.o $(PROTOCOL) $(CONF)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^
