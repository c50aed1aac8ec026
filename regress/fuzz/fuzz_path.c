/*
 * The input is a pattern, a newline and a path. No reading of the path is longer than it, each is
 * still a path, and one that resolves dot segments leaves none.
 */
#include "conf/policy/path.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

#define LENGTH_MAX 512

static void
check_reading(struct slice pattern, struct slice path, uint32_t reading)
{
	char *room = malloc(path.length);
	const struct slice read = path_read(path, reading, room);

	REQUIRE(read.length > 0 && read.length <= path.length && read.data[0] == '/');
	REQUIRE(reading != 0 || slice_equal(read, path));
	REQUIRE(path_match(SLICE("/**"), read) && path_match(read, read));
	for (struct slice rest = read; (reading & READ_DOTS) != 0 && rest.length > 0;)
		REQUIRE(!slice_equal(fields_cut(&rest, '/'), SLICE("..")));
	path_match(pattern, read);
	memmove(room, read.data, read.length);
	size_t length = path_decode_and_fold(room, read.length);

	length = path_drop_final_slash(room, path_merge_slashes(room, length));
	REQUIRE(length <= read.length && memmem(room, length, "//", 2) == NULL);
	free(room);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice path = { (const char *)data, size };
	const struct slice pattern = fields_cut(&path, '\n');
	uint32_t reading = 0;

	if (size > LENGTH_MAX || path.length == 0 || path.data[0] != '/')
		return 0;
	const uint32_t steps = path_steps(path);

	do
		check_reading(pattern, path, reading);
	while ((reading = path_next_reading(reading, steps)) != 0);
	return 0;
}
