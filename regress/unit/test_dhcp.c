#include "proxy/metadata/dhcp.h"
#include "regress/unit/instances.h"
#include "regress/unit/unit.h"

#define CLIENT_AT 12
#define YOURS_AT 16
#define RELAY_AT 24
#define MAC_AT 28
#define OPTIONS_AT 240

#define DISCOVER "\x35\1\1"
#define REQUEST "\x35\1\3"
#define OURS "\xa9\xfe\x4d\x07"
#define OWN "\x0a\x2a\x01\x0a"
#define OTHER "\x0a\x2a\x01\x0b"
#define GATEWAY "\x0a\x2a\x01\x01"
#define NONE "\0\0\0\0"

enum {
	SILENCE = 0,
	OFFER = 2,
	ACK = 5,
	NAK = 6
};

static struct roster_instance instance;
static char request[DHCP_REQUEST_MAX + 1];
static struct dhcp_reply reply;

static void
set_up(void)
{
	instance = sample_instance();
	memset(request, 0, sizeof(request));
	memcpy(request, "\1\1\6\0txid\0\0\x80\0", 12);
	memcpy(request + MAC_AT, instance.mac, sizeof(instance.mac));
	memcpy(request + OPTIONS_AT - 4, "\x63\x82\x53\x63", 4);
}

static struct slice
option(uint8_t code)
{
	for (size_t at = OPTIONS_AT; reply.bytes[at] != 255; at += 2 + reply.bytes[at + 1]) {
		if (reply.bytes[at] == code)
			return (struct slice){ (char *)reply.bytes + at + 2, reply.bytes[at + 1] };
	}
	return SLICE("");
}

/* Returns the type of the reply. */
static int
ask(struct slice options)
{
	memcpy(request + OPTIONS_AT, options.data, options.length);
	if (!dhcp_answer(&sample_network, &instance,
	        (struct slice){ request, OPTIONS_AT + options.length }, &reply))
		return SILENCE;
	return option(53).data[0];
}

#define assert_option(code, bytes) ck_assert(slice_equal(option(code), SLICE(bytes)))

START_TEST(test_an_offer_has_all_that_a_guest_needs)
{
	ck_assert_int_eq(ask(SLICE("\0" DISCOVER "\x32\4" OTHER "\x3d\2id\xff junk")), OFFER);
	ck_assert_uint_ge(reply.length, 300);
	ck_assert_mem_eq(reply.bytes, "\2\1\6\0txid\0\0\x80\0" NONE OWN NONE NONE, MAC_AT);
	ck_assert_mem_eq(reply.bytes + MAC_AT, request + MAC_AT, OPTIONS_AT - MAC_AT);
	assert_option(54, OURS);
	assert_option(1, "\xff\xff\xff\0");
	assert_option(3, GATEWAY);
	assert_option(6, "\xc0\0\2\x35\xc0\0\2\x36");
	assert_option(26, "\x05\xaa");
	assert_option(12, "web");
	assert_option(15, "example");
	assert_option(51, "\0\x27\x8d\0");
	assert_option(58, "\0\0\x0e\x10");
	assert_option(61, "id");
	assert_option(121, "");
}
END_TEST

START_TEST(test_routes_are_given_to_a_client_that_asks)
{
	ck_assert_int_eq(ask(SLICE(DISCOVER "\x37\2\1\x79")), OFFER);
	assert_option(121, "\x20" OURS GATEWAY "\x10\x0a\x2a" GATEWAY "\0" GATEWAY);
}
END_TEST

START_TEST(test_only_the_ports_own_address_is_acknowledged)
{
	ck_assert_int_eq(ask(SLICE(REQUEST "\x32\4" OWN "\x36\4" OURS)), ACK);
	ck_assert_int_eq(ask(SLICE(REQUEST "\x32\4" OWN)), ACK);
	ck_assert_int_eq(ask(SLICE(REQUEST "\x32\4" OWN "\x36\4" GATEWAY)), SILENCE);
	ck_assert_int_eq(ask(SLICE(REQUEST "\x32\4" OTHER)), NAK);
	ck_assert_mem_eq(reply.bytes + YOURS_AT, NONE, 4);
	assert_option(51, "");
	assert_option(3, "");
}
END_TEST

START_TEST(test_renewing_and_informing)
{
	memcpy(request + CLIENT_AT, OWN, 4);
	ck_assert_int_eq(ask(SLICE(REQUEST)), ACK);
	ck_assert_mem_eq(reply.bytes + CLIENT_AT, OWN OWN, 8);
	ck_assert_int_eq(ask(SLICE("\x35\1\x08")), ACK);
	ck_assert_mem_eq(reply.bytes + CLIENT_AT, OWN NONE, 8);
	assert_option(51, "");
	assert_option(3, GATEWAY);
	memcpy(request + CLIENT_AT, OTHER, 4);
	ck_assert_int_eq(ask(SLICE(REQUEST)), NAK);
	ck_assert_int_eq(ask(SLICE("\x35\1\x08")), SILENCE);
}
END_TEST

START_TEST(test_declining_or_releasing_loses_nothing)
{
	ck_assert_int_eq(ask(SLICE("\x35\1\4\x32\4" OWN)), SILENCE);
	ck_assert_int_eq(ask(SLICE("\x35\1\7")), SILENCE);
	ck_assert_int_eq(ask(SLICE(REQUEST "\x32\4" OWN)), ACK);
}
END_TEST

START_TEST(test_what_is_malformed_or_for_another_gets_no_reply)
{
	static const size_t fields[] = { 0, 1, 2, RELAY_AT, MAC_AT + 5, OPTIONS_AT - 1 };

	for (size_t i = 0; i < COUNT(fields); i++) {
		request[fields[i]] ^= 3;
		ck_assert_int_eq(ask(SLICE(DISCOVER)), SILENCE);
		request[fields[i]] ^= 3;
	}
	ck_assert_int_eq(ask(SLICE("")), SILENCE);
	ck_assert_int_eq(ask(SLICE("\x35\0")), SILENCE);
	ck_assert_int_eq(ask(SLICE(DISCOVER "\x0c")), SILENCE);
	ck_assert_int_eq(ask(SLICE(DISCOVER "\x0c\4web")), SILENCE);
	ck_assert_int_eq(ask(SLICE(DISCOVER "\x32\3web")), SILENCE);
	ck_assert_int_eq(ask(SLICE(DISCOVER)), OFFER);
	instance.dhcp = false;
	ck_assert_int_eq(ask(SLICE(DISCOVER)), SILENCE);
}
END_TEST

START_TEST(test_long_names_never_crowd_out_the_settings)
{
	char options[5 + 200] = DISCOVER "\x3d\xc8", name[253];

	memset(name, 'n', sizeof(name));
	name[3] = '.';
	instance.hostname = (struct slice){ name, sizeof(name) };
	ck_assert_int_eq(ask((struct slice){ options, sizeof(options) }), OFFER);
	ck_assert_uint_le(reply.length, DHCP_REPLY_MAX);
	ck_assert_uint_eq(option(61).length, 200);
	assert_option(3, GATEWAY);
	assert_option(12, "nnn");
	assert_option(15, "");
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_test(tests, test_an_offer_has_all_that_a_guest_needs);
	tcase_add_test(tests, test_routes_are_given_to_a_client_that_asks);
	tcase_add_test(tests, test_only_the_ports_own_address_is_acknowledged);
	tcase_add_test(tests, test_renewing_and_informing);
	tcase_add_test(tests, test_declining_or_releasing_loses_nothing);
	tcase_add_test(tests, test_what_is_malformed_or_for_another_gets_no_reply);
	tcase_add_test(tests, test_long_names_never_crowd_out_the_settings);
}
