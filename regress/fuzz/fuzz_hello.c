/* More bytes never change a verdict, and a name that is given out has a single spelling. */
#include "conf/http/http.h"
#include "proxy/protocol/hello.h"
#include "regress/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice input = { (const char *)data, size };
	char name[HOST_SIZE], earlier[HOST_SIZE];
	const enum hello_result result = hello_read(input, name);
	struct authority authority;

	REQUIRE(result != HELLO_MORE || size < HELLO_MAX);
	if (name[0] != '\0') {
		REQUIRE(result == HELLO_DONE);
		REQUIRE(authority_parse_host(slice_of(name), &authority) == 0);
		REQUIRE(strcmp(authority.host, name) == 0);
	}
	for (input.length = 0; input.length < size; input.length += 1 + input.length / 8) {
		const enum hello_result partial = hello_read(input, earlier);

		REQUIRE(partial == HELLO_MORE || (partial == result && strcmp(earlier, name) == 0));
	}
	return 0;
}
