#include <ctype.h>

#include "conf/director/network/claim.h"
#include "conf/director/network/values.h"
#include "conf/session/session.h"
#include "conf/yaml/word.h"
#include "privsep/overlay.h"

#define SEGMENT_LENGTH_MAX 30
#define HOST_MAC_PREFIX "02:6e:" /* routers' and the namespaces' */

const struct node *
values_find_text(const struct node *map, const char *key)
{
	const struct node *node = field_given(map, key);

	return node != NULL && node->kind == NODE_SCALAR && node->text[0] == '\0' ? NULL : node;
}

size_t
values_count(const struct scope *scope, const struct node *list, size_t most)
{
	if (field_count(list) <= most)
		return field_count(list);
	field_error(scope, list, "\"%s\" may have at most %zu entries", list->key, most);
	return 0;
}

void
values_set(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) != 0)
		document_built(NULL);
}

bool
values_is(const json_t *object, const char *key, const char *text)
{
	return strcmp(document_text(object, key), text) == 0;
}

bool
values_list_has(const json_t *list, const char *text)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *each = json_string_value(json_array_get(list, i));

		if (each != NULL && strcmp(each, text) == 0)
			return true;
	}
	return false;
}

const char *
values_name(const struct scope *scope, const struct node *node)
{
	const char *text = field_text(scope, node, NAME_SIZE);

	if (text == NULL || word_is_label(slice_of(text)))
		return text;
	field_error(scope, node,
	    "\"%s\" needs a name of lower-case letters, digits and \"-\", not \"%s\"", node->key,
	    text);
	return NULL;
}

void
values_read_name(const struct scope *scope, const struct node *node, json_t *object)
{
	const char *text = values_name(scope, node);

	if (text != NULL)
		values_set(object, node->key, json_string(text));
}

void
values_read_number(const struct scope *scope, const struct node *node, uint32_t least,
    uint32_t most, json_t *object)
{
	uint32_t number;

	if (field_number(scope, node, least, most, &number))
		values_set(object, node->key, json_integer(number));
}

static bool
spell_mac(const char *text, char mac[NETWORK_MAC_SIZE])
{
	if (strlen(text) != NETWORK_MAC_SIZE - 1)
		return false;
	for (size_t i = 0; i < NETWORK_MAC_SIZE - 1; i++) {
		if (i % 3 == 2 ? strchr(":-", text[i]) == NULL : !isxdigit((uint8_t)text[i]))
			return false;
		mac[i] = (char)(i % 3 == 2 ? ':' : tolower((uint8_t)text[i]));
	}
	return true;
}

void
values_read_mac(const struct scope *scope, const struct node *node, json_t *object)
{
	const char *text = field_text(scope, node, NAME_SIZE);
	char mac[NETWORK_MAC_SIZE] = "";

	if (text == NULL)
		return;
	if (!spell_mac(text, mac))
		field_error(scope, node, "\"%s\" is not a MAC, such as 52:54:00:ab:cd:ef", text);
	else if (strchr("13579bdf", mac[1]) != NULL || strcmp(mac, "00:00:00:00:00:00") == 0)
		field_error(scope, node, "the MAC %s is multicast or zero, so no port's", mac);
	else if (strncmp(mac, HOST_MAC_PREFIX, strlen(HOST_MAC_PREFIX)) == 0 ||
	    strncmp(mac, POD_MAC_PREFIX, strlen(POD_MAC_PREFIX)) == 0)
		field_error(scope, node, "MACs that start %.5s are kept for routers and pods", mac);
	else
		values_set(object, node->key, json_string(mac));
}

void
values_read_tap(const struct scope *scope, const struct node *node, json_t *object)
{
	const char *text = field_text(scope, node, OVERLAY_NAME_SIZE);

	if (text == NULL)
		return;
	if (word_made_of(text, WORD_ALPHANUMERIC "-_") && isalpha((uint8_t)text[0]))
		values_set(object, node->key, json_string(text));
	else
		field_error(
		    scope, node, "a TAP's name is a letter, then letters, digits, \"-\" and \"_\"");
}

void
values_read_node(const struct scope *scope, const struct node *node, json_t *object)
{
	const char *text = field_text(scope, node, NAME_SIZE);

	if (text != NULL && session_is_node_name(text))
		values_set(object, node->key, json_string(text));
	else if (text != NULL)
		field_error(scope, node, "a node's name is a DNS name in lower case");
}

void
values_read_ranges(const struct scope *scope, const struct node *node, size_t most, json_t *object)
{
	const size_t count = values_count(scope, node, most);
	struct range range;

	if (node == NULL)
		return;
	json_t *list = document_built(json_array());

	for (size_t i = 0; i < count; i++) {
		if (range_read(scope, field_item(node, i), &range))
			json_array_append_new(list, range_json(range));
	}
	values_set(object, node->key, list);
}

void
values_read_segment(const struct scope *scope, const struct node *map, json_t *spec)
{
	const struct node *cidr = field_require(scope, map, "cidr");
	const struct node *written = field_given(map, "gateway");
	struct range range;

	if (!range_read(scope, cidr, &range))
		return;
	uint32_t gateway = range.first + 1;

	if (range.length < POOL_LENGTH_MIN || range.length > SEGMENT_LENGTH_MAX)
		field_error(scope, cidr, "its cidr must be from /%d to /%d, not /%u",
		    POOL_LENGTH_MIN, SEGMENT_LENGTH_MAX, range.length);
	else if (range_is_special(range))
		field_error(scope, cidr, "%s " RANGE_SPECIAL, cidr->text);
	else if (range_read_address(scope, written, &gateway) && !range_has_host(range, gateway))
		field_error(scope, written, "the gateway %s is not a host's address in %s",
		    written->text, cidr->text);
	values_set(spec, "cidr", range_json(range));
	values_set(spec, "gateway", range_address_json(gateway));
}

void
values_reserve(struct batch *batch, const struct edit *edit, const char *key, json_t *object,
    const json_t *old)
{
	json_t *before = json_object_get(old, key);
	const json_t *given = json_object_get(object, key);

	if (caller_is_operator(batch->call->caller))
		return;
	if (given != NULL && !json_equal(given, before))
		batch_refuse(batch, edit, REFUSAL_FORBIDDEN,
		    "only an operator may set \"%s\"; leave it out", key);
	else if (before != NULL)
		values_set(object, key, json_incref(before));
}

void
values_start_status(struct edit *edit)
{
	edit->status =
	    document_built(edit->old_status != NULL ? json_deep_copy(edit->old_status)
	                                            : json_pack("{ss}", "phase", "Pending"));
}
