#include <errno.h>

#include "conf/config/vm_read.h"
#include "regress/unit/unit.h"

#define VAULT(value) "vault: { url: 'https://v.test', " value " }"
#define BUNDLE(value) "bundle: { keys: k.pub, " value " }"
#define DIRECTOR(value) "director: { url: 'https://d.test', ca: d.crt, " value " }"
#define VPC(value) DIRECTOR("") "\nvpc: { underlay: 10.62.0.1, " value " }"
#define OVS(value) "network: { subnet: 10.0.0.0/24, ovs: " value " }"

static const struct {
	const char *text, *error;
} faults[] = {
	{ "\nworker: 2", "c.yaml:2:1: unknown key \"worker\" (did you mean \"workers\"?)\n" },
	{ "vsock_dir: /", "needs a path beneath /" },
	{ "endpoint_stream: [a]", "needs a single value" },
	{ "workers: 65", "from 1 to 64" },
	{ "workers: 010", "from 1 to 64" },
	{ "sandbox: namespaces", "(did you mean \"namespace\"?)" },
	{ "vm: { vsock: tcp }", "choose from auto, vhost, hybrid" },
	{ "vm: { memory: 64m }", "memory needs a size from 128m" },
	{ "vm: { cpus: 0 }", "cpus needs a number from 1 to 64" },
	{ "vm: { accel: warp }", "choose from auto, kvm, tcg" },
	{ "trust_domain: Nova", "lower-case" },
	{ "metrics: 127.0.0.1", "and a port" },
	{ "metrics: '::1:9464'", "and a port" },
	{ "metrics: node.test:9464", "an IP address" },
	{ "dns: { servers: ['10.0.0.1:65536'] }", "an IP address" },
	{ "dns: { hosts: { a.test: 1.2.3 } }", "not an address" },
	{ "dns: { hosts: { a.test: 1.2.3.4, A.test.: 1.2.3.5 } }", "duplicate host" },
	{ "network: { subnet: 10.0.0.1/24 }", "(did you mean \"10.0.0.0/24\"?)" },
	{ "network: { subnet: 'fd00::/112' }", "IPv4" },
	{ OVS("{ uplnk: a }"), "(did you mean \"uplink\"?)" },
	{ OVS("{ uplink: --db=x }"), "uplink may hold only" },
	{ OVS("{ vpc_bridge: ../x }"), "vpc_bridge may hold only" },
	{ OVS("{ port: uplink }"), "uplink and port are both \"uplink\"" },
	{ OVS("{ gateway: '::1' }"), "unicast IPv4" },
	{ OVS("{ gateway_mac: '02:00:00:00:00' }"), "needs a unicast address" },
	{ OVS("{ gateway_mac: '01:00:00:00:00:01' }"), "needs a unicast address" },
	{ OVS("{ address: 10.0.0.1 }"), "not the gateway's" },
	{ OVS("{ address: 10.0.1.2 }"), "must be in the subnet" },
	{ OVS("[a]"), "mapping" },
	{ "runtime: { hook: lsm }", "(did you mean \"hooks\"?)" },
	{ "runtime: { hooks: kprobe }", "choose from auto, lsm, fmod_ret, none" },
	{ "runtime: { cgroup_root: pods }", "cgroup_root needs an absolute path" },
	{ "runtime: { cgroup_root: /a/.. }", "with no \"..\"" },
	{ "runtime: { fetch: ['https://a.test/'] }", "with no scheme" },
	{ "runtime: { fetch: ['*.a.test'] }", "no wildcard" },
	{ "runtime: { fetch: ['a.test:0'] }", "from 1 to 65535" },
	{ "runtime: { fetch: ['2001:db8::1'] }", "[2001:db8::1]" },
	{ "runtime: { push: {} }", "target" },
	{ "runtime: { push: { target: a.test } }", "HOST:PORT" },
	{ "runtime: { push: { target: 'http://a.test:1' } }", "with no scheme" },
	{ "runtime: { push: { target: 'a.test:1', insecure: true } }", "unknown key" },
	{ "runtime: { push: { target: 'a.test:1', key: ../t/key } }", "a file in push_auth" },
	{ "spire:", "spire needs a mapping" },
	{ "spire: /run/admin.sock", "spire needs a mapping" },
	{ "spire: {}", "\"socket\" is missing" },
	{ "spire: { socket: }", "socket" },
	{ "{ spire: { socket: a }, ca: operator }", "remove ca or spire" },
	{ "bundle:", "bundle needs a mapping" },
	{ "bundle: { file: b }", "bundle needs keys" },
	{ "bundle: { file: b, keys: [] }", "bundle needs keys" },
	{ "bundle: { file: b, keys: '-----BEGIN PUBLIC KEY-----' }", "name a file here" },
	{ "bundle: { keys: k.pub }", "either file or url" },
	{ "{ policy: p, bundle: { file: b, keys: k.pub } }", "remove one of them" },
	{ BUNDLE("file: b, url: 'https://b.test'"), "either file or url" },
	{ BUNDLE("file: b, interval: 1s"), "interval goes with url" },
	{ BUNDLE("url: [a]"), "needs a single value" },
	{ BUNDLE("url: 'https://u:p@b.test'"), "cannot hold a user or a password" },
	{ BUNDLE("url: 'https://b.test', token: x"), "put the token in bundle_auth/token" },
	{ BUNDLE("url: 'http://b.test', auth: bearer"), "with a token, url must" },
	{ BUNDLE("url: 'http://b.test', ca: c.crt"), "with a ca, url must" },
	{ BUNDLE("url: 'http://b.test', wait: 1500ms"), "whole seconds" },
	{ "director:", "director needs a mapping" },
	{ "director: { ca: d.crt }", "director needs url" },
	{ "director: { url: 'https://d.test' }", "director needs ca" },
	{ "director: { url: ['http://d.test'], ca: d.crt }", "url must start with https://" },
	{ "director: { url: 'https://d.test/v1', ca: d.crt }", "has no path" },
	{ DIRECTOR("token: x"), "put the join token in director/token" },
	{ DIRECTOR("memory: lots"), "memory needs a size" },
	{ DIRECTOR("labels: { a: 'b c' }"), "a label's key and value" },
	{ DIRECTOR("sandbox: none"), "choose from vm, namespace" },
	{ DIRECTOR("") "\npolicy: p", "remove policy or director" },
	{ DIRECTOR("") "\nca: operator", "remove ca or director" },
	{ DIRECTOR("") "\nprofiles: { keys: k.pub }", "the director gives the profiles" },
	{ "vpc:", "vpc needs a mapping" },
	{ "vpc: { underlay: 10.62.0.1 }", "vpc needs director" },
	{ DIRECTOR("") "\nvpc: {}", "vpc needs underlay" },
	{ DIRECTOR("") "\nvpc: { underlay: 127.0.0.1 }", "not loopback" },
	{ DIRECTOR("") "\nvpc: { underlay: 'fd00::1' }", "unicast IPv4" },
	{ VPC("metadata: 10.0.0.1"), "169.254.0.0/16" },
	{ VPC("vni_end: 9999"), "below vni_start" },
	{ VPC("vni_end: 42768"), "at most 32768" },
	{ VPC("tap_prefix: n"), "would cover novad's own devices" },
	{ VPC("uplink_bridge: --db=x"), "uplink_bridge may hold only" },
	{ VPC("uplink_bridge: br-vpc1"), "such names are the VPCs'" },
	{ VPC("datapath: dpdk"), "choose from system, netdev" },
	{ VPC("check: 1ms"), "at least 50ms" },
	{ "vault: https://v.test", "vault needs a mapping" },
	{ "vault: {}", "\"url\" is missing" },
	{ "vault: { url: 'http://v.test' }", "unless it is on loopback" },
	{ "vault: { url: 'https://v.test/v1' }", "url takes no path" },
	{ VAULT("token: hvs.x"), "the token is the file vault_auth/token" },
	{ VAULT("secret_id: x"), "vault_auth/secret_id" },
	{ VAULT("prefix: a/../b"), "prefix takes names joined" },
	{ VAULT("mount: /"), "mount takes names joined" },
	{ VAULT("namespace: \"a\\nb\""), "namespace takes names joined" },
	{ VAULT("role_id: 'a\"b'"), "role_id takes one word" },
	{ VAULT("approle_mount: a"), "needs role_id" },
	{ VAULT("refresh: 10ms"), "at least 100ms" },
	{ "ca: mine", "choose from builtin, operator" },
	{ "network: {}", "\"subnet\" is missing" },
	{ "uids: { first: 0 }", "from 1 to" },
	{ "uids: { count: 5 }", "at least 7" },
	{ "timeouts: { connect: 10 }", "a duration" },
	{ "timeouts: { idle: 999999999999999999h }", "a duration" },
	{ "timeouts: { conect: 1s }", "(did you mean \"connect\"?)" },
	{ "certificate_lifetime: 1s", "at least 2000ms" },
	{ "limits: { bandwidth: 1000000 }", "with its unit" },
	{ "limits: { bandwidth: 10Mb/s }", "with its unit" },
	{ "limits: { bandwidth: 1e6B/s }", "with its unit" },
	{ "limits: { bandwidth: 999B/s }", "from 1kB/s" },
	{ "limits: { http2_streams: 0 }", "from 1 to 4096" },
	{ "upstream_proxy: 'http://a.test'", "needs a mapping" },
	{ "upstream_proxy: { url: 'http://me:secret@a.test' }",
	    "cannot hold a user or a password" },
	{ "upstream_proxy: { url: 'http://a.test', password: a }", "cannot stand here" },
	{ "upstream_proxy: { url: 'socks5://a.test' }", "must start with http://" },
	{ "upstream_proxy: { url: 'http://a.test:0' }", "from 1 to 65535" },
	{ "upstream_proxy: { url: 'http://a.test/p.pac' }", "takes no path" },
	{ "upstream_proxy: { url: 'http://a.test', bypass: 'a,b' }", "write a list" },
	{ "upstream_proxy: { url: 'http://a.test', bypass: '*' }", "remove upstream_proxy" },
	{ "policy: [a]", "a single value" },
	{ "node: a\n---\nnode: b", "a second document" },
	{ "- a", "needs a mapping" },
};

/* The config as a child gets it: read, sent and received. */
static void
load(const char *text, struct config *config)
{
	struct report report = { 0 };
	struct message message;

	ck_assert_msg(config_read("c.yaml", "/etc/nova", slice_of(text), config, &report) == 0,
	    "%s", buffer_slice(&report.lines).data);
	message_start(&message, 1);
	config_put(&message, config);
	config_put_runtime(&message, &config->runtime);
	config_put_director(&message, &config->director);
	config_free(config);
	ck_assert_int_eq(message_finish(&message), 0);
	ck_assert_int_eq(message_open(&message), 0);
	ck_assert_int_eq(config_get(&message, config), 0);
	ck_assert_int_eq(config_get_runtime(&message, &config->runtime), 0);
	ck_assert_int_eq(config_get_director(&message, &config->director), 0);
	ck_assert_int_eq(message_end(&message), 0);
	message_free(&message);
}

static const char *
text_of(const struct config_socket *socket)
{
	static char text[ADDRESS_TEXT_SIZE];

	return address_format_port(&socket->address, socket->port, text);
}

START_TEST(a_fault_gets_one_clear_error)
{
	struct report report = { 0 };
	struct config config;

	ck_assert_int_eq(
	    config_read("c.yaml", "/", slice_of(faults[_i].text), &config, &report), -EINVAL);
	const char *lines = buffer_slice(&report.lines).data;

	ck_assert_msg(report.errors == 1 && strstr(lines, faults[_i].error) != NULL, "%s", lines);
	report_free(&report);
	config_free(&config);
}

START_TEST(an_empty_file_gives_the_defaults)
{
	char text[ADDRESS_TEXT_SIZE];
	struct config config;

	load("", &config);
	ck_assert_str_eq(config.trust_domain, "nova.internal");
	ck_assert_str_eq(config.policy, "/etc/nova/policy.yaml");
	ck_assert_str_eq(config.run_dir, "/run/nova");
	ck_assert_str_eq(prefix_format(&config.subnet, text), "127.77.0.0/16");
	ck_assert(!config.has_network && config.metrics.port == 0 && config.sandbox == SANDBOX_VM);
	ck_assert_uint_eq(config.workers, 2);
	ck_assert_uint_eq(config.timeouts.health_interval, 5000);
	config_free(&config);
}

START_TEST(a_director_is_read)
{
	char name[HOST_SIZE];
	struct config config;

	load("sandbox: namespace\ndirector:\n  url: ['HTTPS://D.Test/', "
	     "'https://[::1]:8443/graphql']\n"
	     "  ca: d.crt\n  memory: 2g\n  labels: { zone: a }",
	    &config);
	const struct config_director *director = &config.director;

	ck_assert(director->server_count == 2 && director->servers[0].port == 443);
	ck_assert_str_eq(director->servers[0].host, "d.test");
	ck_assert_str_eq(director->servers[1].host, "::1");
	ck_assert_str_eq(director->ca, "/etc/nova/d.crt");
	ck_assert_str_eq(director->images, "/etc/nova/images");
	ck_assert_str_eq(director->labels[0].value, "a");
	ck_assert(director->memory == 2048 && director->cpus == 0 && director->retry == 5000);
	/* Tenants get neither unless the operator says so, whatever "novactl run" gets. */
	ck_assert(director->sandbox == SANDBOX_VM && !director->host_image);
	ck_assert_str_eq(config_fleet_name(&config, "Host-1", name), "host-1");
	config_free(&config);
}

START_TEST(vault_and_spire_are_read)
{
	struct config config;

	load("vault: { url: 'HTTPS://V.test:8200/', ca: v.pem }\nspire: { socket: 'unix:///a' }",
	    &config);
	ck_assert_str_eq(config.vault.url, "https://v.test:8200");
	ck_assert_str_eq(config.vault.mount, "secret");
	ck_assert_str_eq(config.vault.prefix, "nova");
	ck_assert_str_eq(config.vault.ca, "/etc/nova/v.pem");
	ck_assert(config.vault.refresh == 30000 && config.vault.max_stale == 3600000);
	ck_assert_str_eq(config.spire_socket, "/a");
	config_free(&config);
	load("vault: { url: 'http://[::1]:8100', mount: /kv/eu/, prefix: '' }", &config);
	ck_assert_str_eq(config.vault.url, "http://[::1]:8100");
	ck_assert_str_eq(config.vault.mount, "kv/eu");
	ck_assert_str_eq(config.vault.prefix, "");
	config_free(&config);
}

START_TEST(values_are_read)
{
	struct config config;

	load("policy: ./rules//\nstate_dir: /\nmetrics: '[::1]:9464'\nsandbox: namespace\nnode:\n"
	     "network: { subnet: 10.64.3.0/26 }\ntimeouts: { idle: 1h30m, connect: 500ms, drain: 0 "
	     "}\n"
	     "dns:\n  servers: [10.0.0.2, '10.0.0.3:5353', '::1']\n"
	     "  hosts: { API.Example.com.: [192.0.2.1, '2001:db8::1'], b: 192.0.2.2 }\n",
	    &config);
	config_read_resolvers(&config, SLICE("nameserver 192.0.2.53\n"));
	ck_assert_str_eq(config.policy, "/etc/nova/rules");
	ck_assert_str_eq(config.state_dir, "/");
	ck_assert_str_eq(text_of(&config.metrics), "[::1]:9464");
	ck_assert(config.has_network && config.sandbox == SANDBOX_NAMESPACE);
	ck_assert(config.timeouts.idle == 5400000 && config.timeouts.connect == 500);
	ck_assert_uint_eq(config.timeouts.drain, 0);
	ck_assert_str_eq(text_of(&config.servers[0]), "10.0.0.2:53");
	ck_assert_str_eq(text_of(&config.servers[1]), "10.0.0.3:5353");
	ck_assert_str_eq(text_of(&config.servers[2]), "[::1]:53");
	ck_assert_uint_eq(config.host_count, 3);
	ck_assert_str_eq(config.hosts[1].name, "api.example.com");
	config_free(&config);
}

START_TEST(bandwidth_is_read_in_its_units)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} rates[] = { { "limits: { bandwidth: 1.5 MB/s }", 1500000 },
		{ "limits: { bandwidth: 2KiB }", 2048 },
		{ "limits: { bandwidth: 80Mbit/s }", 10000000 },
		{ "limits: { bandwidth: 1Gbps }", 125000000 },
		{ "limits: { bandwidth: unlimited }", CAPS_UNLIMITED } };
	struct config config;

	for (size_t i = 0; i < COUNT(rates); i++) {
		load(rates[i].text, &config);
		ck_assert_uint_eq(config.limits.pod.bandwidth, rates[i].bytes);
		config_free(&config);
	}
}

START_TEST(the_switch_has_defaults)
{
	char text[ADDRESS_TEXT_SIZE];
	struct config config;

	load(OVS("false"), &config);
	ck_assert_str_eq(config.ovs.run_dir, "");
	config_free(&config);
	load(OVS("true"), &config);
	ck_assert_str_eq(config.ovs.run_dir, "/run/openvswitch");
	ck_assert_str_eq(config.ovs.names[SWITCH_VPC_PATCH], "patch-wl");
	ck_assert_str_eq(address_format(&config.ovs.gateway, text), "10.0.0.1");
	config_free(&config);
	load(OVS("{ port: p, run_dir: ovs, gateway_mac: 0A-0b-00-00-00-FF }"), &config);
	ck_assert_str_eq(config.ovs.names[SWITCH_INTERFACE], "p");
	ck_assert_str_eq(config.ovs.run_dir, "/etc/nova/ovs");
	ck_assert_mem_eq(config.ovs.gateway_mac, "\x0a\x0b\0\0\0\xff", 6);
	config_free(&config);
}

START_TEST(servers_come_from_resolv_conf)
{
	struct config config = { 0 };

	config_read_resolvers(&config,
	    SLICE("# nameserver 192.0.2.1\nsearch a\nnameserver\t192.0.2.2 # b\r\n"
	          "nameserver fe80::1%eth0\nnameserver 2001:db8::1"));
	ck_assert_uint_eq(config.server_count, 2);
	ck_assert_str_eq(text_of(&config.servers[0]), "192.0.2.2:53");
	ck_assert_str_eq(text_of(&config.servers[1]), "[2001:db8::1]:53");
	config_read_resolvers(&config, SLICE(""));
	ck_assert_str_eq(text_of(&config.servers[0]), "127.0.0.1:53");
}

START_TEST(a_reload_keeps_what_only_a_restart_changes)
{
	struct report report = { 0 };
	struct config running, next;

	load("trust_domain: a", &running);
	load("trust_domain: a\nrun_dir: /x\nnetwork: { subnet: 10.0.0.0/8 }\nsandbox: namespace",
	    &next);
	ck_assert_int_eq(config_keep_fixed(&next, &running, &report), 0);
	ck_assert(report.errors == 0 && report.warnings == 2);
	ck_assert_ptr_nonnull(
	    strstr(buffer_slice(&report.lines).data, "run_dir changes only with"));
	ck_assert_str_eq(next.run_dir, "/run/nova");
	ck_assert(!next.has_network && next.sandbox == SANDBOX_NAMESPACE);
	report_free(&report);
	config_free(&running);
	config_free(&next);
}

START_TEST(of_vpc_only_the_check_follows_a_reload)
{
	struct report report = { 0 };
	struct config running, next;

	ck_assert_int_eq(
	    config_read("c", "/etc", SLICE(VPC("run_dir: ovs")), &running, &report), 0);
	ck_assert(overlay_settings_sound(&running.vpc) && running.vpc_check == 5000);
	ck_assert(running.vpc.underlay == 0x0a3e0001 && running.vpc.vni_end == 42767);
	ck_assert_str_eq(running.vpc.run_dir, "/etc/ovs");
	ck_assert_int_eq(
	    config_read("c", "/etc", SLICE(VPC("vni_start: 5, check: 1s")), &next, &report), 0);
	ck_assert_int_eq(next.vpc.vni_end, 32772);
	ck_assert_int_eq(config_keep_fixed(&next, &running, &report), 0);
	ck_assert(report.warnings == 1 && next.vpc.vni_start == 10000 && next.vpc_check == 1000);
	report_free(&report);
	config_free(&running);
	config_free(&next);
}

START_TEST(sizes_are_read_as_people_write_them)
{
	static const char *const gibibyte[] = { "1g", "1G", "1GB", "1Gi", "1 GiB", "1024", "1024m",
		"1048576k", "1073741824", "1073741824b", "1.0g" };
	static const char *const wrong[] = { "", "g", "-1g", "1e3", "0x400", "1gg", "1.2.3g",
		"127m", "2t", "nan" };
	uint32_t value;

	for (size_t i = 0; i < COUNT(gibibyte); i++)
		ck_assert_msg(config_parse_memory(gibibyte[i], &value) == 0 && value == 1024, "%s",
		    gibibyte[i]);
	for (size_t i = 0; i < COUNT(wrong); i++)
		ck_assert_msg(config_parse_memory(wrong[i], &value) != 0, "%s", wrong[i]);
	ck_assert(config_parse_cpus("0.5", &value) == 0 && value == 1);
	ck_assert(config_parse_cpus("64", &value) == 0 && value == 64);
	ck_assert(config_parse_cpus("65", &value) != 0 && config_parse_cpus("2x", &value) != 0);
}
END_TEST

START_TEST(vsock_dir_follows_run_dir_unless_it_is_given)
{
	char path[CONFIG_PATH_SIZE];
	struct config config;

	load("run_dir: /x\nendpoint_stream: unix:///run//agent.sock", &config);
	ck_assert_str_eq(config_vsock_dir(&config, path), "/x/vsock");
	ck_assert_str_eq(config.endpoint_stream, "/run/agent.sock");
	config_free(&config);
	load("vsock_dir: /srv/jailer/", &config);
	ck_assert_str_eq(config_vsock_dir(&config, path), "/srv/jailer");
	config_free(&config);
}

START_TEST(fetch_covers_only_the_servers_that_it_names)
{
	struct config config;

	load("runtime: { hooks: none, cgroup_root: /a//b/, fetch: [A.test., '[::1]:8080'] }",
	    &config);
	ck_assert_int_eq(config.runtime.hooks, CONFIG_HOOKS_NONE);
	ck_assert_str_eq(config.runtime.cgroup_root, "/a/b");
	ck_assert(config_may_fetch(&config, "a.test", 80));
	ck_assert(config_may_fetch(&config, "a.test", 443));
	ck_assert(config_may_fetch(&config, "::1", 8080));
	ck_assert(!config_may_fetch(&config, "a.test", 8080));
	ck_assert(!config_may_fetch(&config, "b.a.test", 443));
	ck_assert(!config_may_fetch(&config, "::1", 80));
	config_free(&config);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, fetch_covers_only_the_servers_that_it_names);
	tcase_add_test(tests, sizes_are_read_as_people_write_them);
	tcase_add_loop_test(tests, a_fault_gets_one_clear_error, 0, COUNT(faults));
	tcase_add_test(tests, an_empty_file_gives_the_defaults);
	tcase_add_test(tests, values_are_read);
	tcase_add_test(tests, vsock_dir_follows_run_dir_unless_it_is_given);
	tcase_add_test(tests, a_director_is_read);
	tcase_add_test(tests, of_vpc_only_the_check_follows_a_reload);
	tcase_add_test(tests, vault_and_spire_are_read);
	tcase_add_test(tests, bandwidth_is_read_in_its_units);
	tcase_add_test(tests, the_switch_has_defaults);
	tcase_add_test(tests, servers_come_from_resolv_conf);
	tcase_add_test(tests, a_reload_keeps_what_only_a_restart_changes);
}
