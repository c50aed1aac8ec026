/* Whatever an agent sends, only a 200 allows, and a connection that has ended needs no more. */
#include "proxy/protocol/opa.h"
#include "regress/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (int ended = 0; ended < 2; ended++) {
		struct opa_reply reply;
		const enum opa_outcome outcome =
		    opa_read_reply((struct slice){ (const char *)data, size }, ended, &reply);

		REQUIRE(outcome != OPA_ALLOWED || memmem(data, size, " 200", 4) != NULL);
		REQUIRE((outcome == OPA_FAILED) == (reply.fault[0] != '\0'));
		REQUIRE(!ended || (outcome != OPA_MORE && !reply.reusable));
	}
	return 0;
}
