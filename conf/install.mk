# make install and uninstall. Neither starts, stops nor enables a service.

# Settings belong in /etc, where novad looks for them. The exception is a direct installation
# under a private prefix, such as ~/nova: that writes nothing outside the prefix.
SYSCONFDIR ?= $(if $(DESTDIR)$(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/nova-runtime
UNITDIR ?= $(PREFIX)/lib/systemd/system
INSTALL ?= install
# The image for microVMs needs a download. "no" leaves it out, "yes" fails without it, and "auto"
# only warns.
GUEST ?= auto

# The commands find their helpers at ../libexec/nova, so these two move only together.
TO_SBIN = $(DESTDIR)$(PREFIX)/sbin
TO_LIBEXEC = $(DESTDIR)$(PREFIX)/libexec/nova
TO_DOC = $(DESTDIR)$(DOCDIR)
TO_CONFIG = $(DESTDIR)$(SYSCONFDIR)/nova
TO_UNIT = $(DESTDIR)$(UNITDIR)/novad.service
TO_DIRECTOR_UNIT = $(DESTDIR)$(UNITDIR)/nova-director.service
TO_RC = $(DESTDIR)$(SYSCONFDIR)/init.d/novad
TO_LOGROTATE = $(DESTDIR)$(SYSCONFDIR)/logrotate.d/novad
TO_COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/novactl

PAGES = $(wildcard man/*.[1-8])
GUIDES = LICENSE proxy/rpc/supervisor.proto proxy/rpc/finding.proto $(wildcard README.md man/*.md)
SAMPLES = $(wildcard conf/samples/*.yaml) conf/service/placed.conf conf/service/vpc.conf

page_path = $(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $(1)))/$(notdir $(1))
names_in = $(foreach file,$(2),"$(1)/$(notdir $(file))")
# Installs the template $(2) as $(3), with mode $(1).
configure = sed -e 's|@PREFIX@|$(PREFIX)|g' -e 's|@SYSCONFDIR@|$(SYSCONFDIR)|g' $(2) | \
	$(INSTALL) -D -m $(1) /dev/stdin "$(3)"

.PHONY: install install-guest uninstall
install: all
	@$(INSTALL) -D -m 755 -t "$(TO_LIBEXEC)" $(HELPERS)
	@$(INSTALL) -D -m 755 -t "$(TO_SBIN)" $(COMMANDS)
	@$(foreach page,$(PAGES),$(INSTALL) -D -m 644 $(page) "$(call page_path,$(page))" &&) true
	@$(INSTALL) -D -m 644 -t "$(TO_DOC)" $(GUIDES)
	@$(INSTALL) -D -m 644 -t "$(TO_DOC)/samples" $(SAMPLES)
	@$(call configure,644,conf/service/novad.service,$(TO_UNIT))
	@$(call configure,644,conf/service/nova-director.service,$(TO_DIRECTOR_UNIT))
	@$(call configure,755,conf/service/novad.rc,$(TO_RC))
	@[ -e "$(TO_LOGROTATE)" ] || $(call configure,644,conf/service/novad.logrotate,$(TO_LOGROTATE))
	@$(INSTALL) -D -m 644 conf/service/novactl.bash "$(TO_COMPLETION)"
	@[ -d "$(TO_CONFIG)" ] || $(INSTALL) -d -m 755 "$(TO_CONFIG)"
	@[ -d "$(TO_CONFIG)/secrets" ] || $(INSTALL) -d -m 700 "$(TO_CONFIG)/secrets"
	@for sample in conf/samples/novad.yaml conf/samples/policy.yaml; do \
		to="$(TO_CONFIG)/$${sample##*/}"; \
		if [ -e "$$to" ] || [ -L "$$to" ]; then echo "kept your $$to"; \
		else $(INSTALL) -m 644 $$sample "$$to" || exit 1; fi; \
	done
	@echo "installed under $(DESTDIR)$(PREFIX), with settings in $(TO_CONFIG)"
ifneq ($(GUEST),no)
	@$(MAKE) -s --no-print-directory install-guest || { \
		echo "warning: no guest image is installed, so --sandbox vm will not work;" \
		    "try \"make install-guest\" again" >&2; [ $(GUEST) = auto ]; }
endif
ifneq ($(SYSCONFDIR),/etc)
	@echo "start it with: $(PREFIX)/sbin/novad -f $(SYSCONFDIR)/nova/novad.yaml"
endif

install-guest: guest
	@$(INSTALL) -D -m 644 -t "$(TO_LIBEXEC)/guest" $(GUEST_IMAGE)

uninstall:
	@rm -f $(call names_in,$(TO_SBIN),$(COMMANDS)) $(call names_in,$(TO_LIBEXEC),$(HELPERS)) \
	    $(call names_in,$(TO_DOC),$(GUIDES)) $(call names_in,$(TO_DOC)/samples,$(SAMPLES)) \
	    $(call names_in,$(TO_LIBEXEC)/guest,$(GUEST_IMAGE)) \
	    $(foreach page,$(PAGES),"$(call page_path,$(page))") "$(TO_UNIT)" "$(TO_RC)" \
	    "$(TO_DIRECTOR_UNIT)" "$(TO_LOGROTATE)" "$(TO_COMPLETION)"
	@for folder in "$(TO_LIBEXEC)/guest" "$(TO_LIBEXEC)" "$(TO_DOC)/samples" "$(TO_DOC)"; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder" || exit 1; \
	done
	@echo "uninstalled; kept $(TO_CONFIG), and the node's state and logs"
