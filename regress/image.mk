# What the tests of conf/image link.

IMAGE_MODULES = $(addprefix conf/image/,digest.o fault.o index.o layer.o rootfs.o stream.o)

$(BUILD)/unit/test_image: $(addprefix $(BUILD)/obj/,$(IMAGE_MODULES))
$(BUILD)/unit/test_image: private JAILED += -larchive

test-programs: $(BUILD)/jail/unpack
$(BUILD)/jail/unpack: $(BUILD)/obj/regress/jail/unpack.o $(BUILD)/obj/conf/image/jail.o $(PRIVSEP)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lseccomp -lcap
