#include <string.h>

#include "conf/http/http.h"
#include "privsep/slice.h"
#include "proxy/protocol/hello.h"

#define RECORD_HEADER 5 /* type, version, length */
#define RECORD_MAX 16384
#define RECORD_MAJOR 3
#define HANDSHAKE_HEADER 4 /* type, length */
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM 34
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0

enum record_type {
	RECORD_CHANGE_CIPHER = 20,
	RECORD_HANDSHAKE = 22,
	RECORD_HEARTBEAT = 24,
};

/* The first byte of an SSLv2 header, up to the longest record that a TLS server would buffer. */
#define SSL2_FIRST 0x80
#define SSL2_LAST 0xc1

/* The first read past the end sticks, and empties every later result. */
struct reader {
	struct slice rest;
	bool failed;
};

static size_t
number_at(struct slice bytes, size_t offset, size_t width)
{
	size_t number = 0;

	for (size_t i = offset; i < offset + width; i++)
		number = number << 8 | (uint8_t)bytes.data[i];
	return number;
}

static struct slice
take(struct reader *reader, size_t length)
{
	const struct slice taken = { reader->rest.data, length };

	if (reader->failed || length > reader->rest.length) {
		*reader = (struct reader){ SLICE(""), true };
		return reader->rest;
	}
	reader->rest = slice_after(reader->rest, length);
	return taken;
}

static size_t
take_number(struct reader *reader, size_t width)
{
	const struct slice bytes = take(reader, width);

	return number_at(bytes, 0, bytes.length);
}

static struct slice
take_vector(struct reader *reader, size_t width)
{
	return take(reader, take_number(reader, width));
}

/* Narrows the reader to a vector, which must be all that is left. */
static void
enter_last_vector(struct reader *reader, size_t width)
{
	const struct slice vector = take_vector(reader, width);

	reader->failed |= reader->rest.length > 0;
	reader->rest = vector;
}

/* Exactly one name: with two, a server might choose the one that we did not judge. */
static bool
read_server_name(struct slice extension, char name[HOST_SIZE])
{
	struct reader reader = { extension, false };
	struct authority authority;

	enter_last_vector(&reader, 2);
	if (take_number(&reader, 1) != NAME_TYPE_HOST)
		return false;
	enter_last_vector(&reader, 2);
	if (reader.failed || authority_parse_host(reader.rest, &authority) != 0)
		return false;
	memcpy(name, authority.host, HOST_SIZE);
	return true;
}

static bool
read_hello(struct slice body, char name[HOST_SIZE])
{
	struct reader reader = { body, false };

	take(&reader, VERSION_AND_RANDOM);
	take_vector(&reader, 1); /* the session */
	take_vector(&reader, 2); /* cipher suites */
	take_vector(&reader, 1); /* compression methods */
	if (reader.rest.length > 0)
		enter_last_vector(&reader, 2);
	while (reader.rest.length > 0) {
		const size_t type = take_number(&reader, 2);
		const struct slice extension = take_vector(&reader, 2);

		if (type == EXTENSION_SERVER_NAME &&
		    (name[0] != '\0' || !read_server_name(extension, name)))
			return false;
	}
	return !reader.failed;
}

/* Joins the records' payloads until they hold the hello, which must end with its last record. */
static enum hello_result
read_records(struct slice input, char name[HOST_SIZE])
{
	char storage[HELLO_MAX];
	struct slice message = { storage, 0 };
	size_t promised = 0; /* by the records' headers so far */

	while (input.length >= RECORD_HEADER) {
		const size_t length = number_at(input, 3, 2);

		if (input.data[0] != RECORD_HANDSHAKE || input.data[1] != RECORD_MAJOR ||
		    length == 0 || length > RECORD_MAX)
			return HELLO_MALFORMED;
		input = slice_after(input, RECORD_HEADER);

		const size_t present = length < input.length ? length : input.length;
		memcpy(storage + message.length, input.data, present);
		input = slice_after(input, present);
		message.length += present;
		promised += length;
		if (message.length > 0 && storage[0] != CLIENT_HELLO)
			return HELLO_MALFORMED;
		if (message.length < HANDSHAKE_HEADER)
			continue;

		const size_t total = HANDSHAKE_HEADER + number_at(message, 1, 3);
		if (promised > total || total > HELLO_MAX - RECORD_HEADER)
			return HELLO_MALFORMED;
		if (message.length == total)
			return read_hello(slice_after(message, HANDSHAKE_HEADER), name)
			    ? HELLO_DONE
			    : HELLO_MALFORMED;
	}
	return HELLO_MORE;
}

static bool
is_record_type(size_t byte)
{
	return byte >= RECORD_CHANGE_CIPHER && byte <= RECORD_HEARTBEAT;
}

/*
 * Some servers ignore a record's version, yet any binary protocol can start with a record's type.
 * It is TLS only if such a server would read on: into a hello, or past a record that it skips.
 */
static enum hello_result
judge_odd_version(struct slice input)
{
	if (input.length <= RECORD_HEADER)
		return HELLO_MORE;

	const size_t length = number_at(input, 3, 2), next = number_at(input, RECORD_HEADER, 1);
	bool plausible = length <= 2; /* an alert, or a change of cipher */

	if (length == 0)
		plausible = is_record_type(next);
	else if (input.data[0] == RECORD_HANDSHAKE)
		plausible = next == CLIENT_HELLO;
	return plausible ? HELLO_MALFORMED : HELLO_NOT_TLS;
}

/* An SSLv2 hello has a length, the type, and a version whose major number is 0 or 3. */
static enum hello_result
judge_ssl2(struct slice input)
{
	if (input.length > 2 && input.data[2] != CLIENT_HELLO)
		return HELLO_NOT_TLS;
	if (input.length < 4)
		return HELLO_MORE;
	return input.data[3] == 0 || input.data[3] == RECORD_MAJOR ? HELLO_MALFORMED
	                                                           : HELLO_NOT_TLS;
}

static enum hello_result
judge(struct slice input, char name[HOST_SIZE])
{
	const size_t first = number_at(input, 0, 1);

	if (first >= SSL2_FIRST && first <= SSL2_LAST)
		return judge_ssl2(input);
	if (!is_record_type(first))
		return HELLO_NOT_TLS;
	if (input.length < 2)
		return HELLO_MORE;
	if (input.data[1] != RECORD_MAJOR)
		return judge_odd_version(input);
	return first == RECORD_HANDSHAKE ? read_records(input, name) : HELLO_MALFORMED;
}

enum hello_result
hello_read(struct slice input, char name[HOST_SIZE])
{
	name[0] = '\0';
	if (input.length == 0)
		return HELLO_MORE;
	if (input.length > HELLO_MAX)
		input.length = HELLO_MAX;

	const enum hello_result result = judge(input, name);
	if (result != HELLO_DONE)
		name[0] = '\0';
	return result == HELLO_MORE && input.length == HELLO_MAX ? HELLO_MALFORMED : result;
}
