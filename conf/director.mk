# nova-director and its three children. Each is a folder's main.c, and what that takes from one
# archive of everything else beneath conf/director.

DIRECTOR = $(BUILD)/obj/director.a
DIRECTOR_FOLDERS = $(patsubst %/,%,$(wildcard conf/director/*/ conf/director/*/*/))
DIRECTOR_CHILDREN = $(addprefix $(LIBEXEC)/nova-director-,server controller signer)
DIRECTOR_PARENT = $(SBIN)/nova-director
# Each program keeps only those that it calls.
DIRECTOR_LIBRARIES = -lsqlite3 -lpq -lwslay -lssl -lcrypto -lyaml -lz $(JAILED) $(CEL) -lmsgpackc
MIGRATIONS = $(sort $(wildcard conf/director/store/schema/*.sql))

COMMANDS += $(DIRECTOR_PARENT)
HELPERS += $(DIRECTOR_CHILDREN)
.PHONY: director
all director: $(DIRECTOR_PARENT) $(DIRECTOR_CHILDREN)

$(DIRECTOR): $(filter-out %/main.o,$(call objects,$(DIRECTOR_FOLDERS)))
	@rm -f $@
	$(AR) rcs $@ $^

define link_director
@mkdir -p $(@D)
$(LINK) -Wl,-Map=$(BUILD)/obj/$(@F).map -o $@ $(filter %.o,$^) $(filter %.a,$^) \
    $(DIRECTOR_LIBRARIES) $(1)
endef

$(SBIN)/nova-director: $(BUILD)/obj/conf/director/parent/main.o $(DIRECTOR) $(CONF) $(PRIVSEP)
	$(link_director)

$(LIBEXEC)/nova-director-%: $(BUILD)/obj/conf/director/%/main.o $(DIRECTOR) $(CONF) $(PRIVSEP)
	$(link_director)

# A unit test named test_director_*.c may call all of it.
$(BUILD)/unit/test_director_%: $(BUILD)/obj/regress/unit/test_director_%.o \
    $(BUILD)/obj/regress/unit/main.o $(DIRECTOR) $(CONF) $(PRIVSEP)
	$(call link_director,$(shell pkg-config --libs check))

$(BUILD)/obj/conf/director/api/schema.o: $(wildcard conf/director/api/schema/*.graphql)

# Each migration becomes MIGRATION(number, "text"). The folder's time tells of one that has gone.
GENERATED += $(BUILD)/generated/migrations.h
$(BUILD)/obj/conf/director/store/migrate.o: $(BUILD)/generated/migrations.h
$(BUILD)/generated/migrations.h: $(MIGRATIONS) conf/director/store/schema
	@mkdir -p $(@D)
	awk 'FNR == 1 { n = split(FILENAME, part, "/"); \
	        printf "%sMIGRATION(%d, \"\"\n", NR == 1 ? "" : ")\n", part[n] + 0 } \
	    { sub(/--.*/, ""); gsub(/["\\]/, "\\\\&"); print "\"" $$0 "\\n\"" } \
	    END { print ")" }' $(MIGRATIONS) >$@.new
	mv $@.new $@
