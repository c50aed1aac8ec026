# What the unit tests and fuzz targets of the director's server and consoles link.

SERVER_READERS = conf/director/server/request.o conf/director/console/options.o

$(BUILD)/unit/test_console $(BUILD)/unit/test_request: $(addprefix $(BUILD)/obj/,$(SERVER_READERS))
$(BUILD)/unit/test_websocket: private JAILED += -lwslay

$(BUILD)/fuzz/fuzz_console: $(addprefix $(BUILD)/obj/fuzz/conf/console/,frame.o grant.o)
$(BUILD)/fuzz/fuzz_request: \
    $(addprefix $(BUILD)/obj/fuzz/,$(SERVER_READERS) conf/console/grant.o conf/websocket/handshake.o)
$(BUILD)/fuzz/fuzz_websocket: $(BUILD)/obj/fuzz/conf/websocket/socket.o
$(BUILD)/fuzz/fuzz_websocket: private FUZZ_FLAGS += -lwslay
