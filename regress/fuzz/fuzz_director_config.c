/* nova-director.yaml. */
#include "conf/director/child/config.h"
#include "conf/director/store/process.h"
#include "regress/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct director_config config, again;
	const struct slice text = { (const char *)data, size };
	struct report report = { 0 };

	if (director_config_read(&config, "/etc/d.yaml", text, &report) == 0) {
		REQUIRE(config.port != 0 && config.state_dir[0] == '/');
		REQUIRE(config.postgres == store_is_postgres(config.database));
		/* The children must read it as the parent did. */
		REQUIRE(director_config_read(&again, "/etc/d.yaml", text, &report) == 0);
		REQUIRE(director_config_fixed_change(&config, &again) == NULL);
	} else {
		REQUIRE(buffer_length(&report.lines) > 0);
	}
	report_free(&report);
	return 0;
}
