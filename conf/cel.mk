# The time zones that CEL knows are those of the machine that builds it. See conf/cel/zone.c.

ZONEINFO ?= /usr/share/zoneinfo

$(BUILD)/generated/zones.h: $(ZONEINFO)/tzdata.zi
	@mkdir -p $(@D)
	awk 'BEGIN { print "#define ZONE_FOLDER \"$(ZONEINFO)\"" } \
	    $$1 == "Z" { print "ZONE(\"" $$2 "\")" } \
	    $$1 == "L" { print "LINK(\"" $$2 "\", \"" $$3 "\")" }' $< >$@.new
	mv $@.new $@
