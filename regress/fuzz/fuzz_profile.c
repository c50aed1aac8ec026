/* Syscall profiles: the same bytes as one of ours, and as a container runtime's. */
#include "conf/profile/oci.h"
#include "conf/profile/review.h"
#include "regress/fuzz/fuzz.h"

/* What either reader accepts must be written, and read back, with the same meaning. */
static void
check_profile(struct profile *profile)
{
	static const struct sign_keys nobody;
	char digests[2][SIGN_DIGEST_SIZE], why[PROFILE_WHY_SIZE];
	struct profile again = { 0 };
	struct report report = { 0 };
	struct review review = { 0 };
	struct buffer text = { 0 };

	profile_write(profile, &text);
	REQUIRE(profile_read(&again, "f", buffer_slice(&text), &report) == 0);
	profile_digest(profile, digests[0]);
	profile_digest(&again, digests[1]);
	REQUIRE(strcmp(digests[0], digests[1]) == 0);
	REQUIRE(!profile_verify(profile, &nobody, &nobody, why));
	review_profiles(&review, profile, &again);
	REQUIRE(review.count == 0 && !review.restart);
	oci_export(profile, "f", NULL, &text, &report);
	buffer_free(&text);
	review_free(&review);
	report_free(&report);
	profile_free(&again);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice text = { (const char *)data, size };

	for (int foreign = 0; foreign <= 1; foreign++) {
		struct profile profile = { .workload = "x", .tenant = "t", .image = PROFILE_HOST };
		struct report report = { 0 };
		const int error = foreign ? oci_import(&profile, "f", text, size % 2, &report)
		                          : profile_read(&profile, "f", text, &report);

		REQUIRE((error != 0) == (report.errors > 0));
		if (error == 0)
			check_profile(&profile);
		report_free(&report);
		profile_free(&profile);
	}
	return 0;
}
