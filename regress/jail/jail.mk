# The programs that test_jail.py runs.

test-programs: $(BUILD)/jail/probe $(BUILD)/jail/without

$(BUILD)/jail/probe: $(PRIVSEP) \
    $(patsubst %,$(BUILD)/obj/proxy/%/jail.o,reader engine keeper dialer fetcher worker syscalls \
    observer outlet liaison)
$(BUILD)/jail/probe $(BUILD)/jail/without: $(BUILD)/jail/%: $(BUILD)/obj/regress/jail/%.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) -lseccomp -lcap

$(BUILD)/unit/test_keypair: $(patsubst %,$(BUILD)/obj/proxy/keeper/%.o,key keypair)
# The keeper's unit test sets the date that the keeper sees.
$(BUILD)/unit/test_keeper: $(filter-out %/main.o,$(call objects,proxy/keeper))
$(BUILD)/unit/test_keeper: LINK += -Wl,--wrap=clock_gettime,--wrap=time
