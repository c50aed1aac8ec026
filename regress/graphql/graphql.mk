# The GraphQL engine on a sample schema: for its unit test, its fuzzers, and graphql-js to judge.

test-programs: $(BUILD)/graphql/drive

$(BUILD)/graphql/drive: $(call objects,regress/graphql) $(CONF) $(PRIVSEP)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -ljansson

$(BUILD)/obj/regress/graphql/sample.o $(BUILD)/obj/fuzz/regress/graphql/sample.o: \
    regress/graphql/sample.graphql regress/graphql/sample.json
$(BUILD)/unit/test_graphql: $(BUILD)/obj/regress/graphql/sample.o
$(FUZZ_BUILD)/fuzz_graphql $(FUZZ_BUILD)/fuzz_graphql_schema: \
    $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(wildcard conf/graphql/*.c) conf/yaml/arena.c \
    conf/yaml/word.c regress/graphql/sample.c)
