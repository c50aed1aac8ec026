#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "privsep/bpf/hooks_plan.h"

#define PLANS_PIN HOOKS_PINS "/plans-" HOOKS_LAYOUT
#define STAMP_LINK HOOKS_PINS "/stamp" /* says which programs the pinned links have */
#define STAMP_SIZE 48

LOADER_EMBED(hooks)

static const char *const link_pins[HOOKS_LINKS] = { HOOKS_PINS "/open", HOOKS_PINS "/exec",
	HOOKS_PINS "/trace" };

static const struct way {
	enum hooks_kind kind;
	enum hooks_proof proof;
	const char *name, *programs[HOOKS_LINKS];
} ways[] = {
	{ HOOKS_LSM, PROOF_LSM, "BPF LSM", { "lsm_open", "lsm_exec", "trace_exec" } },
	{ HOOKS_FMOD_RET, PROOF_FMOD_RET, "fmod_ret",
	    { "fmod_ret_open", "fmod_ret_exec", "trace_exec" } },
};

static int
load(struct hooks *hooks, const struct way *way, struct bpf_object *object)
{
	struct bpf_map *plans = bpf_object__find_map_by_name(object, "plans");
	struct bpf_program *program = NULL;
	int error = hooks->plans >= 0 ? bpf_map__reuse_fd(plans, hooks->plans) : 0;

	while ((program = bpf_object__next_program(object, program)) != NULL)
		bpf_program__set_autoload(program, false);
	for (size_t i = 0; i < HOOKS_LINKS; i++)
		bpf_program__set_autoload(
		    bpf_object__find_program_by_name(object, way->programs[i]), true);
	if (error == 0)
		error = bpf_object__load(object);
	if (error == 0 && hooks->plans < 0 &&
	    (hooks->plans = fcntl(bpf_map__fd(plans), F_DUPFD_CLOEXEC, 0)) < 0)
		error = -errno;
	if (error != 0)
		return loader_fail(hooks->loader, error, "cannot load the programs for %s%s",
		    way->name,
		    access("/sys/kernel/btf/vmlinux", R_OK) != 0 ? " (the kernel has no BTF)" : "");
	for (size_t i = 0; i < HOOKS_LINKS; i++) {
		program = bpf_object__find_program_by_name(object, way->programs[i]);
		hooks->links[i] = bpf_raw_tracepoint_open(NULL, bpf_program__fd(program));
		if (hooks->links[i] < 0)
			return loader_fail(hooks->loader, hooks->links[i], "cannot attach %s",
			    bpf_program__section_name(program));
	}
	return 0;
}

static void
close_links(struct hooks *hooks)
{
	for (size_t i = 0; i < HOOKS_LINKS; i++) {
		if (hooks->links[i] >= 0)
			close(hooks->links[i]);
		hooks->links[i] = -1;
	}
}

static void
make_stamp(const struct way *way, char stamp[STAMP_SIZE])
{
	snprintf(stamp, STAMP_SIZE, "%s %016" PRIx64, way->name, loader_stamp(hooks_object()));
}

static bool
is_pinned(const struct hooks *hooks, const struct way *way)
{
	char stamp[STAMP_SIZE], found[STAMP_SIZE] = "";

	for (size_t i = 0; i < HOOKS_LINKS; i++) {
		if (!hooks->loader->pinned || access(link_pins[i], F_OK) != 0)
			return false;
	}
	make_stamp(way, stamp);
	return hooks->plans >= 0 && readlink(STAMP_LINK, found, sizeof(found) - 1) > 0 &&
	    strcmp(found, stamp) == 0;
}

/* Each link takes the place of an earlier build's, which has been in force until then. */
static int
pin(struct hooks *hooks, const struct way *way)
{
	char stamp[STAMP_SIZE];

	make_stamp(way, stamp);
	mkdir(HOOKS_PINS, 0700);
	unlink(STAMP_LINK);
	int error = loader_pin(hooks->loader, hooks->plans, PLANS_PIN);

	for (size_t i = 0; error == 0 && i < HOOKS_LINKS; i++)
		error = loader_pin(hooks->loader, hooks->links[i], link_pins[i]);
	if (error == 0 && symlink(stamp, STAMP_LINK) != 0)
		error = loader_fail(hooks->loader, -errno, "cannot make " STAMP_LINK);
	return error;
}

static int
attach(struct hooks *hooks, const struct way *way)
{
	struct bpf_object *object;
	int error = loader_open_object(hooks->loader, hooks_object(), &object);

	if (error == 0)
		error = load(hooks, way, object);
	bpf_object__close(object);
	if (error == 0)
		error = hooks_prove(hooks, way->proof);
	if (error == 0 && hooks->loader->pinned)
		error = pin(hooks, way);
	if (error != 0 || hooks->loader->pinned)
		close_links(hooks);
	return error;
}

/* A second copy of what is pinned would only hide why the first fails. */
static int
try_way(struct hooks *hooks, const struct way *way, char faults[BPF_FAULT_SIZE])
{
	const int error =
	    is_pinned(hooks, way) ? hooks_prove(hooks, way->proof) : attach(hooks, way);
	const size_t length = strlen(faults);

	if (error == 0)
		hooks->kind = way->kind;
	else
		snprintf(faults + length, BPF_FAULT_SIZE - length, "%s%.200s",
		    length > 0 ? "; " : "", hooks->loader->fault);
	return error;
}

int
hooks_start(struct hooks *hooks, struct loader *loader, enum hooks_kind wanted)
{
	char faults[BPF_FAULT_SIZE] = "";
	int error = -EOPNOTSUPP;

	*hooks = (struct hooks){ loader, HOOKS_NONE, -ENOENT, { -1, -1, -1 } };
	if (wanted >= HOOKS_NONE) {
		snprintf(loader->fault, sizeof(loader->fault),
		    "runtime.hooks is none, so this node judges no open or exec");
		return error;
	}
	if (loader->pinned && (hooks->plans = bpf_obj_get(PLANS_PIN)) < 0 &&
	    hooks->plans != -ENOENT)
		return loader_fail(loader, hooks->plans, "cannot open " PLANS_PIN);
	/* What is there already comes first. */
	const size_t first = is_pinned(hooks, &ways[1]) ? 1 : 0;

	for (size_t i = 0; error != 0 && i < COUNT(ways); i++) {
		const struct way *way = &ways[(first + i) % COUNT(ways)];

		if (wanted == HOOKS_AUTO || wanted == way->kind)
			error = try_way(hooks, way, faults);
	}
	if (error != 0) {
		memcpy(loader->fault, faults, sizeof(faults));
		hooks_close(hooks);
	}
	return error;
}

void
hooks_close(struct hooks *hooks)
{
	close_links(hooks);
	if (hooks->plans >= 0)
		close(hooks->plans);
	hooks->plans = -1;
	hooks->kind = HOOKS_NONE;
}

int
hooks_apply(struct hooks *hooks, const struct hooks_pod *pod, const struct runtime_plan *plan)
{
	if (pod->cgroup == ROOT_CGROUP)
		return loader_fail(hooks->loader, -EINVAL, "the root cgroup cannot be a pod's");
	return hooks_plan_install(hooks, pod, plan, PROOF_NONE);
}

int
hooks_remove(struct hooks *hooks, uint64_t cgroup)
{
	const int error = bpf_map_delete_elem(hooks->plans, &cgroup);

	return error == 0 || error == -ENOENT
	    ? 0
	    : loader_fail(hooks->loader, error, "cannot take a plan from the kernel");
}

int
hooks_remove_pinned(struct loader *loader, uint64_t cgroup)
{
	struct hooks hooks = { .loader = loader, .plans = bpf_obj_get(PLANS_PIN) };

	if (hooks.plans < 0)
		return hooks.plans == -ENOENT
		    ? 0
		    : loader_fail(loader, hooks.plans, "cannot open " PLANS_PIN);
	const int error = hooks_remove(&hooks, cgroup);

	close(hooks.plans);
	return error;
}

bool
hooks_pinned_are_idle(void)
{
	const int plans = bpf_obj_get(PLANS_PIN);
	uint64_t cgroup = ROOT_CGROUP;

	if (plans < 0)
		return plans == -ENOENT;
	bpf_map_delete_elem(plans, &cgroup);
	const bool idle = bpf_map_get_next_key(plans, NULL, &cgroup) == -ENOENT;

	close(plans);
	return idle;
}
