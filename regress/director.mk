# The fuzz target of the director's config, and the probe of its children's jail.

$(BUILD)/fuzz/fuzz_director_config: $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/yaml/*.c) \
    conf/director/child/config.c conf/config/config_read.c) $(CONF) $(PRIVSEP)

test-programs: $(BUILD)/jail/director
$(BUILD)/jail/director: $(BUILD)/obj/regress/jail/director.o $(DIRECTOR) $(CONF) $(PRIVSEP)
	$(link_director)
