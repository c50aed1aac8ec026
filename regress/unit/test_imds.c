#include <stdio.h>

#include "proxy/metadata/imds.h"
#include "proxy/metadata/port.h"
#include "proxy/metadata/token.h"
#include "regress/unit/instances.h"
#include "regress/unit/unit.h"

#define SECONDS "X-aws-ec2-metadata-token-ttl-seconds: "
#define TOKEN "x-aws-ec2-metadata-token: "
#define INTERFACE "/latest/meta-data/network/interfaces/macs/52:54:00:ab:cd:ef"

static struct roster_instance instance;
static struct imds_call call;
static char response[4096], token[256];

static uint16_t
answer(struct slice input)
{
	struct buffer output = { 0 };
	const uint16_t status = imds_answer(&call, input, &output);

	snprintf(response, sizeof(response), "%.*s", (int)buffer_length(&output),
	    buffer_slice(&output).data);
	buffer_free(&output);
	return status;
}

static uint16_t
ask(const char *method, const char *path, const char *fields)
{
	char text[1024];

	snprintf(
	    text, sizeof(text), "%s %s HTTP/1.1\r\nHost: m\r\n%s\r\n\r\n", method, path, fields);
	return answer(slice_of(text));
}

static const char *
body(void)
{
	const char *end = strstr(response, "\r\n\r\n");

	return end != NULL ? end + 4 : "no response";
}

static const char *
get(const char *path)
{
	const uint16_t status = ask("GET", path, token);

	ck_assert_msg(status == 200 || status == 404, "%s: %s", path, response);
	return status == 200 ? body() : "missing";
}

static void
set_up(void)
{
	instance = sample_instance();
	call = (struct imds_call){ .network = &sample_network, .instance = &instance };
	ck_assert_int_eq(token_init(), 0);
	ck_assert_int_eq(ask("PUT", "/latest/api/token", SECONDS "60"), 200);
	snprintf(token, sizeof(token), TOKEN "%.200s", body());
}

START_TEST(test_the_tree)
{
	static const char *const cases[][2] = {
		{ "/latest", "user-data\ndynamic/\nmeta-data/" },
		{ "/latest/meta-data/",
		    "hostname\ninstance-id\nlocal-hostname\nlocal-ipv4\nmac\nnetwork/\nplacement/\n"
		    "public-keys/" },
		{ "/2009-04-04/meta-data/instance-id", "i-web" },
		{ "//1.0//meta-data/local-ipv4/?query", "10.42.1.10" },
		{ "/latest/meta-data/placement/availability-zone/", "zone-1a" },
		{ "/latest/meta-data/public-keys", "0=key-0\n1=key-1" },
		{ "/latest/meta-data/public-keys/1/", "openssh-key" },
		{ "/latest/meta-data/public-keys/0/openssh-key", "ssh-ed25519 ONE ann" },
		{ "/latest/meta-data/public-keys/1/openssh-key", "ssh-ed25519 TWO bob" },
		{ "/latest/meta-data/network/interfaces/macs", "52:54:00:ab:cd:ef/" },
		{ INTERFACE "/subnet-ipv4-cidr-block", "10.42.1.0/24" },
		{ INTERFACE "/vpc-ipv4-cidr-block", "10.42.0.0/16" },
		{ INTERFACE "/vpc-id", "vpc-10042" },
		{ "/latest/user-data", "#!/bin/sh\n" },
		{ "/latest/dynamic/instance-identity/document",
		    "{\"version\": \"2017-09-30\", \"instanceId\": \"i-web\", "
		    "\"availabilityZone\": \"zone-1a\", \"privateIp\": \"10.42.1.10\"}" },
		{ "/latest/meta-data/public-keys/2/openssh-key", "missing" },
		{ "/latest/meta-data/host", "missing" },
		{ "/latest/meta-data/hostname/more", "missing" },
		{ "/latest/meta-data/../user-data", "missing" },
		{ "/openstack/meta-data", "missing" },
		{ INTERFACE INTERFACE INTERFACE, "missing" },
	};

	for (size_t i = 0; i < COUNT(cases); i++)
		ck_assert_str_eq(get(cases[i][0]), cases[i][1]);
	ck_assert_ptr_nonnull(strstr(get("/"), "2021-03-23\nlatest"));
}
END_TEST

START_TEST(test_what_an_instance_lacks_is_not_listed)
{
	instance.keys = instance.zone = instance.user_data = SLICE("");
	ck_assert_str_eq(get("/latest/user-data"), "missing");
	ck_assert_str_eq(get("/latest/meta-data"),
	    "hostname\ninstance-id\nlocal-hostname\nlocal-ipv4\nmac\nnetwork/");
}
END_TEST

START_TEST(test_a_token_needs_a_put_with_a_lifetime_and_no_proxy)
{
	static const char *const bad[] = { "Other: 1", SECONDS, SECONDS "0", SECONDS "21601",
		SECONDS "-1", SECONDS "1e3", SECONDS "18446744073709551617" };

	for (size_t i = 0; i < COUNT(bad); i++)
		ck_assert_int_eq(ask("PUT", "/latest/api/token", bad[i]), 400);
	ck_assert_int_eq(ask("GET", "/latest/api/token", SECONDS "1"), 405);
	ck_assert_int_eq(ask("PUT", "/latest/api/token", SECONDS "1\r\nx-forwarded-for: a"), 403);
	ck_assert_int_eq(ask("PUT", "/latest/api/token", SECONDS "1\r\nForwarded: for=a"), 403);
	ck_assert_int_eq(ask("PUT", "/latest/api/token", SECONDS "21600"), 200);
	ck_assert_ptr_nonnull(strstr(response, SECONDS "21600\r\n"));
}
END_TEST

START_TEST(test_a_token_expires)
{
	call.now = 59999;
	ck_assert_int_eq(ask("GET", "/latest", token), 200);
	call.now = 60000;
	ck_assert_int_eq(ask("GET", "/latest", token), 401);
}
END_TEST

START_TEST(test_a_token_is_for_one_instance_on_one_port_of_one_process)
{
	instance.address++;
	ck_assert_int_eq(ask("GET", "/latest", token), 401);
	instance = sample_instance();
	instance.mac[5]++;
	ck_assert_int_eq(ask("GET", "/latest", token), 401);
	instance = sample_instance();
	instance.id = SLICE("i-web2");
	ck_assert_int_eq(ask("GET", "/latest", token), 401);
	instance = sample_instance();
	ck_assert_int_eq(ask("GET", "/latest", token), 200);
	ck_assert_int_eq(token_init(), 0);
	ck_assert_int_eq(ask("GET", "/latest", token), 401);
}
END_TEST

START_TEST(test_an_altered_token_is_refused)
{
	for (char *each = token + strlen(TOKEN); *each != '\0'; each++) {
		const char was = *each;

		*each = was == 'A' ? 'w' : 'A';
		ck_assert_int_eq(ask("GET", "/latest", token), 401);
		*each = was;
	}
	ck_assert_int_eq(ask("GET", "/latest", TOKEN), 401);
	ck_assert_int_eq(ask("GET", "/nothing", "Other: 1"), 401);
}
END_TEST

START_TEST(test_methods_and_framing)
{
	char large[IMDS_HEAD_MAX + 64];

	ck_assert_int_eq(ask("POST", "/latest/user-data", token), 405);
	ck_assert_int_eq(ask("HEAD", "/latest/user-data", token), 200);
	ck_assert_ptr_nonnull(strstr(response, "octet-stream\r\nContent-Length: 10\r\n"));
	ck_assert_str_eq(body(), "");
	ck_assert_int_eq(ask("GET", "/ two words", token), 400);
	snprintf(large, sizeof(large), "GET / HTTP/1.0\r\nA: %0*d\r\n\r\n", IMDS_HEAD_MAX, 0);
	ck_assert_int_eq(answer((struct slice){ large, IMDS_HEAD_MAX - 1 }), 0);
	ck_assert_int_eq(answer(slice_of(large)), 431);
}
END_TEST

START_TEST(test_a_port_has_a_burst_and_then_a_rate)
{
	uint64_t spent = 0;

	for (int i = 0; i < PORT_HTTP_RATE * PORT_BURST_SECONDS; i++)
		ck_assert(port_spend(&spent, PORT_HTTP_RATE, 50000));
	ck_assert(!port_spend(&spent, PORT_HTTP_RATE, 50009));
	ck_assert(port_spend(&spent, PORT_HTTP_RATE, 50010));
	ck_assert(!port_spend(&spent, PORT_HTTP_RATE, 50010));
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_test(tests, test_the_tree);
	tcase_add_test(tests, test_what_an_instance_lacks_is_not_listed);
	tcase_add_test(tests, test_a_token_needs_a_put_with_a_lifetime_and_no_proxy);
	tcase_add_test(tests, test_a_token_expires);
	tcase_add_test(tests, test_a_token_is_for_one_instance_on_one_port_of_one_process);
	tcase_add_test(tests, test_an_altered_token_is_refused);
	tcase_add_test(tests, test_methods_and_framing);
	tcase_add_test(tests, test_a_port_has_a_burst_and_then_a_rate);
}
