#define ZLIB_CONST
#include <openssl/ec.h>
#include <zlib.h>

#include "conf/bundle/bundle.h"
#include "conf/bundle/layout.h"
#include "conf/bundle/tarball.h"
#include "regress/unit/policies.h"

#define BLOCK 512
#define TYPE_AT 156
#define SUM_AT 148

#define POLICY \
	"workloads: [{ name: x, tenant: t }]\n" \
	"rules: [{ id: out, from: { workload: x }, to: { external: a.test, port: 443 } }]\n"

static struct sign_keys keys;
static struct buffer archive, unpacked;
static struct tarball_file files[FILE_COUNT] = LAYOUT_FILES;

static void
compile(const char *text, const char *node)
{
	struct policy *policy = load_policy(text);
	struct report report = { 0 };
	struct buffer why = { 0 };

	keys = (struct sign_keys){ { { EVP_EC_gen("P-256"), "0123456789abcdef", NULL } }, 1 };
	const struct bundle_order order = { { "nova.internal", node, NULL, 0 }, 7, &keys.items[0],
		NULL };
	ck_assert_int_eq(bundle_write(policy, &order, &archive, &report), 0);
	ck_assert_int_eq(
	    tarball_read(buffer_slice(&archive), files, FILE_COUNT, &unpacked, &why), 0);
	report_free(&report);
	policy_free(policy);
}

/* Makes the archive from this text, repeated. */
static void
gzip(struct slice text, size_t times)
{
	z_stream stream = { 0 };

	buffer_free(&archive);
	ck_assert_int_eq(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_RLE), Z_OK);
	while (times-- > 0) {
		stream.next_in = (const Bytef *)text.data;
		stream.avail_in = text.length;
		stream.avail_out = 2 * text.length + BLOCK;
		stream.next_out = (Bytef *)buffer_reserve(&archive, stream.avail_out);
		deflate(&stream, times > 0 ? Z_NO_FLUSH : Z_FINISH);
		buffer_commit(&archive, 2 * text.length + BLOCK - stream.avail_out);
	}
	deflateEnd(&stream);
}

static void
repack(const struct tarball_file *list, size_t count)
{
	buffer_free(&archive);
	ck_assert_int_eq(tarball_write(list, count, &archive), 0);
}

static void
expect(const struct bundle_demand *demand, enum bundle_result result, const char *why)
{
	struct bundle bundle;

	ck_assert_int_eq(bundle_read(buffer_slice(&archive), demand, &bundle), result);
	ck_assert_msg(strstr(bundle.why, why) != NULL, "%s", bundle.why);
	ck_assert_int_eq(bundle.policy != NULL, result == BUNDLE_GOOD);
	policy_free(bundle.policy);
}

static const struct bundle_demand signed_only = { .keys = &keys };

START_TEST(only_its_own_node_takes_it_and_never_backwards)
{
	struct bundle bundle;

	compile(POLICY, "Node-1");
	ck_assert_int_eq(bundle_read(buffer_slice(&archive), &signed_only, &bundle), BUNDLE_GOOD);
	ck_assert_str_eq(bundle.stamp.signer, "0123456789abcdef");
	ck_assert_int_eq(policy_rule_count(bundle.policy), 1);
	policy_free(bundle.policy);
	struct bundle_demand demand = { &keys, "node-1", "nova.internal", &bundle.stamp };

	expect(&demand, BUNDLE_GOOD, "");
	bundle.stamp.digest[0] ^= 1;
	expect(&demand, BUNDLE_CONFLICTING, "revision 7");
	bundle.stamp.revision = 6;
	expect(&demand, BUNDLE_GOOD, "");
	bundle.stamp.revision = 10;
	expect(&demand, BUNDLE_OLDER, "7, is older than 10");
	demand.node = "node-10";
	expect(&demand, BUNDLE_MISPLACED, "node-10");
	expect(&(struct bundle_demand){ .keys = &(struct sign_keys){ .count = 0 } }, BUNDLE_FORGED,
	    "trusted");
}
END_TEST

START_TEST(each_file_is_needed_once_and_as_it_was_signed)
{
	struct tarball_file list[FILE_COUNT + 1];

	compile(POLICY, NULL);
	memcpy(list, files, sizeof(files));
	list[FILE_COUNT] = files[_i];
	repack(list, FILE_COUNT + 1);
	expect(&signed_only, BUNDLE_MALFORMED, "is in it twice");
	list[_i] = files[FILE_COUNT - 1];
	repack(list, FILE_COUNT - 1);
	expect(&signed_only, _i == FILE_SIGNATURES ? BUNDLE_FORGED : BUNDLE_MALFORMED,
	    _i == FILE_SIGNATURES ? "no signature" : files[_i].name);
	((char *)files[_i].contents.data)[files[_i].contents.length / 2] ^= 1;
	repack(files, FILE_COUNT);
	expect(&signed_only, BUNDLE_FORGED, "signature");
}
END_TEST

/* Changes to the first header, after which its checksum is put right. */
static const struct {
	size_t at;
	const char *text, *why;
} headers[] = {
	{ 0, "/.manifest", "" },
	{ 0, "../.manifest", "\"../.manifest\" does not belong" },
	{ 0, "\n\033[2J\xff", "\\u001b[2J" },
	{ 345, "folder", "does not belong" },
	{ TYPE_AT, "2", "is not a plain file" },
	{ TYPE_AT, "L", "is not a plain file" },
	{ TYPE_AT, "x", "pax headers" },
	{ 124, "77777777777", "cut short" },
	{ 124, "\x80", "damaged" },
};

START_TEST(only_plain_tar_is_read)
{
	uint32_t sum = 0;

	compile(POLICY, NULL);
	char *tar = (char *)buffer_slice(&unpacked).data;

	memcpy(tar + headers[_i].at, headers[_i].text, strlen(headers[_i].text));
	memset(tar + SUM_AT, ' ', 8);
	for (size_t i = 0; i < BLOCK; i++)
		sum += (uint8_t)tar[i];
	snprintf(tar + SUM_AT, 8, "%06o", sum & 0777777);
	gzip(buffer_slice(&unpacked), 1);
	expect(&signed_only, _i == 0 ? BUNDLE_GOOD : BUNDLE_MALFORMED, headers[_i].why);
}
END_TEST

START_TEST(nothing_may_follow_the_end)
{
	compile(POLICY, NULL);
	buffer_append(&archive, "\x1f\x8b", 2);
	expect(&signed_only, BUNDLE_MALFORMED, "more follows");
	gzip(buffer_slice(&unpacked), 2);
	expect(&signed_only, BUNDLE_MALFORMED, "damaged");
}
END_TEST

START_TEST(unpacking_is_bounded)
{
	static const char zeros[1 << 20];

	gzip((struct slice){ zeros, sizeof(zeros) }, (TARBALL_UNPACKED_MAX >> 20) + 1);
	expect(&signed_only, BUNDLE_MALFORMED, "more than 128 MiB");
}
END_TEST

START_TEST(json_is_written_as_opa_hashes_it)
{
	const char *wanted = "\"<\\\\u00AB\\\"/\xe2\x80\xa7\\u2028\\u2029\\u001f\"";

	compile(POLICY, "<\\u00AB\"/\xe2\x80\xa7\xe2\x80\xa8\xe2\x80\xa9\x1f");
	ck_assert_ptr_nonnull(strstr(files[FILE_MANIFEST].contents.data, wanted));
	expect(&signed_only, BUNDLE_GOOD, "");
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, only_its_own_node_takes_it_and_never_backwards);
	tcase_add_loop_test(tests, each_file_is_needed_once_and_as_it_was_signed, 0, FILE_COUNT);
	tcase_add_loop_test(tests, only_plain_tar_is_read, 0, COUNT(headers));
	tcase_add_test(tests, nothing_may_follow_the_end);
	tcase_add_test(tests, unpacking_is_bounded);
	tcase_add_test(tests, json_is_written_as_opa_hashes_it);
}
