# Static checks, one target for each tool so that they run side by side, and the root line budgets.

FOLDERS = $(wildcard privsep monitor proxy relay bpfprog conf man regress)
files = $(sort $(shell find $(FOLDERS) -type f -name '$(1)'))
SOURCES = $(filter-out regress/%,$(call files,*.c))
TIDY = $(addprefix lint-tidy/,$(SOURCES))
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
	    -fno-caret-diagnostics

lint-python:
	$(PYTHON) -m flake8 regress

lint-shell:
	shellcheck .ci/run conf/service/novad.rc $(call files,*.sh)

# Which other pages this machine has installed is no fault of ours.
lint-manual:
	mandoc -Tlint -Wwarning $(wildcard man/*.[1-8])
	! mandoc -Tlint $(wildcard man/*.[1-8]) 2>/dev/null | grep -v 'manual not found'

lint-includes:
	sh regress/lint/includes.sh

lint-links: $(SBIN)/novad
	sh regress/lint/links.sh $(BUILD)

budgets: $(LIBEXEC)/nova-bpf $(LIBEXEC)/nova-setup $(LIBEXEC)/nova-open $(LIBEXEC)/nova-switch
budgets: $(LIBEXEC)/nova-links
budgets: $(LIBEXEC)/nova-overlay
budgets: $(LIBEXEC)/nova-socket $(SBIN)/novad $(LIBEXEC)/nova-launch $(LIBEXEC)/nova-place
	@sh regress/lint/budget.sh $(BUILD) novad 2000
	@sh regress/lint/budget.sh $(BUILD) nova-setup 1600
	@sh regress/lint/budget.sh $(BUILD) nova-open 1000
	@sh regress/lint/budget.sh $(BUILD) nova-place 1000
	@sh regress/lint/budget.sh $(BUILD) nova-launch 2000
	@sh regress/lint/budget.sh $(BUILD) nova-switch 1800
	@sh regress/lint/budget.sh $(BUILD) nova-links 3000
	@sh regress/lint/budget.sh $(BUILD) nova-overlay 2600
	@sh regress/lint/budget.sh $(BUILD) nova-socket 1200
	@sh regress/lint/budget.sh $(BUILD) nova-bpf 2600
