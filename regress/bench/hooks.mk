# The program whose opens and execs make bench counts. It is static, so that an exec opens one file.

bench-programs: $(BUILD)/bench/acts
$(BUILD)/bench/acts: regress/bench/hooks_acts.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -static -o $@ $<
