/*
 * A pod's programs are loaded for its first plan, and again only if another build left them. The
 * new ones then take over its pinned maps, and after that its pinned links.
 */
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "privsep/bpf/wire_internal.h"

/* The kernel lends each CPU this many of an LRU map's entries, which the others then lack. */
#define ENTRIES_PER_CPU 128

LOADER_EMBED(wire)

static const struct {
	const char *name;
	uint32_t entries; /* or 0, as declared */
} kept_maps[] = {
	{ "state", 0 },
	{ "plans", 0 },
	{ "values", 0 },
	{ "pod", 0 },
	{ "streams", 0 },
	{ "flows", WIRE_FLOWS },
	{ "questions", WIRE_QUESTIONS },
	{ "addresses", WIRE_ADDRESSES },
	{ "names", WIRE_NAMES },
};

/* The one that decides comes after the one that only learns, and before those that only hasten. */
static const char *const programs[] = { "wire_ingress", "wire_egress", "wire_connect4",
	"wire_connect6" };

static const char *
map_path(const char *pins, const char *name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s-%d", pins, name, WIRE_LAYOUT);
	return path;
}

static int
keep_maps(struct bpf_object *object, const char *pins)
{
	const int cpus = libbpf_num_possible_cpus();
	int error = cpus < 0 ? cpus : 0;

	for (size_t i = 0; error == 0 && i < COUNT(kept_maps); i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(object, kept_maps[i].name);
		char path[PATH_MAX];

		if (kept_maps[i].entries > 0)
			error = bpf_map__set_max_entries(
			    map, kept_maps[i].entries + ENTRIES_PER_CPU * (uint32_t)cpus);
		if (error == 0 && pins != NULL)
			error = bpf_map__set_pin_path(map, map_path(pins, kept_maps[i].name, path));
	}
	return error;
}

int
wire_load(
    struct loader *loader, const char *pins, struct bpf_object **object, struct wire_maps *maps)
{
	int error = loader_open_object(loader, wire_object(), object);

	if (error != 0)
		return error;
	if ((error = keep_maps(*object, pins)) != 0 ||
	    (error = bpf_map__set_max_entries(
	         bpf_object__find_map_by_name(*object, "values"), 2 * RUNTIME_ENTRIES_MAX)) != 0 ||
	    (error = bpf_object__load(*object)) != 0)
		return loader_fail(loader, error, "cannot load the egress filter");
	*maps = (struct wire_maps){ bpf_object__find_map_fd_by_name(*object, "state"),
		bpf_object__find_map_fd_by_name(*object, "plans"),
		bpf_object__find_map_fd_by_name(*object, "values"),
		bpf_object__find_map_fd_by_name(*object, "pod") };
	return 0;
}

static const char *
link_path(const struct wire_pod *pod, const char *program, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s", pod->pins, program);
	return path;
}

static int
attach(struct loader *loader, const struct wire_pod *pod, const struct bpf_program *program)
{
	char path[PATH_MAX];
	int link = bpf_obj_get(link_path(pod, bpf_program__name(program), path)), error = link;

	if (link >= 0) {
		error = bpf_link_update(link, bpf_program__fd(program), NULL);
		close(link);
	}
	if (error == 0)
		return 0;
	if (error != -ENOENT && error != -ENOLINK)
		return loader_fail(loader, error, "cannot replace the egress filter");
	link = bpf_link_create(bpf_program__fd(program), pod->cgroup,
	    bpf_program__expected_attach_type(program), NULL);
	if (link < 0)
		return loader_fail(loader, link, "cannot attach the egress filter to the cgroup");
	error = loader_pin(loader, link, path);
	close(link);
	return error;
}

static int
set_stamp(struct loader *loader, int fd, uint64_t stamp)
{
	const uint32_t only = 0;
	struct wire_state state;
	int error = bpf_map_lookup_elem(fd, &only, &state);

	state.stamp = stamp;
	if (error == 0)
		error = bpf_map_update_elem(fd, &only, &state, BPF_ANY);
	return error != 0 ? loader_fail(loader, error, "cannot stamp the egress filter") : 0;
}

static int
install(struct loader *loader, const struct wire_pod *pod, const struct runtime_plan *plan,
    uint64_t stamp)
{
	static bool proved;
	struct bpf_object *object = NULL;
	struct wire_maps maps = { -1, -1, -1, -1 };
	char path[PATH_MAX];
	const bool first = access(link_path(pod, "wire_egress", path), F_OK) != 0;
	/* A pinned link was made after a proof, and in this same kernel. */
	int error = first && !proved ? wire_prove(loader, pod->cgroup) : 0;

	proved |= first && error == 0;
	if (error == 0)
		error = wire_load(loader, pod->pins, &object, &maps);
	if (error == 0)
		error = wire_write_plan(loader, &maps, pod->id, plan);
	/* Until all are replaced, the programs are no one build's. */
	if (error == 0)
		error = set_stamp(loader, maps.state, 0);
	for (size_t i = 0; error == 0 && i < COUNT(programs); i++)
		error = attach(loader, pod, bpf_object__find_program_by_name(object, programs[i]));
	if (error == 0)
		error = set_stamp(loader, maps.state, stamp);
	for (size_t i = 0; error != 0 && first && i < COUNT(programs); i++)
		unlink(link_path(pod, programs[i], path));
	bpf_object__close(object);
	return error;
}

static int
open_map(const struct wire_pod *pod, const char *name)
{
	char path[PATH_MAX];

	return bpf_obj_get(map_path(pod->pins, name, path));
}

int
wire_apply(struct loader *loader, const struct wire_pod *pod, const struct runtime_plan *plan)
{
	const struct wire_maps maps = { open_map(pod, "state"), open_map(pod, "plans"),
		open_map(pod, "values"), open_map(pod, "pod") };
	const int opened[] = { maps.state, maps.plans, maps.values, maps.pod };
	/* Programs are bound to one ring. */
	const uint64_t stamp = loader_stamp(wire_object()) + loader->ring_id;
	const uint32_t only = 0;
	struct wire_state state;
	const bool current = maps.state >= 0 &&
	    bpf_map_lookup_elem(maps.state, &only, &state) == 0 && state.stamp == stamp;
	const int error = current ? wire_write_plan(loader, &maps, pod->id, plan)
	                          : install(loader, pod, plan, stamp);

	for (size_t i = 0; i < COUNT(opened); i++) {
		if (opened[i] >= 0)
			close(opened[i]);
	}
	return error;
}
