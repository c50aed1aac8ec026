# make deb: Debian packages of this build, in $(BUILD)/deb. See man/packages.md.

DEB = $(BUILD)/deb
DEB_VERSION ?= $(shell sed -n 's/^.define NOVA_VERSION "\(.*\)"/\1/p' privsep/base.h)

.PHONY: deb deb-packages
deb:
	@$(PACKAGES) build guest deb
	@$(MAKE) $(PARALLEL) deb-packages
	@lintian --fail-on error,warning --tag-display-limit 0 --allow-root $(DEB)/*.deb
	@ls $(DEB)/*.deb

deb-packages: all guest
	@[ -z "$(SANITIZE)" ] || { echo "a build with sanitizers is not packaged" >&2; exit 1; }
	@sh conf/debian/build.sh "$(BUILD)" "$(DEB)" "$(DEB_VERSION)"
