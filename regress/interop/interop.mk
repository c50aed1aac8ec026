# Scenarios against real servers that Debian does not package, each in its own network namespace.

VAULT_VERSION = 1.21.4
OPA_VERSION = 1.17.0
OLD_OPA_VERSION = 0.70.0
INTEROP_PROGRAM = sh regress/interop/program.sh $(abspath $(BUILD))/interop

.PHONY: interop
interop:
	@$(REQUIRE_ROOT)
	@$(PACKAGES) build test
	@$(MAKE) $(PARALLEL) all
	@vault=$$($(INTEROP_PROGRAM) vault $(VAULT_VERSION)) && \
	    opa=$$($(INTEROP_PROGRAM) opa $(OPA_VERSION)) && \
	    old_opa=$$($(INTEROP_PROGRAM) opa $(OLD_OPA_VERSION)) && \
	    NOVA_VAULT=$$vault NOVA_OPA=$$opa NOVA_OLD_OPA=$$old_opa \
	    NOVA_BUILD=$(abspath $(BUILD)) PYTHONPATH=regress:regress/scenarios \
	    $(PYTHON) -m pytest -q -n 2 $(PYTEST) regress/interop
