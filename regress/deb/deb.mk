# make deb-test: the packages, in a fresh Debian 12 under QEMU. See man/packages.md.

# Where that system's disks are kept. Remove the folder to take up newer packages of Debian's.
DEBIAN_CACHE ?= build/debian

.PHONY: deb-test
deb-test:
	@$(REQUIRE_ROOT)
	@$(PACKAGES) build guest deb deb-test
	@$(MAKE) $(PARALLEL) deb-packages
	@NOVA_BUILD=$(abspath $(BUILD)) DEBIAN_CACHE=$(abspath $(DEBIAN_CACHE)) PYTHONPATH=regress \
	    $(PYTHON) -m pytest -vx --tb=short -p no:cacheprovider $(PYTEST) regress/deb
