# The HTTP/1 parser against llhttp, compiled from where Debian's node-llhttp installs it.

LLHTTP_SOURCES ?= /usr/share/llhttp
LLHTTP_INCLUDE ?= /usr/share/include/llhttp

test-programs: $(BUILD)/unit/test_differential

$(BUILD)/unit/test_differential: $(call objects,regress/differential) \
    $(BUILD)/obj/regress/fuzz/transcript.o $(BUILD)/obj/regress/unit/main.o \
    $(addprefix $(BUILD)/obj/llhttp/,api.o http.o llhttp.o) $(PROTOCOL) $(CONF) $(PRIVSEP)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(shell pkg-config --libs check)

$(BUILD)/obj/regress/differential/%.o: LANGUAGE += -isystem $(LLHTTP_INCLUDE)
$(BUILD)/obj/regress/differential/test_%.o: WARNINGS += -Wno-conversion -Wno-format-extra-args

$(BUILD)/obj/llhttp/%.o: $(LLHTTP_SOURCES)/%.c
	@mkdir -p $(@D)
	$(CC) -O1 -fPIE -I$(LLHTTP_INCLUDE) -c -o $@ $<
