#include <stdlib.h>
#include <sys/stat.h>

#include "monitor/bpf/bpf.h"

struct loader loader = { .ring = -1, .losses = -1 };

/* The reply to the present request. */
static struct bpf_reply reply;

static int
begin(const struct message *request)
{
	memset(&reply, 0, sizeof(reply));
	loader.fault[0] = '\0';
	/* A pod's own file system can hold up a look at its links for ever. */
	alarm(BPF_REQUEST_SECONDS);
	return message_end(request) != 0 ? -EBADMSG : 0;
}

static int
finish(int result, struct buffer *more)
{
	reply.hooks = pods_proved();
	reply.ring = loader.ring_id;
	reply.ring_size = loader.ring_size;
	if (result < 0)
		memcpy(reply.fault, loader.fault, strlen(loader.fault));
	store_leave();
	alarm(0);
	buffer_append(more, &reply, sizeof(reply));
	return result;
}

static void
describe(struct cgroup *cgroup)
{
	reply.cgroup = cgroup->id;
	reply.view = cgroup->view;
	memcpy(reply.path, cgroup->path, strlen(cgroup->path));
	cgroup_close(cgroup);
}

static int
handle_find(struct message *request, struct buffer *more)
{
	char path[BPF_CGROUP_SIZE];
	struct cgroup cgroup;

	message_get_string(request, path, sizeof(path));
	if (begin(request) != 0)
		return -EBADMSG;
	const int error = cgroup_open_path(path, &cgroup);

	describe(&cgroup);
	return finish(error, more);
}

static int
apply(uint32_t pod, const char *path, const struct runtime_plan *plan)
{
	struct cgroup cgroup;
	int error =
	    path[0] != '\0' ? cgroup_open_path(path, &cgroup) : cgroup_open_linked(pod, &cgroup);

	if (error == 0)
		error = store_enter(true);
	if (error == 0)
		error = pods_plan(pod, &cgroup, plan, &reply.failed);
	describe(&cgroup);
	return error;
}

static int
handle_plan(struct message *request, struct buffer *more)
{
	struct runtime_plan plan = { 0 };
	char path[BPF_CGROUP_SIZE];
	uint32_t pod;
	int fd;

	message_get_u32(request, &pod);
	message_get_string(request, path, sizeof(path));
	message_get_fd(request, &fd);
	int error = begin(request);

	if (error == 0 && (error = runtime_plan_load(fd, &plan)) != 0)
		loader_fail(&loader, error, "cannot read the plan");
	if (fd >= 0)
		close(fd);
	reply.failed = BEHAVIORS_FILE | BEHAVIORS_WIRE;
	if (error == 0)
		error = pod != 0 ? apply(pod, path, &plan) : OUT_OF_BOUNDS;
	runtime_plan_free(&plan);
	return finish(error, more);
}

static int
handle_remove(struct message *request, struct buffer *more)
{
	uint32_t pod;

	message_get_u32(request, &pod);
	if (begin(request) != 0)
		return -EBADMSG;
	const int error = store_enter(false);

	if (error == -ENOENT)
		return finish(0, more);
	return finish(error != 0 ? error : pods_remove(pod), more);
}

static int
handle_keep(struct message *request, struct buffer *more)
{
	static uint32_t kept[PODS_MAX];
	size_t count = 0;

	while (request->fields > 0 && count < PODS_MAX)
		message_get_u32(request, &kept[count++]);
	if (begin(request) != 0)
		return -EBADMSG;
	const int error = store_enter(false);

	if (error == -ENOENT)
		return finish(0, more);
	return finish(error != 0 ? error : pods_keep(kept, count), more);
}

static int
handle_map(struct message *request, struct buffer *more)
{
	int *map = request->type == BPF_RING ? &loader.ring : &loader.losses;

	if (begin(request) != 0)
		return -EBADMSG;
	int result = store_enter(false);

	if (result == 0 && (result = *map) < 0)
		result = loader_fail(&loader, -ENOENT, "there is no ring");
	*map = -1;
	return finish(result, more);
}

/* The engine never holds the ring, which has pods' arguments in it, unredacted. */
static const struct helper_handler handlers[] = {
	{ BPF_FIND, FROM_ENGINE, handle_find },
	{ BPF_PLAN, FROM_ENGINE, handle_plan },
	{ BPF_REMOVE, FROM_ENGINE, handle_remove },
	{ BPF_KEEP, FROM_ENGINE, handle_keep },
	{ BPF_RING, FROM_OBSERVER, handle_map },
	{ BPF_LOSSES, FROM_OBSERVER, handle_map },
};

int
main(int argc, char **argv)
{
	uint64_t capabilities = HELPER_KEEP(CAP_BPF);

	/* The first two are for the programs, and the next two for pods' roots. */
	if (argc > 1 && strtoul(argv[1], NULL, 10) == ROLE_ENGINE)
		capabilities |= HELPER_KEEP(CAP_PERFMON) | HELPER_KEEP(CAP_NET_ADMIN) |
		    HELPER_KEEP(CAP_SYS_PTRACE) | HELPER_KEEP(CAP_DAC_READ_SEARCH) |
		    (store_needs_mount() ? HELPER_KEEP(CAP_SYS_ADMIN) : 0);
	helper_init("bpf", capabilities, argc, argv);
	umask(077);
	confine();
	_exit(helper_serve(handlers, COUNT(handlers)));
}
