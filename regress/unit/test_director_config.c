#include "conf/director/child/config.h"
#include "regress/unit/unit.h"

static struct director_config config, other;

static void
read_valid(struct director_config *into, const char *text)
{
	struct report report = { 0 };

	ck_assert_msg(director_config_read(into, "/etc/nova/d.yaml", slice_of(text), &report) == 0,
	    "%.*s", (int)buffer_length(&report.lines), buffer_slice(&report.lines).data);
	report_free(&report);
}

START_TEST(every_key_is_optional)
{
	char text[ADDRESS_TEXT_SIZE];

	read_valid(&config, "# nothing\nlisten:\ntimeouts:\n");
	ck_assert_str_eq(address_format_port(&config.listen, config.port, text), "127.0.0.1:7443");
	ck_assert_str_eq(config.database, "/var/lib/nova-director/director.db");
	ck_assert_str_eq(config.trust_domain, "nova.internal");
	ck_assert(!config.postgres && config.seal[0] == '\0' && config.timeouts_database == 15000);
}
END_TEST

START_TEST(a_file_reads_as_people_save_it)
{
	read_valid(&config,
	    "\xef\xbb\xbflisten: \"[::]:443\" \r\nstate_dir: ./state/\r\nseal: seal.key\r\n"
	    "database: postgres://nova:p%40ss@db/nova?application_name=a@b\r\n"
	    "names: [Director.Example.COM., \"2001:DB8:0::1\"]\r\ntimeouts: { reconcile: 2s "
	    "}\r\n---\r\n");
	ck_assert(config.port == 443 && config.postgres && config.timeouts_reconcile == 2000);
	ck_assert_str_eq(config.state_dir, "/etc/nova/state");
	ck_assert_str_eq(config.seal, "/etc/nova/seal.key");
	ck_assert_str_eq(config.names[0], "director.example.com");
	ck_assert_str_eq(config.names[1], "2001:db8::1");
}
END_TEST

static const struct {
	const char *text, *fault;
} faults[] = {
	{ "lisen: 127.0.0.1:1", "d.yaml:1:1: unknown key \"lisen\" (did you mean \"listen\"?)" },
	{ "timeouts: { databse: 1s }", "1:13: unknown key \"databse\"" },
	{ "timeouts: { database: 2h }", "at most 1h" },
	{ "timeouts: 5", "1:11:" },
	{ "listen: 127.0.0.1:70000", "1:9: listen needs an IP address and a port" },
	{ "database: mysql://nova:hunter2@db/nova", "1:11: database needs a postgresql:// URL" },
	{ "database: postgresql://nova:x@hunter2@db/nova", "as %40" },
	{ "database: postgresql://nova:hunter2/x@db/nova", "as %2F" },
	{ "names: [a b]", "1:9: \"a b\" is not a host name" },
	{ "trust_domain: A", "lower-case" },
	{ "{}\n---\n{}", "3:1: the config is one document" },
	{ "- a", "1:1:" },
};

START_TEST(a_fault_has_its_place_and_no_password)
{
	struct report report = { 0 };

	ck_assert_int_eq(
	    director_config_read(&config, "/d.yaml", slice_of(faults[_i].text), &report), -EINVAL);
	buffer_append(&report.lines, "", 1);
	ck_assert_msg(
	    strstr(report.lines.storage, faults[_i].fault) != NULL, "%s", report.lines.storage);
	ck_assert_ptr_null(strstr(report.lines.storage, "hunter2"));
	report_free(&report);
}
END_TEST

START_TEST(a_reload_knows_what_needs_a_restart)
{
	read_valid(&config, "names: a");
	read_valid(&other, "names: [A]\ntimeouts: { reconcile: 5s }");
	ck_assert_ptr_null(director_config_fixed_change(&config, &other));
	read_valid(&other, "names: [a, b]");
	ck_assert_str_eq(director_config_fixed_change(&config, &other), "names");
	read_valid(&other, "names: a\ndatabase: postgresql:///nova");
	ck_assert_str_eq(director_config_fixed_change(&config, &other), "database");
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, every_key_is_optional);
	tcase_add_test(tests, a_file_reads_as_people_save_it);
	tcase_add_loop_test(tests, a_fault_has_its_place_and_no_password, 0, COUNT(faults));
	tcase_add_test(tests, a_reload_knows_what_needs_a_restart);
}
