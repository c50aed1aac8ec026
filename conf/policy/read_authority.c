/* Reads a policy's authorities. */
#include <errno.h>
#include <sys/param.h>

#include "conf/policy/reader.h"
#include "privsep/base64.h"

#define PEM_LINE_BYTES 48

struct pem_kind {
	const char *begin, *end;
	const char *name, *suffixes;
	bool may_be_der;
};

static const struct pem_kind certificate_kind = { "-----BEGIN CERTIFICATE-----",
	"-----END CERTIFICATE-----", "certificate", ".crt, .pem or .cer", false };
static const struct pem_kind crl_kind = { "-----BEGIN X509 CRL-----", "-----END X509 CRL-----",
	"CRL", ".crl or .pem", true };

/* Is this one whole DER sequence, of the long form? Whoever verifies callers reads the inside. */
static bool
is_der_sequence(struct slice der)
{
	const uint8_t *bytes = (const uint8_t *)der.data;
	size_t length = 0;

	if (der.length < 6 || bytes[0] != 0x30 || bytes[1] < 0x81 || bytes[1] > 0x84)
		return false;
	const size_t head = 2 + (bytes[1] & 0x7fU);

	for (size_t i = 2; i < head; i++)
		length = length << 8 | bytes[i];
	return length == der.length - head;
}

static int
append_pem(const struct pem_kind *kind, struct slice der, struct buffer *pem)
{
	if (!is_der_sequence(der))
		return -EINVAL;
	buffer_printf(pem, "%s\n", kind->begin);
	for (size_t i = 0; i < der.length; i += PEM_LINE_BYTES) {
		base64_encode(
		    pem, (struct slice){ der.data + i, MIN(der.length - i, PEM_LINE_BYTES) });
		buffer_append(pem, "\n", 1);
	}
	return buffer_printf(pem, "%s\n", kind->end);
}

static int
copy_block(const struct pem_kind *kind, struct slice body, struct buffer *pem)
{
	struct buffer digits = { 0 }, der = { 0 };

	for (size_t i = 0; i < body.length; i++) {
		if (body.data[i] == '\0' || strchr(" \t\r\n", body.data[i]) == NULL)
			buffer_append(&digits, &body.data[i], 1);
	}
	int error = base64_decode(&der, buffer_slice(&digits));

	if (error == 0)
		error = append_pem(kind, buffer_slice(&der), pem);
	buffer_free(&digits);
	buffer_free(&der);
	return error;
}

/* Copies the blocks of one kind alone, so that a key in the same file never reaches a worker. */
static int
copy_blocks(const struct pem_kind *kind, struct slice text, struct buffer *pem)
{
	const char *begin;

	if (kind->may_be_der && is_der_sequence(text))
		return append_pem(kind, text, pem);
	while ((begin = memmem(text.data, text.length, kind->begin, strlen(kind->begin))) != NULL) {
		text = slice_after(text, (size_t)(begin - text.data) + strlen(kind->begin));
		const char *end = memmem(text.data, text.length, kind->end, strlen(kind->end));

		if (end == NULL ||
		    copy_block(kind, (struct slice){ text.data, (size_t)(end - text.data) }, pem))
			return -EINVAL;
	}
	return 0;
}

static void
read_pem(
    struct reader *reader, const struct node *node, const struct pem_kind *kind, struct buffer *pem)
{
	struct buffer contents = { 0 };
	const char *path = reader_load(reader, node, kind->suffixes, &contents);
	const size_t before = buffer_length(pem);

	if (path != NULL && copy_blocks(kind, buffer_slice(&contents), pem) != 0)
		field_error(
		    &reader->scope, node, "%s holds a damaged %s; copy it again", path, kind->name);
	else if (path != NULL && buffer_length(pem) == before)
		field_error(&reader->scope, node, "%s holds no %s", path,
		    kind->may_be_der
		        ? "whole CRL, as PEM or DER"
		        : "PEM certificate; \"openssl x509 -inform DER\" converts one");
	buffer_free(&contents);
}

static struct slice
read_pem_files(struct reader *reader, const struct node *list, const struct pem_kind *kind)
{
	struct buffer pem = { 0 };

	for (size_t i = 0; i < field_count(list); i++)
		read_pem(reader, field_item(list, i), kind, &pem);
	if (list != NULL && field_count(list) == 0)
		field_error(&reader->scope, list, "%s needs the name of a file", list->key);
	const struct slice kept = reader_keep_bytes(reader, buffer_slice(&pem));

	buffer_free(&pem);
	return kept;
}

static void
read_authority(struct reader *reader, const struct node *node)
{
	struct policy *policy = reader->policy;
	const char *key = reader->source->read_file != NULL ? "file" : "pem";
	const char *name =
	    reader_enter(reader, node, "authority", WORDS("name", key, "crl"), NAME_SIZE);
	const struct node *named = field_find(node, "name");

	if (name == NULL || !reader_claim(reader, WORDS("authority", name), named))
		return;
	if (policy->authority_count == POLICY_AUTHORITIES_MAX) {
		field_error(
		    &reader->scope, node, "more than %d authorities", POLICY_AUTHORITIES_MAX);
		return;
	}
	if (strcmp(name, AUTHORITY_NODE_NAME) == 0)
		field_error(&reader->scope, named,
		    "this name stands for the node's own CA; choose another");
	else if (!word_made_of(name, WORD_ALPHANUMERIC "-_."))
		field_error(&reader->scope, named,
		    "the name takes letters, digits, \".\", \"-\" and \"_\"");
	policy->authorities[policy->authority_count++] = (struct policy_authority){
		.name = reader_keep(reader, name),
		.certificates = read_pem_files(
		    reader, field_require(&reader->scope, node, key), &certificate_kind),
		.crls = read_pem_files(reader, field_find(node, "crl"), &crl_kind),
	};
}

void
read_authorities(struct reader *reader, const struct nodes *nodes)
{
	struct policy *policy = reader->policy;

	policy->authorities =
	    arena_array(&policy->arena, POLICY_AUTHORITIES_MAX, sizeof(*policy->authorities));
	for (size_t i = 0; i < nodes->count; i++)
		read_authority(reader, nodes->items[i]);
}

bool
reader_use_authority(struct reader *reader, const struct node *node, uint32_t *number)
{
	const struct policy *policy = reader->policy;
	struct nearest nearest = { .wanted = field_text(&reader->scope, node, NAME_SIZE) };

	if (nearest.wanted == NULL)
		return false;
	for (*number = 0; *number < policy->authority_count; (*number)++) {
		if (strcmp(policy->authorities[*number].name, nearest.wanted) == 0)
			return true;
	}
	*number = AUTHORITY_NODE;
	if (strcmp(nearest.wanted, AUTHORITY_NODE_NAME) == 0)
		return true;
	for (size_t i = 0; i < policy->authority_count; i++)
		nearest_offer(&nearest, policy->authorities[i].name);
	nearest_offer(&nearest, AUTHORITY_NODE_NAME);
	if (!reader->incomplete)
		field_error(&reader->scope, node, "unknown authority \"%s\"%s", nearest.wanted,
		    nearest.best != NULL ? nearest_advice(&nearest)
		                         : "; declare it under authorities");
	return false;
}
