/* All that the director's server reads of a request, as a head and then a body. */
#include "conf/director/console/options.h"
#include "conf/director/server/request.h"
#include "conf/websocket/websocket.h"
#include "regress/fuzz/fuzz.h"

/* Takes the value. */
static void
check(json_t *value, char *fault)
{
	REQUIRE(value != NULL ? json_is_object(value) : fault[0] != '\0');
	json_decref(value);
	fault[0] = '\0';
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	const struct slice bytes = { (const char *)data, size };
	struct http_head head = { .fields = fields };
	char words[REQUEST_FAULT_SIZE] = "";
	struct console_options options;
	struct buffer answer = { 0 };
	struct http1_fault fault;
	uint32_t scanned = 0;
	const int32_t length = http1_head_length(bytes, &scanned, &fault);

	if (length <= 0 ||
	    http1_parse_request((struct slice){ bytes.data, (size_t)length }, &head, &fault) != 0)
		return 0;
	const struct slice body = slice_after(bytes, (size_t)length);

	REQUIRE(request_token(&head).length < size);
	check(request_from_query(head.query, words), words);
	check(request_has_type(&head, "application/graphql") ? request_from_document(body, words)
	                                                     : request_json(body, words),
	    words);
	if (console_options_read(head.query, true, &options) == NULL)
		REQUIRE(console_term_is_valid(slice_of(options.term)));
	if (websocket_check(&head, &fault) == 0)
		websocket_agree(&head, "p", &answer);
	buffer_free(&answer);
	return 0;
}
