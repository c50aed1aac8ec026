# The GraphQL engine on a sample schema: for its unit test, and for graphql-js to judge.

test-programs: $(BUILD)/graphql/drive

$(BUILD)/graphql/drive: $(call objects,regress/graphql) $(CONF) $(PRIVSEP)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -ljansson

$(BUILD)/obj/regress/graphql/sample.o: regress/graphql/sample.graphql regress/graphql/sample.json
$(BUILD)/unit/test_graphql: $(BUILD)/obj/regress/graphql/sample.o
