/*
 * The input is read as a bundle, as the tar inside one, and as the manifest of one whose hashes are
 * right. With no key to trust, none is ever taken; and a refusal is always fit for a log.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "conf/bundle/bundle.h"
#include "conf/bundle/layout.h"
#include "conf/bundle/tarball.h"
#include "privsep/base64.h"
#include "regress/fuzz/fuzz.h"

static void
check(struct buffer *archive)
{
	static const struct sign_keys none;
	const struct bundle_demand unsigned_too = { .node = "node-1" }, strict = { .keys = &none };
	struct bundle bundle;

	REQUIRE(bundle_read(buffer_slice(archive), &strict, &bundle) != BUNDLE_GOOD);
	const bool good = bundle_read(buffer_slice(archive), &unsigned_too, &bundle) == BUNDLE_GOOD;

	REQUIRE(good == (bundle.policy != NULL) && good == (bundle.why[0] == '\0'));
	for (const char *byte = bundle.why; *byte != '\0'; byte++)
		REQUIRE(*byte >= ' ' && *byte <= '~');
	policy_free(bundle.policy);
	buffer_free(archive);
}

static void
wrap_tar(struct slice tar, struct buffer *archive)
{
	z_stream stream = { .next_in = (const Bytef *)tar.data, .avail_in = (uInt)tar.length };

	REQUIRE(deflateInit2(&stream, 0, Z_DEFLATED, MAX_WBITS + 16, 1, 0) == Z_OK);
	stream.avail_out = (uInt)deflateBound(&stream, tar.length) + 64;
	stream.next_out = (Bytef *)buffer_reserve(archive, stream.avail_out);
	REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
	buffer_commit(archive, stream.total_out);
	deflateEnd(&stream);
}

static void
wrap_manifest(struct slice manifest, struct buffer *archive)
{
	struct tarball_file files[FILE_COUNT] = LAYOUT_FILES;
	struct buffer claims = { 0 }, signatures = { 0 };
	char digest[SIGN_DIGEST_SIZE];

	for (size_t i = 0; i < FILE_SIGNATURES; i++) {
		files[i].contents = i == FILE_MANIFEST ? manifest : SLICE("{}");
		sign_digest(files[i].contents, digest);
		buffer_printf(&claims, "%s{\"name\":\"%s\",\"hash\":\"%s\",\"algorithm\":\"%s\"}",
		    i == 0 ? "{\"files\":[" : ",", files[i].name, digest, LAYOUT_HASH);
	}
	buffer_printf(&claims, "]}");
	buffer_printf(&signatures, "{\"signatures\":[\".");
	base64_encode_url(&signatures, buffer_slice(&claims));
	buffer_printf(&signatures, ".\"]}");
	files[FILE_SIGNATURES].contents = buffer_slice(&signatures);
	REQUIRE(tarball_write(files, FILE_COUNT, archive) == 0);
	buffer_free(&claims);
	buffer_free(&signatures);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };
	struct buffer archive = { 0 };

	buffer_append_slice(&archive, input);
	check(&archive);
	wrap_tar(input, &archive);
	check(&archive);
	wrap_manifest(input, &archive);
	check(&archive);
	return 0;
}
