/*
 * Authorities and key sets, by the roots and keys in them and not by their names. So renaming,
 * splitting or merging them changes nothing, and one more root is a caller that was not known.
 */
#include <stdlib.h>

#include <jansson.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "conf/gate/compare.h"

#define ANCHORS_MAX (POLICY_AUTHORITIES_MAX + POLICY_KEY_SETS_MAX)

struct set {
	struct hash index;
	uint64_t *values, sum;
	size_t count;
};

/* An authority, or a key set. */
struct anchor {
	struct set keys;
	struct set refusals; /* the issuers that it has a CRL of, and what those revoke */
	struct signers *signers;
	const char *name;
	size_t number;
};

struct anchors {
	struct anchor items[ANCHORS_MAX];
	size_t count;
};

static bool
set_has(const struct set *set, uint64_t value)
{
	return hash_get(&set->index, &value, sizeof(value)) != NULL;
}

/* An item is known by its scope, such as an issuer, and its own bytes. */
static void
set_add(struct gate *gate, struct set *set, struct slice scope, struct slice item)
{
	const uint64_t parts[] = { meaning_value(gate, scope), meaning_value(gate, item) };
	const uint64_t value =
	    meaning_value(gate, (struct slice){ (const char *)parts, sizeof(parts) });

	if (set_has(set, value))
		return;
	arena_index(&set->index, &value, sizeof(value), set);
	ARENA_APPEND(&gate->arena, set->values, set->count, value);
	set->sum += value;
}

static bool
set_covers(const struct set *set, const struct set *part)
{
	for (size_t i = 0; i < part->count && set->sum != part->sum; i++) {
		if (!set_has(set, part->values[i]))
			return false;
	}
	return true;
}

/* The reader has written each PEM block in one form. Returns an empty slice after the last. */
static struct slice
next_block(struct slice *text)
{
	const char *next = text->length > 1
	    ? memmem(text->data + 1, text->length - 1, "-----BEGIN ", strlen("-----BEGIN "))
	    : NULL;
	const struct slice block = { text->data,
		next != NULL ? (size_t)(next - text->data) : text->length };

	if (block.length > 0)
		*text = slice_after(*text, block.length);
	return block;
}

/* A list that cannot be read counts as one refusal, so any change to it is a widening. */
static void
read_crl(struct gate *gate, struct slice block, struct set *refusals)
{
	BIO *input = BIO_new_mem_buf(block.data, (int)block.length);
	X509_CRL *crl = input != NULL ? PEM_read_bio_X509_CRL(input, NULL, NULL, NULL) : NULL;
	const unsigned char *der = NULL;
	size_t length = 0;

	if (crl != NULL && X509_NAME_get0_der(X509_CRL_get_issuer(crl), &der, &length) == 1) {
		const struct slice issuer = { (const char *)der, length };
		STACK_OF(X509_REVOKED) *revoked = X509_CRL_get_REVOKED(crl);

		set_add(gate, refusals, issuer, SLICE(""));
		for (int i = 0; i < sk_X509_REVOKED_num(revoked); i++) {
			const ASN1_INTEGER *serial =
			    X509_REVOKED_get0_serialNumber(sk_X509_REVOKED_value(revoked, i));

			set_add(gate, refusals, issuer,
			    (struct slice){ (const char *)ASN1_STRING_get0_data(serial),
			        (size_t)ASN1_STRING_length(serial) });
		}
	} else {
		set_add(gate, refusals, SLICE(""), block);
		ERR_clear_error();
	}
	X509_CRL_free(crl);
	BIO_free(input);
}

static void
read_authority(struct gate *gate, const struct policy_authority *authority, struct anchor *anchor)
{
	struct slice roots = authority->certificates, crls = authority->crls, block;

	while ((block = next_block(&roots)).length > 0)
		set_add(gate, &anchor->keys, SLICE(""), block);
	while ((block = next_block(&crls)).length > 0)
		read_crl(gate, block, &anchor->refusals);
}

static void
read_key_set(struct gate *gate, const struct policy_key_set *set, struct anchor *anchor)
{
	const struct slice issuer = slice_of(set->issuer);
	json_t *root =
	    set->url.text == NULL ? json_loadb(set->keys.data, set->keys.length, 0, NULL) : NULL;
	const json_t *keys = json_object_get(root, "keys");

	for (size_t i = 0; i < json_array_size(keys); i++) {
		char *key = json_dumps(json_array_get(keys, i), JSON_COMPACT | JSON_SORT_KEYS);

		set_add(gate, &anchor->keys, issuer, key != NULL ? slice_of(key) : set->keys);
		free(key);
	}
	if (anchor->keys.count == 0)
		set_add(gate, &anchor->keys, issuer,
		    set->url.text != NULL ? slice_of(set->url.text) : set->keys);
	json_decref(root);
}

static void
read_anchors(struct gate *gate, struct edition *edition, struct anchors *anchors)
{
	const struct policy *policy = edition->policy;

	for (size_t i = 0; i < policy->authority_count; i++) {
		struct anchor *anchor = &anchors->items[anchors->count++];

		*anchor = (struct anchor){ .signers = &edition->authorities[i],
			.name = policy->authorities[i].name,
			.number = i };
		read_authority(gate, &policy->authorities[i], anchor);
	}
	for (size_t i = 0; i < policy->key_set_count; i++) {
		struct anchor *anchor = &anchors->items[anchors->count++];

		*anchor = (struct anchor){ .signers = &edition->key_sets[i],
			.name = policy->key_sets[i].issuer,
			.number = i };
		read_key_set(gate, &policy->key_sets[i], anchor);
	}
}

/* Those with the key, unless they revoke something that this anchor does not. */
static uint64_t
find_accepting(
    struct gate *gate, const struct anchors *anchors, const struct anchor *anchor, uint64_t key)
{
	uint64_t accepting = 0;

	for (size_t i = 0; i < anchors->count; i++) {
		const struct anchor *other = &anchors->items[i];

		if (set_has(&other->keys, key) && gate_spend(gate, other->refusals.count) &&
		    set_covers(&anchor->refusals, &other->refusals))
			accepting |= UINT64_C(1) << other->number;
	}
	return accepting;
}

static void
list_signers(struct gate *gate, const struct anchors all[AGES], const struct anchor *anchor)
{
	struct signers *signers = anchor->signers;

	signers->value = anchor->keys.sum + anchor->refusals.sum;
	for (size_t i = 0; i < anchor->keys.count; i++) {
		struct signer signer = { .name = anchor->name };
		size_t at = 0;

		for (enum age age = OLD; age < AGES; age++)
			signer.accepted[age] =
			    find_accepting(gate, &all[age], anchor, anchor->keys.values[i]);
		while (at < signers->count &&
		    memcmp(signers->items[at].accepted, signer.accepted, sizeof(signer.accepted)) !=
		        0)
			at++;
		if (at == signers->count)
			ARENA_APPEND(&gate->arena, signers->items, signers->count, signer);
	}
}

void
signer_prepare(struct gate *gate)
{
	const struct signer node = { .node = true, .name = AUTHORITY_NODE_NAME };
	struct anchors *all = arena_array(&gate->arena, AGES, sizeof(*all));

	for (enum age age = OLD; age < AGES; age++) {
		struct signers *own = &gate->editions[age].authorities[AUTHORITY_NODE];

		ARENA_APPEND(&gate->arena, own->items, own->count, node);
		read_anchors(gate, &gate->editions[age], &all[age]);
	}
	for (enum age age = OLD; age < AGES; age++) {
		for (size_t i = 0; i < all[age].count; i++)
			list_signers(gate, all, &all[age].items[i]);
	}
	for (enum age age = OLD; age < AGES; age++) {
		for (size_t i = 0; i < all[age].count; i++) {
			hash_free(&all[age].items[i].keys.index, NULL);
			hash_free(&all[age].items[i].refusals.index, NULL);
		}
	}
}
