/*
 * The least certificates and tokens that a rule admits. Another name or claim could only make more
 * rules match, and so could any text in place of a star but a byte that no pattern holds.
 */
#include <sys/param.h>

#include "conf/gate/compare.h"
#include "conf/policy/path.h"

#define SAMPLES_MAX 4096      /* of one rule */
#define FREE_BYTES "xzqjk_~*" /* no pattern can hold the last */

struct sampler {
	struct gate *gate;
	struct arena *arena;
	const struct dialect *dialect;
	bool overflowed;
};

static void
note_patterns(const struct patterns *patterns, bool held[UINT8_MAX + 1], size_t *depth)
{
	for (size_t i = 0; i < patterns->count; i++) {
		const struct slice pattern = patterns->items[i];
		size_t stars = 0;

		for (size_t at = 0; at < pattern.length; at++)
			held[(uint8_t)pattern.data[at]] |= pattern.data[at] != '*';
		for (size_t at = 0; at <= pattern.length;
		     at += path_segment(pattern, at).length + 1)
			stars += slice_equal(path_segment(pattern, at), SLICE("*"));
		*depth = MAX(*depth, stars + 1);
	}
}

struct dialect
caller_dialect(const struct census *census)
{
	bool held[UINT8_MAX + 1] = { false };
	const char *free_byte = FREE_BYTES;
	size_t depth = 1;

	for (size_t i = 0; i < census->peers.count; i++) {
		const struct peer *peer = census->peers.items[i];

		if (peer->party->kind != PARTY_AUTHORITY && peer->party->kind != PARTY_TOKEN)
			continue;
		for (enum certificate_field field = 0; field < CERTIFICATE_FIELDS; field++)
			note_patterns(&peer->rule->names[field], held, &depth);
		for (size_t j = 0; j < peer->rule->claim_count; j++)
			note_patterns(&peer->rule->claims[j].values, held, &depth);
	}
	while (held[(uint8_t)*free_byte])
		free_byte++;
	return (struct dialect){ *free_byte, depth };
}

/* The digits of the number say how deep each "**" is. Returns false past the last number. */
static bool
spell(const struct dialect *dialect, struct slice pattern, size_t number, struct buffer *text)
{
	for (size_t at = 0; at <= pattern.length; at += path_segment(pattern, at).length + 1) {
		const struct slice segment = path_segment(pattern, at);

		if (slice_equal(segment, SLICE("**"))) {
			/* One segment makes the best example, and none the worst. */
			for (size_t i = (number + 1) % (dialect->depth + 1); i > 0; i--)
				buffer_printf(text, "/%c", dialect->free_byte);
			number /= dialect->depth + 1;
			continue;
		}
		buffer_append(text, "/", 1);
		for (size_t i = 0; i < segment.length; i++)
			buffer_append(text,
			    segment.data[i] == '*' ? &dialect->free_byte : &segment.data[i], 1);
	}
	return number == 0;
}

static struct patterns
spell_all(struct sampler *sampler, const struct patterns *patterns)
{
	struct patterns texts = { 0 };

	for (size_t i = 0; i < patterns->count; i++) {
		for (size_t number = 0, more = true; more && texts.count <= SAMPLES_MAX; number++) {
			struct buffer text = { 0 };

			more = spell(sampler->dialect, patterns->items[i], number, &text);
			if (more && buffer_length(&text) > 0)
				ARENA_APPEND(sampler->arena, texts.items, texts.count,
				    slice_of(arena_text(
				        sampler->arena, slice_after(buffer_slice(&text), 1))));
			buffer_free(&text);
		}
	}
	return texts;
}

static void
add(struct sampler *sampler, struct callers *callers, const struct caller *caller)
{
	sampler->overflowed |= callers->count == SAMPLES_MAX || !gate_spend(sampler->gate, 200);
	if (!sampler->overflowed)
		ARENA_APPEND(sampler->arena, callers->items, callers->count, *caller);
}

/* Each of the callers with each text that the patterns spell, as a claim or else as a name. */
static struct callers
multiply(struct sampler *sampler, struct callers callers, const struct patterns *patterns,
    const struct slice *claim, enum certificate_field field)
{
	const struct patterns texts = spell_all(sampler, patterns);
	struct callers product = { 0 };

	for (size_t i = 0; i < callers.count * texts.count && !sampler->overflowed; i++) {
		struct slice *text = &texts.items[i % texts.count];
		struct policy_claim one = { claim != NULL ? *claim : SLICE(""), *text };
		struct caller part = { .claims = &one, .claim_count = claim != NULL }, both;

		if (claim == NULL)
			part.names[field] = (struct patterns){ text, 1 };
		if (caller_merge(sampler->arena, &callers.items[i / texts.count], &part, &both))
			add(sampler, &product, &both);
	}
	return patterns->count > 0 ? product : callers;
}

struct callers
caller_sample(struct gate *gate, struct census *census, const struct dialect *dialect,
    const struct peer *peer)
{
	const struct edition *edition = &gate->editions[peer->age];
	const bool token = peer->party->kind == PARTY_TOKEN;
	const struct signers *signers = token ? &edition->key_sets[peer->party->number]
	                                      : &edition->authorities[peer->party->number];
	struct sampler sampler = { gate, &census->arena, dialect, false };
	const struct rule *rule = peer->rule;
	struct callers callers = { 0 };

	for (const struct signer *signer = signers->items; signer < signers->items + signers->count;
	     signer++) {
		struct policy_claim *issuer = arena_array(&census->arena, 1, sizeof(*issuer));
		const struct caller holder = { .authorities = { signer, signer } };
		const struct caller bearer = {
			.keys = { signer, signer }, .claims = issuer, .claim_count = 1
		};

		*issuer = (struct policy_claim){ SLICE("iss"), slice_of(signer->name) };
		add(&sampler, &callers, token ? &bearer : &holder);
	}
	for (enum certificate_field field = 0; field < CERTIFICATE_FIELDS; field++)
		callers = multiply(&sampler, callers, &rule->names[field], NULL, field);
	for (size_t i = 0; i < rule->claim_count; i++) {
		if (!slice_equal(rule->claims[i].name, SLICE("iss")))
			callers = multiply(
			    &sampler, callers, &rule->claims[i].values, &rule->claims[i].name, 0);
	}
	if (sampler.overflowed && gate->effort > 0)
		report_undecided(gate, "", example_name(&census->arena, census->subject),
		    gate_printf(&census->arena, "rule %s admits too many kinds of caller to search",
		        rule->id));
	return callers;
}

static void *
join(struct arena *arena, const void *one, size_t one_count, const void *other, size_t other_count,
    size_t size)
{
	char *both = arena_array(arena, one_count + other_count, size);

	if (one_count > 0)
		memcpy(both, one, one_count * size);
	if (other_count > 0)
		memcpy(both + one_count * size, other, other_count * size);
	return both;
}

static bool
can_be_both(const struct caller *one, const struct caller *other)
{
	const bool workload = one->workload != NULL || other->workload != NULL;
	const bool certificate = one->authorities[0] != NULL || other->authorities[0] != NULL;
	const bool token = one->keys[0] != NULL || other->keys[0] != NULL;

	if ((one->workload && other->workload) || (one->source && other->source) ||
	    (certificate && (workload || token)))
		return false;
	if (one->authorities[0] != NULL && other->authorities[0] != NULL)
		return one->authorities[0]->node == other->authorities[0]->node;
	return one->keys[0] == NULL || other->keys[0] == NULL ||
	    strcmp(one->keys[0]->name, other->keys[0]->name) == 0;
}

bool
caller_merge(
    struct arena *arena, const struct caller *one, const struct caller *other, struct caller *both)
{
	if (!can_be_both(one, other))
		return false;
	both->workload = one->workload != NULL ? one->workload : other->workload;
	both->source = one->source != NULL ? one->source : other->source;
	both->authorities[0] = one->authorities[0] ? one->authorities[0] : other->authorities[0];
	both->authorities[1] = other->authorities[1] ? other->authorities[1] : one->authorities[1];
	both->keys[0] = one->keys[0] != NULL ? one->keys[0] : other->keys[0];
	both->keys[1] = other->keys[1] != NULL ? other->keys[1] : one->keys[1];
	for (enum certificate_field field = 0; field < CERTIFICATE_FIELDS; field++) {
		const struct patterns *first = &one->names[field], *second = &other->names[field];

		both->names[field].items = join(arena, first->items, first->count, second->items,
		    second->count, sizeof(struct slice));
		both->names[field].count = first->count + second->count;
	}
	both->claims = join(arena, one->claims, one->claim_count, other->claims, other->claim_count,
	    sizeof(struct policy_claim));
	both->claim_count = one->claim_count + other->claim_count;
	return true;
}
