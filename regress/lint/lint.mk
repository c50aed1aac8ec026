# Static checks, one target for each tool so that they run side by side, and the root line budgets.

FOLDERS = privsep monitor proxy relay bpfprog conf man regress
files = $(sort $(shell find $(FOLDERS) -type f -name '$(1)'))
SOURCES = $(filter-out regress/%,$(call files,*.c))
TIDY = $(addprefix lint-tidy/,$(SOURCES))
# The steps that the analyser may take in one function. This is clang's default.
TIDY_NODES ?= 225000
LINTS = lint-cppcheck lint-format lint-python lint-shell lint-manual lint-includes lint-links

.PHONY: lint budgets $(LINTS) $(TIDY)
lint:
	@$(PACKAGES) build lint
	@$(MAKE) $(PARALLEL) --keep-going --output-sync $(LINTS) $(TIDY)
	@echo "lint: clean"

lint-format:
	clang-format --dry-run --Werror $(call files,*.[ch])

# It reads no system header, and gives up on a file whose macros it does not know.
lint-cppcheck:
	cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability \
	    --inline-suppr --std=c11 -D_GNU_SOURCE -I. '-D_Noreturn=__attribute__((noreturn))' \
	    '-DSEC(name)=' '-DLIBBPF_OPTS(type,name,...)=struct type name = { __VA_ARGS__ }' \
	    --include=/usr/include/$$($(CC) -print-multiarch)/sys/queue.h $(call files,*.c)

# Without carets, clang does not count aloud the warnings that it hid in system headers.
$(TIDY): lint-tidy/%: $(GENERATED)
	clang-tidy --quiet $* -- $(if $(filter bpfprog/%,$*),$(BPF_LANGUAGE),$(LANGUAGE)) \
	    -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

lint-python:
	$(PYTHON) -m flake8 regress

lint-shell:
	shellcheck .ci/run conf/service/novad.rc $(call files,*.sh) \
	    $(wildcard conf/debian/*inst conf/debian/*rm)
	shellcheck --shell=bash conf/service/novactl.bash

# Which other pages this machine has installed is no fault of ours.
lint-manual:
	mandoc -Tlint -Wwarning $(wildcard man/*.[1-8])
	! mandoc -Tlint $(wildcard man/*.[1-8]) 2>/dev/null | grep -v 'manual not found'

lint-includes:
	sh regress/lint/includes.sh

lint-links: $(SBIN)/novad
	sh regress/lint/links.sh $(BUILD)

# Each program that runs as root, and the lines of ours that it must stay under.
BUDGETS = novad=2000 nova-setup=1600 nova-open=1000 nova-place=1000 nova-launch=2000 \
	nova-switch=1800 nova-links=3000 nova-overlay=2600 nova-socket=1200 nova-bpf=2600

budgets: $(filter $(addprefix %/,$(subst =, ,$(BUDGETS))),$(COMMANDS) $(HELPERS))
	@status=0; for pair in $(BUDGETS); do \
		sh regress/lint/budget.sh $(BUILD) "$${pair%=*}" "$${pair#*=}" || status=1; \
	done; exit $$status
