# What the unit test of vsock links.

VSOCK_RINGS = $(addprefix relay/vsock/,device.o memory.o ring.o)
VSOCK_LINES = relay/greeting.o relay/listening.o

$(BUILD)/unit/test_vsock: $(addprefix $(BUILD)/obj/,$(VSOCK_RINGS) $(VSOCK_LINES))
$(BUILD)/jail/probe: $(BUILD)/obj/relay/vsock/jail.o
