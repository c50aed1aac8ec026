# The programs that test and time the egress filter.

test-programs bench-programs: $(BUILD)/wire/drive

$(BUILD)/wire/drive: $(BUILD)/obj/regress/wire/drive.o $(BUILD)/obj/privsep/bpf/loader.o \
    $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard privsep/bpf/wire*.c)) $(PROTOCOL) $(CONF) $(PRIVSEP)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBBPF) -lpcre2-8 -lm -lyaml -ljansson -lmsgpackc
