/* Writes a plan into the maps of bpfprog/wire.h. */
#include <sys/random.h>

#include <bpf/bpf.h>

#include "privsep/bpf/wire_internal.h"
#include "privsep/slice.h"

_Static_assert(RUNTIME_ALPN_MAX == CLASSIFIER_ALPN_MAX && RUNTIME_NAME_MAX < WIRE_SALTS,
    "the programs can match every value");

static const uint32_t only = 0;

static int
randomize(void *bytes, size_t size)
{
	return getrandom(bytes, size, 0) == (ssize_t)size ? 0 : -EAGAIN;
}

/* The salts are drawn once for a pod, since what it has learnt is kept by digest. */
static int
read_salts(int fd, struct wire_memory *memory)
{
	int error = bpf_map_lookup_elem(fd, &only, memory);

	if (error != 0 || memory->salts[0] != 0)
		return error;
	error = randomize(memory->salts, sizeof(memory->salts));
	memory->salts[0] |= 1;
	return error != 0 ? error : bpf_map_update_elem(fd, &only, memory, BPF_ANY);
}

/* A walk goes on only from a key that is there, and so from the last that was spared. */
static int
clear_slot(int values, uint32_t slot)
{
	struct wire_value key, spared;
	const struct wire_value *from = NULL;
	int error;

	while ((error = bpf_map_get_next_key(values, from, &key)) == 0) {
		if (key.slot != slot) {
			spared = key;
			from = &spared;
		} else if ((error = bpf_map_delete_elem(values, &key)) != 0) {
			return error;
		}
	}
	return error == -ENOENT ? 0 : error;
}

static struct wire_value
key_of(const struct runtime_entry *entry, uint32_t slot, const struct wire_memory *memory)
{
	const struct runtime_value *value = &entry->value;
	const struct slice text = slice_of(value->text);
	struct wire_value key = {
		.bits = WIRE_TEXT_BITS, .slot = (uint16_t)slot, .kind = WIRE_HOST
	};

	if (value->match == MATCH_PREFIX) {
		key.bits = WIRE_KIND_BITS + (uint32_t)value->prefix.bits;
		key.kind = address_is_ipv4(&value->prefix.address) ? WIRE_IPV4 : WIRE_IPV6;
		memcpy(&key.address, &value->prefix.address, sizeof(key.address));
	} else if (value->match == MATCH_CLASS) {
		key.kind = (uint16_t)(WIRE_CLASS + value->flow_class);
	} else if (entry->behavior == BEHAVIOR_DNS) {
		key.kind = value->match == MATCH_BENEATH ? WIRE_BENEATH : WIRE_QUESTION;
	}
	for (size_t i = 0; i < text.length; i++)
		key.digest +=
		    memory->salts[i % WIRE_SALTS] * (uint8_t)text.data[text.length - 1 - i];
	return key;
}

static int
fill_slot(const struct wire_maps *maps, struct wire_plan *head, const struct runtime_plan *plan)
{
	struct wire_memory memory;
	int error = read_salts(maps->pod, &memory);

	memcpy(head->marks, plan->marks, sizeof(head->marks));
	memcpy(head->any, plan->marks, sizeof(head->any));
	for (size_t i = 0; error == 0 && i < plan->count; i++) {
		const struct runtime_entry *entry = &plan->entries[i];

		if ((BEHAVIORS_WIRE & 1U << entry->behavior) == 0)
			continue;
		const struct wire_value key = key_of(entry, head->slot, &memory);

		head->any[entry->behavior] |= entry->marks;
		if (entry->value.match == MATCH_CLASS && entry->value.text[0] != '\0')
			head->alpn_marks |= entry->marks;
		error = bpf_map_update_elem(maps->values, &key, &entry->marks, BPF_ANY);
	}
	return error != 0 ? error : bpf_map_update_elem(maps->plans, &head->slot, head, BPF_ANY);
}

/* The old plan stays until the next change, for the packets that it is still judging. */
int
wire_write_plan(struct loader *loader, const struct wire_maps *maps, uint32_t pod,
    const struct runtime_plan *plan)
{
	struct wire_plan head = { .pod = pod };
	struct wire_state state = { 0 };
	int error = bpf_map_lookup_elem(maps->state, &only, &state);

	head.slot = state.slot = !state.slot;
	if (error == 0)
		error = randomize(&head.serial, sizeof(head.serial));
	head.serial |= 1;
	if (error == 0)
		error = clear_slot(maps->values, head.slot);
	if (error == 0)
		error = fill_slot(maps, &head, plan);
	if (error == 0)
		error = bpf_map_update_elem(maps->state, &only, &state, BPF_ANY);
	return error != 0 ? loader_fail(loader, error, "cannot give the egress filter its plan")
	                  : 0;
}
