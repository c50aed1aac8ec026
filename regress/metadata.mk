# What the unit tests and the jail's probe link of nova-metadata.

IMDS_OBJECTS = $(addprefix proxy/metadata/,imds.o port.o roster.o token.o tree.o)

$(BUILD)/unit/test_dhcp: $(BUILD)/obj/proxy/metadata/dhcp.o
$(BUILD)/unit/test_imds: $(addprefix $(BUILD)/obj/,$(IMDS_OBJECTS))
$(BUILD)/jail/probe: $(BUILD)/obj/proxy/metadata/jail.o
