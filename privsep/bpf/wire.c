/*
 * Each plan gets new programs, which take over the pod's pinned maps, and then its pinned links. So
 * a change of plan and an upgrade are the same step, and no packet meets half a plan.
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
		if (error != 0 || pins == NULL)
			continue;
		snprintf(path, sizeof(path), "%s/%s-%d", pins, kept_maps[i].name, WIRE_LAYOUT);
		error = bpf_map__set_pin_path(map, path);
	}
	return error;
}

int
wire_load(struct loader *loader, const struct wire_pod *pod, const struct runtime_plan *plan,
    struct bpf_object **object)
{
	int error = loader_open_object(loader, wire_object(), object);

	if (error != 0)
		return error;
	if ((error = keep_maps(*object, pod->pins)) != 0 ||
	    (error = wire_plan_declare(*object, pod->id, plan)) != 0 ||
	    (error = bpf_object__load(*object)) != 0)
		loader_fail(loader, error, "cannot load the egress filter");
	else if ((error = wire_plan_fill(*object, plan)) != 0)
		loader_fail(loader, error, "cannot give the egress filter its plan");
	if (error != 0) {
		bpf_object__close(*object);
		*object = NULL;
	}
	return error;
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

int
wire_apply(struct loader *loader, const struct wire_pod *pod, const struct runtime_plan *plan)
{
	static bool proved;
	struct bpf_object *object = NULL;
	char path[PATH_MAX];
	const bool first = access(link_path(pod, "wire_egress", path), F_OK) != 0;
	/* A pinned link was made after a proof, and in this same kernel. */
	int error = first && !proved ? wire_prove(loader, pod->cgroup) : 0;

	proved |= first && error == 0;
	if (error == 0)
		error = wire_load(loader, pod, plan, &object);
	for (size_t i = 0; error == 0 && i < COUNT(programs); i++)
		error = attach(loader, pod, bpf_object__find_program_by_name(object, programs[i]));
	for (size_t i = 0; error != 0 && first && i < COUNT(programs); i++)
		unlink(link_path(pod, programs[i], path));
	bpf_object__close(object);
	return error;
}
