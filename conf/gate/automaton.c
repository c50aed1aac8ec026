#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "conf/gate/automaton.h"
#include "conf/policy/path.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define HEX_DIGITS "0123456789ABCDEFabcdef"
#define FREE_BYTES "xyzqwk_~*" /* no pattern can await the last */
#define STATE_STEPS 40

enum {
	ROOT_SENT = 1,
	ROOT_PLAIN
};

enum node_kind {
	NODE_BYTE,   /* its parent leads here by one byte */
	NODE_STAR,   /* it stays on any byte but a slash */
	NODE_DEEP,   /* after any depth; a slash leads to the next node too, which is... */
	NODE_WITHIN, /* ...inside that depth, and stays on any byte */
};

enum role {
	ROLE_PATTERN,
	ROLE_GUIDE,
	ROLE_SECOND,
	ROLES,
};

/* Patterns share their beginnings, in a tree. Node 0 stands for none. */
struct automaton_node {
	uint32_t child, sibling, star, deep;
	uint8_t kind, role, byte;
	bool ends;
	void *tag;
};

/* The forms of a path. A position in the automaton is a node's number, times FORMS, plus one. */
enum form {
	FORM_SENT,
	FORM_DECODED,
	FORM_MERGED,
	FORM_TRIMMED, /* where the merged form was before its final slashes */
	FORMS,
};

struct state {
	const struct state *parent;
	uint32_t *positions;
	size_t count, length;
	char byte;       /* the path's last */
	char pending[3]; /* of an escape that has begun */
	bool slashed;    /* the decoded form ends in a slash */
	bool expanded;   /* it only awaits its visit */
};

struct queue {
	struct state **items;
	size_t count, head;
};

struct walker {
	struct arena arena;
	const struct automaton_node *nodes;
	const struct walk *walk;
	struct queue ordinary, odd;
	struct hash seen;
	bool escapes; /* one may satisfy both guides where no plain byte does */
};

static uint32_t
add_node(struct automaton *automaton, enum node_kind kind, uint8_t role)
{
	if (automaton->count == automaton->room) {
		automaton->room = automaton->room * 2 + 64;
		automaton->nodes =
		    reallocarray(automaton->nodes, automaton->room, sizeof(*automaton->nodes));
		if (automaton->nodes == NULL)
			log_fatal("out of memory");
	}
	automaton->nodes[automaton->count] =
	    (struct automaton_node){ .kind = (uint8_t)kind, .role = role };
	return automaton->count++;
}

static uint32_t
find_child(const struct automaton_node *nodes, uint32_t parent, char byte)
{
	uint32_t child = nodes[parent].child;

	while (child != 0 && nodes[child].byte != (uint8_t)byte)
		child = nodes[child].sibling;
	return child;
}

/* Follows, or makes, the branch for the first element of the pattern, and takes that off. */
static uint32_t
extend(struct automaton *automaton, uint32_t at, struct slice *pattern)
{
	const struct automaton_node parent = automaton->nodes[at];
	const char byte = pattern->data[0];
	const bool deep = byte == '/' && slice_equal(path_segment(*pattern, 1), SLICE("**"));
	uint32_t next = byte == '*' ? parent.star : find_child(automaton->nodes, at, byte);

	*pattern = slice_after(*pattern, deep ? strlen("/**") : 1);
	if (deep && parent.deep != 0)
		return parent.deep;
	if (deep) {
		next = add_node(automaton, NODE_DEEP, parent.role);
		add_node(automaton, NODE_WITHIN, parent.role);
		automaton->nodes[at].deep = next;
	} else if (next == 0 && byte == '*') {
		next = add_node(automaton, NODE_STAR, parent.role);
		automaton->nodes[at].star = next;
	} else if (next == 0) {
		next = add_node(automaton, NODE_BYTE, parent.role);
		automaton->nodes[next].byte = (uint8_t)byte;
		automaton->nodes[next].sibling = parent.child;
		automaton->nodes[at].child = next;
	}
	return next;
}

static uint32_t
add_pattern(struct automaton *automaton, uint32_t at, struct slice pattern)
{
	while (pattern.length > 0)
		at = extend(automaton, at, &pattern);
	automaton->nodes[at].ends = true;
	return at;
}

static void
plant_roots(struct automaton *automaton)
{
	while (automaton->count <= ROOT_PLAIN)
		add_node(automaton, NODE_BYTE, ROLE_PATTERN);
}

void **
automaton_add(struct automaton *automaton, struct slice pattern, bool plain)
{
	plant_roots(automaton);
	const uint32_t end = add_pattern(automaton, plain ? ROOT_PLAIN : ROOT_SENT, pattern);

	return &automaton->nodes[end].tag;
}

void
automaton_free(struct automaton *automaton)
{
	free(automaton->nodes);
	*automaton = (struct automaton){ 0 };
}

static void
keep(struct walker *walker, struct state *state, uint32_t node, enum form form)
{
	ARENA_APPEND(&walker->arena, state->positions, state->count, node * FORMS + form);
}

/* Adds a node, and those that it reaches by no byte. */
static void
enter(struct walker *walker, struct state *state, uint32_t node, enum form form)
{
	if (node == 0)
		return;
	keep(walker, state, node, form);
	enter(walker, state, walker->nodes[node].star, form);
	enter(walker, state, walker->nodes[node].deep, form);
	if (walker->nodes[node].kind == NODE_WITHIN)
		enter(walker, state, node - 1, form);
}

static void
advance(struct walker *walker, struct state *state, uint32_t node, enum form form, char byte)
{
	const enum node_kind kind = walker->nodes[node].kind;

	enter(walker, state, find_child(walker->nodes, node, byte), form);
	if (kind == NODE_WITHIN || (kind == NODE_STAR && byte != '/'))
		enter(walker, state, node, form);
	else if (kind == NODE_DEEP && byte == '/')
		enter(walker, state, node + 1, form);
}

static int
compare_positions(const void *one, const void *other)
{
	return (*(const uint32_t *)one > *(const uint32_t *)other) -
	    (*(const uint32_t *)one < *(const uint32_t *)other);
}

static void
tidy(struct walker *walker, struct state *state)
{
	uint64_t *effort = walker->walk->effort;
	size_t kept = 0;

	*effort -= *effort > 4 * state->count ? 4 * state->count : *effort;
	if (state->count > 1)
		qsort(state->positions, state->count, sizeof(uint32_t), compare_positions);
	for (size_t i = 0; i < state->count; i++) {
		if (kept == 0 || state->positions[kept - 1] != state->positions[i])
			state->positions[kept++] = state->positions[i];
	}
	state->count = kept;
}

/* Moves either the form that was sent, or all the others, by one byte of theirs. */
static void
feed(struct walker *walker, struct state *state, bool sent, char byte)
{
	const struct state before = *state;
	const bool repeated = !sent && byte == '/' && state->slashed;

	state->positions = NULL;
	state->count = 0;
	for (size_t i = 0; i < before.count; i++) {
		const uint32_t node = before.positions[i] / FORMS;
		const enum form form = before.positions[i] % FORMS;

		if (sent != (form == FORM_SENT) || (repeated && form != FORM_DECODED)) {
			keep(walker, state, node, form);
		} else if (form != FORM_TRIMMED) {
			advance(walker, state, node, form, byte);
			if (form == FORM_MERGED && byte == '/' && walker->nodes[node].ends)
				keep(walker, state, node, FORM_TRIMMED);
		}
	}
	state->slashed = sent ? state->slashed : byte == '/';
	tidy(walker, state);
}

static void
feed_pending(struct walker *walker, struct state *state)
{
	const size_t length = path_decode_and_fold(state->pending, strnlen(state->pending, 3));

	for (size_t i = 0; i < length; i++)
		feed(walker, state, false, state->pending[i]);
	memset(state->pending, 0, sizeof(state->pending));
}

static bool
follows_guides(const struct walker *walker, const struct state *state, bool to_the_end)
{
	bool present[ROLES] = { [ROLE_SECOND] = walker->walk->second.length == 0 };

	for (size_t i = 0; i < state->count; i++) {
		const struct automaton_node *node = &walker->nodes[state->positions[i] / FORMS];

		present[node->role] |= node->ends || !to_the_end;
	}
	return present[ROLE_GUIDE] && present[ROLE_SECOND];
}

static void
enqueue(struct walker *walker, struct queue *queue, const struct state *state)
{
	struct state *copy = arena_array(&walker->arena, 1, sizeof(*copy));

	*copy = *state;
	ARENA_APPEND(&walker->arena, queue->items, queue->count, copy);
}

static void
try_byte(struct walker *walker, const struct state *from, char byte)
{
	const bool odd = byte == '%' || (byte == '/' && from->byte == '/');
	struct state state = *from;

	state.parent = from;
	state.length++;
	state.byte = byte;
	feed(walker, &state, true, byte);
	if (!isxdigit((unsigned char)byte))
		feed_pending(walker, &state);
	const size_t pending = strnlen(state.pending, sizeof(state.pending));

	state.pending[pending] = byte;
	if (state.pending[0] != '%' || pending == 2)
		feed_pending(walker, &state);
	if (follows_guides(walker, &state, false))
		enqueue(walker, odd ? &walker->odd : &walker->ordinary, &state);
}

/* A byte that a path cannot hold as it is. */
static bool
needs_escape(uint8_t byte)
{
	return byte <= ' ' || byte >= 0x7f || byte == '?' || byte == '#';
}

static void
expand(struct walker *walker, const struct state *state)
{
	bool awaited[UINT8_MAX + 1] = { false }, wanted[UINT8_MAX + 1] = { ['/'] = true };
	const char *free_byte = FREE_BYTES;

	for (size_t i = 0; i < state->count; i++) {
		const struct automaton_node *node = &walker->nodes[state->positions[i] / FORMS];
		const bool sent = state->positions[i] % FORMS == FORM_SENT;

		for (uint32_t child = node->child; child != 0;
		     child = walker->nodes[child].sibling) {
			const uint8_t byte = walker->nodes[child].byte;

			awaited[byte] = true;
			wanted[byte] |= node->role != ROLE_PATTERN && (sent || !needs_escape(byte));
		}
	}
	wanted['%'] |= walker->escapes;
	for (const char *digit = HEX_DIGITS; walker->escapes && *digit != '\0'; digit++)
		wanted[(uint8_t)*digit] |= state->pending[0] != '\0';
	while (awaited[(uint8_t)*free_byte])
		free_byte++;
	if (state->length > 0)
		try_byte(walker, state, *free_byte);
	for (int byte = 1; byte <= UINT8_MAX; byte++) {
		if (wanted[byte] && (state->length > 0 || byte == '/'))
			try_byte(walker, state, (char)byte);
	}
}

static bool
visit(struct walker *walker, struct state state)
{
	size_t count = 0;

	feed_pending(walker, &state);
	if (state.length == 0 || !follows_guides(walker, &state, true))
		return true;
	void **tags = arena_array(&walker->arena, state.count, sizeof(*tags));
	char *path = arena_array(&walker->arena, state.length + 1, 1);

	for (size_t i = 0; i < state.count; i++) {
		if (walker->nodes[state.positions[i] / FORMS].tag != NULL)
			tags[count++] = walker->nodes[state.positions[i] / FORMS].tag;
	}
	for (const struct state *step = &state; step->length > 0; step = step->parent)
		path[step->length - 1] = step->byte;
	return walker->walk->visit(
	    walker->walk->context, (struct slice){ path, state.length }, tags, count);
}

static bool
is_first_visit(struct walker *walker, const struct state *state)
{
	const size_t size = state->count * sizeof(*state->positions);
	char *key = arena_array(&walker->arena, size + 3, 1);

	memcpy(key, state->positions, size);
	memcpy(key + size, state->pending, 2);
	key[size + 2] = (char)(state->length == 0 ? 2 : state->slashed);
	if (hash_get(&walker->seen, key, size + 3) != NULL)
		return false;
	arena_index(&walker->seen, key, size + 3, walker);
	return true;
}

static int
run(struct walker *walker)
{
	uint64_t *effort = walker->walk->effort;
	const uint64_t start = *effort;

	for (;;) {
		struct queue *queue = walker->ordinary.head < walker->ordinary.count
		    ? &walker->ordinary
		    : &walker->odd;

		if (queue->head == queue->count)
			return 0;
		*effort -= *effort > STATE_STEPS ? STATE_STEPS : *effort;
		if (*effort == 0 || start - *effort > AUTOMATON_EFFORT_MAX)
			return -E2BIG;
		struct state *state = queue->items[queue->head++];

		if (!state->expanded) {
			if (!is_first_visit(walker, state))
				continue;
			expand(walker, state);
			/* A path with a final slash makes a poor example, so it waits. */
			if (state->byte == '/' && state->length > 1) {
				state->expanded = true;
				enqueue(walker, &walker->odd, state);
				continue;
			}
		}
		if (!visit(walker, *state))
			return 0;
	}
}

/* An escape may end in the digits that follow a star. */
static bool
invites_escapes(struct slice pattern)
{
	for (size_t i = 0; i < pattern.length; i++) {
		if (pattern.data[i] == '%' || needs_escape((uint8_t)pattern.data[i]) ||
		    (i > 0 && pattern.data[i - 1] == '*' &&
		        isxdigit((unsigned char)pattern.data[i])))
			return true;
	}
	return false;
}

static uint32_t
add_guide(struct automaton *automaton, struct slice pattern, enum role role)
{
	if (pattern.length == 0)
		return 0;
	const uint32_t root = add_node(automaton, NODE_BYTE, (uint8_t)role);

	add_pattern(automaton, root, pattern);
	return root;
}

int
automaton_walk(struct automaton *automaton, const struct walk *walk)
{
	plant_roots(automaton);
	const uint32_t count = automaton->count;
	const uint32_t sent[] = { ROOT_SENT, add_guide(automaton, walk->guide, ROLE_GUIDE),
		add_guide(automaton, walk->second, ROLE_SECOND) };
	const uint32_t plain[] = { ROOT_PLAIN,
		add_guide(automaton, walk->second_plain, ROLE_SECOND) };
	struct walker walker = { .nodes = automaton->nodes,
		.walk = walk,
		.escapes = walk->second_plain.length > 0 &&
		    (invites_escapes(walk->guide) || invites_escapes(walk->second)) };
	struct state start = { 0 };

	for (size_t i = 0; i < COUNT(sent); i++)
		enter(&walker, &start, sent[i], FORM_SENT);
	for (size_t i = 0; i < COUNT(plain); i++) {
		enter(&walker, &start, plain[i], FORM_DECODED);
		enter(&walker, &start, plain[i], FORM_MERGED);
	}
	enqueue(&walker, &walker.ordinary, &start);
	const int error = run(&walker);

	hash_free(&walker.seen, NULL);
	arena_free(&walker.arena);
	automaton->count = count;
	return error;
}
