# What the unit tests of the director's server and consoles link.

SERVER_READERS = conf/director/server/request.o conf/director/console/options.o

$(BUILD)/unit/test_console $(BUILD)/unit/test_request: $(addprefix $(BUILD)/obj/,$(SERVER_READERS))
$(BUILD)/unit/test_websocket: private JAILED += -lwslay
