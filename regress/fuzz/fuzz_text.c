/* The readers of single values. What each takes has one spelling, which it reads back the same. */
#include <jansson.h>

#include "conf/config/config.h"
#include "conf/novactl/pod/port.h"
#include "conf/yaml/url.h"
#include "conf/yaml/word.h"
#include "privsep/base64.h"
#include "privsep/pod.h"
#include "privsep/text.h"
#include "proxy/protocol/aws_key.h"
#include "proxy/protocol/grpc.h"
#include "proxy/protocol/spiffe.h"
#include "regress/fuzz/fuzz.h"

static void
check_addresses(struct slice input)
{
	char text[ADDRESS_TEXT_SIZE];
	struct config_socket socket, same;
	struct prefix prefix, again;

	if (prefix_parse(input, &prefix) == 0) {
		REQUIRE(prefix_parse(slice_of(prefix_format(&prefix, text)), &again) == 0);
		REQUIRE(
		    again.bits == prefix.bits && address_equal(&again.address, &prefix.address));
		REQUIRE(prefix_contains(&prefix, &prefix.address));
	}
	if (config_parse_socket(input, 53, &socket) == 0) {
		address_format_port(&socket.address, socket.port, text);
		REQUIRE(config_parse_socket(slice_of(text), 0, &same) == 0);
		REQUIRE(same.port == socket.port && address_equal(&same.address, &socket.address));
	}
}

static void
check_names(struct slice input)
{
	char host[HOST_SIZE], again[HOST_SIZE], tenant[TENANT_SIZE], name[NAME_SIZE];
	char id[SPIFFE_OWN_SIZE];
	struct address address;
	struct spiffe_id parts;

	if (word_host(input, host) == 0) {
		REQUIRE(word_host(slice_of(host), again) == 0 && strcmp(host, again) == 0);
		REQUIRE(address_parse(slice_of(host), &address) != 0);
	}
	if (spiffe_parse(input, &parts) == 0)
		REQUIRE(
		    strlen("spiffe://") + parts.domain.length + parts.path.length == input.length);
	if (spiffe_parse_workload(input, "d", tenant, name) == 0)
		REQUIRE(
		    slice_equal(input, slice_of(spiffe_format_workload("d", tenant, name, id))));
}

static void
check_base64(struct slice input, int (*decode)(struct buffer *bytes, struct slice text),
    void (*encode)(struct buffer *text, struct slice bytes))
{
	struct buffer text = { 0 }, bytes = { 0 };

	encode(&text, input);
	REQUIRE(
	    decode(&bytes, buffer_slice(&text)) == 0 && slice_equal(buffer_slice(&bytes), input));
	buffer_free(&bytes);
	if (decode(&bytes, input) == 0)
		REQUIRE(buffer_length(&bytes) <= input.length * 3 / 4);
	buffer_free(&bytes);
	buffer_free(&text);
}

/* jansson is the judge of what is UTF-8, and of what the JSON says. */
static void
check_json(struct slice input)
{
	json_t *direct = json_stringn(input.data, input.length);
	struct buffer text = { 0 };

	text_append_json(&text, input);
	json_t *read = json_loadb(
	    buffer_slice(&text).data, buffer_length(&text), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

	REQUIRE(read != NULL && (direct == NULL || json_equal(direct, read)));
	json_decref(direct);
	json_decref(read);
	buffer_free(&text);
}

static void
check_strings(const char *text)
{
	struct http_field fields[GRPC_STATUS_FIELDS];
	struct buffer storage = { 0 };
	struct forward forward;
	struct url url;

	if (url_parse(text, &url) == NULL)
		REQUIRE(url.port != 0 && url.host[0] != '\0' &&
		    strpbrk(url.host, "@/ \r\n") == NULL && strpbrk(url.rest, " \r\n") == NULL);
	if (port_parse(text, "127.0.0.1", &forward) == NULL)
		REQUIRE(forward.port != 0 && forward.port != POD_PROXY_PORT);
	grpc_status_fields(403, text, fields, &storage);
	for (size_t i = 0; i < fields[1].value.length; i++)
		REQUIRE(fields[1].value.data[i] >= ' ' && fields[1].value.data[i] <= '~');
	buffer_free(&storage);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };
	char *text = strndup(input.data, size);
	struct aws_key key;

	check_addresses(input);
	check_names(input);
	check_base64(input, base64_decode, base64_encode);
	check_base64(input, base64_decode_url, base64_encode_url);
	check_json(input);
	check_strings(text);
	grpc_is_content_type(input);
	REQUIRE((aws_key_parse(input, &key) == NULL) == (key.parts[AWS_SECRET] != NULL));
	aws_key_free(&key);
	free(text);
	return 0;
}
