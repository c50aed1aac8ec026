# make evidence: the threat table, checked on this machine. See man/evidence.md.

.PHONY: evidence

# For example: make evidence INSTALLED=/usr EVIDENCE='--sandbox vm --verbose'
evidence:
	@$(REQUIRE_ROOT)
	@$(PACKAGES) $(if $(INSTALLED),,build) evidence
	@$(MAKE) $(PARALLEL) $(if $(INSTALLED),kernel,all guest)
	@NOVA_BUILD=$(abspath $(or $(INSTALLED),$(BUILD))) PYTHONPATH=regress $(PYTHON) -m evidence \
	    $(EVIDENCE)
