# The probe of the jail of the director's children.

test-programs: $(BUILD)/jail/director
$(BUILD)/jail/director: $(BUILD)/obj/regress/jail/director.o $(DIRECTOR) $(CONF) $(PRIVSEP)
	$(link_director)
