/* Writes a plan as the maps and constants of bpfprog/wire.h. */
#include <sys/random.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "privsep/bpf/wire_internal.h"
#include "privsep/slice.h"

_Static_assert(RUNTIME_ALPN_MAX == CLASSIFIER_ALPN_MAX && RUNTIME_NAME_MAX < WIRE_SALTS,
    "the programs can match every value");

static bool
is_wired(const struct runtime_entry *entry)
{
	return (BEHAVIORS_WIRE & 1U << entry->behavior) != 0;
}

static int
randomize(void *bytes, size_t size)
{
	return getrandom(bytes, size, 0) == (ssize_t)size ? 0 : -EAGAIN;
}

int
wire_plan_declare(struct bpf_object *object, uint32_t pod, const struct runtime_plan *plan)
{
	struct wire_plan constants = { .pod = pod };
	uint32_t prefixes = 1, values = 1;
	int error = randomize(&constants.serial, sizeof(constants.serial));

	constants.serial |= 1;
	memcpy(constants.marks, plan->marks, sizeof(constants.marks));
	memcpy(constants.any, plan->marks, sizeof(constants.any));
	for (size_t i = 0; i < plan->count; i++) {
		const struct runtime_entry *entry = &plan->entries[i];

		constants.any[entry->behavior] |= entry->marks;
		if (entry->value.match == MATCH_CLASS && entry->value.text[0] != '\0')
			constants.alpn_marks |= entry->marks;
		if (entry->value.match == MATCH_PREFIX)
			prefixes++;
		else if (is_wired(entry))
			values++;
	}
	if (error == 0)
		error = bpf_map__set_max_entries(
		    bpf_object__find_map_by_name(object, "prefixes"), prefixes);
	if (error == 0)
		error = bpf_map__set_max_entries(
		    bpf_object__find_map_by_name(object, "values"), values);
	if (error == 0)
		error =
		    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.plan"),
		        &constants, sizeof(constants));
	return error;
}

/* The salts are drawn once for a pod, since what it has learnt is kept by digest. */
static int
read_salts(int fd, struct wire_memory *memory)
{
	const uint32_t only = 0;
	int error = bpf_map_lookup_elem(fd, &only, memory);

	if (error != 0 || memory->salts[0] != 0)
		return error;
	error = randomize(memory->salts, sizeof(memory->salts));
	memory->salts[0] |= 1;
	return error != 0 ? error : bpf_map_update_elem(fd, &only, memory, BPF_ANY);
}

static struct wire_prefix
prefix_key(const struct prefix *prefix)
{
	struct wire_prefix key = { .bits = WIRE_FAMILY_BITS + (uint32_t)prefix->bits,
		.ipv4 = address_is_ipv4(&prefix->address) };

	memcpy(&key.address, &prefix->address, sizeof(key.address));
	return key;
}

static struct wire_value
value_key(const struct runtime_entry *entry, const struct wire_memory *memory)
{
	const struct slice text = slice_of(entry->value.text);
	struct wire_value key = { .kind = WIRE_HOST };

	if (entry->value.match == MATCH_CLASS)
		key.kind = WIRE_CLASS + entry->value.flow_class;
	else if (entry->behavior == BEHAVIOR_DNS)
		key.kind = entry->value.match == MATCH_BENEATH ? WIRE_BENEATH : WIRE_QUESTION;
	for (size_t i = 0; i < text.length; i++)
		key.digest +=
		    memory->salts[i % WIRE_SALTS] * (uint8_t)text.data[text.length - 1 - i];
	return key;
}

int
wire_plan_fill(struct bpf_object *object, const struct runtime_plan *plan)
{
	const int prefixes = bpf_object__find_map_fd_by_name(object, "prefixes");
	const int values = bpf_object__find_map_fd_by_name(object, "values");
	struct wire_memory memory;
	int error = read_salts(bpf_object__find_map_fd_by_name(object, "pod"), &memory);

	for (size_t i = 0; error == 0 && i < plan->count; i++) {
		const struct runtime_entry *entry = &plan->entries[i];

		if (entry->value.match == MATCH_PREFIX) {
			const struct wire_prefix key = prefix_key(&entry->value.prefix);

			error = bpf_map_update_elem(prefixes, &key, &entry->marks, BPF_NOEXIST);
		} else if (is_wired(entry)) {
			const struct wire_value key = value_key(entry, &memory);

			error = bpf_map_update_elem(values, &key, &entry->marks, BPF_NOEXIST);
		}
	}
	return error;
}
