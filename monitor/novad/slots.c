#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "monitor/helper/path.h"
#include "monitor/novad/novad.h"
#include "privsep/log.h"

#define STORED(name) .stored = { name, name ".spare", name ".damaged" }, .next = name ".next"

/* The slots that are not here are nova-open's. */
static const struct slot_rule {
	uint32_t roles;
	int names;
	const char *stored[SLOT_COPIES], *next; /* in state_dir; "next" has what is to come */
	const char *secret;                     /* or its name in secrets_dir, if it is fixed */
	const int *held;                        /* or the descriptor */
} rules[SLOTS_MAX] = {
	[SLOT_ENDPOINTS] = { FROM_ENGINE, STORED("endpoints") },
	[SLOT_AUTHORITY] = { FROM_KEEPER, STORED("authority.pem") },
	[SLOT_SECRET] = { FROM_KEEPER, .names = 2 },
	[SLOT_FIRST_CONFIG] = { FROM_ENGINE, .held = &monitor.first_config },
	[SLOT_KEPT] = { FROM_ENGINE, .held = &monitor.kept },
	[SLOT_PROXY_PASSWORD] = { FROM_DIALER, .secret = "upstream_proxy" },
	[SLOT_BUNDLE] = { FROM_ENGINE, STORED("bundle.tar.gz") },
	[SLOT_BUNDLE_REVISION] = { FROM_ENGINE, STORED("bundle.revision") },
	[SLOT_DIRECTIVES] = { FROM_ENGINE, STORED("directives") },
	[SLOT_NODE_KEY] = { FROM_KEEPER, STORED("node.pem") },
	[SLOT_SVIDS] = { FROM_KEEPER, STORED("svids") },
};

static int
handle(uint32_t type, const struct slot_rule *rule, const char *stored, const char *path)
{
	const int folder = monitor.state_dir;

	if (stored != NULL ? folder < 0 : type != REQUEST_OPEN)
		return OUT_OF_BOUNDS;
	if (type == REQUEST_CREATE) {
		unlinkat(folder, rule->next, 0);
		return or_errno(openat(folder, rule->next, PATH_CREATE_FLAGS, 0600));
	}
	if (type == REQUEST_COMMIT)
		return or_errno(
		    renameat(folder, rule->next, folder, stored) != 0 ? -1 : fsync(folder));
	if (stored != NULL)
		return path_regular(openat(folder, stored, PATH_READ_FLAGS), false);
	if (rule->held != NULL)
		return *rule->held < 0 ? -ENOENT : or_errno(dup(*rule->held));
	return path_open_beneath(monitor.bounds.secrets_dir, rule->names > 0 ? path : rule->secret);
}

int
slots_handle(struct process *from, struct message *request)
{
	char path[PATH_MAX] = "";
	uint32_t slot;

	message_get_u32(request, &slot);
	const int names = path_get_names(request, path);
	if (names < 0)
		return names;
	const struct slot_rule *rule = &rules[slot % SLOTS_MAX];
	if (slot >= SLOTS_END || (rule->roles & 1U << from->role) == 0 || names != rule->names)
		return OUT_OF_BOUNDS;
	return handle(request->type, rule, rule->stored[slot / SLOTS_MAX], path);
}

void
slots_make_parents(const char *path)
{
	char parent[PATH_MAX];

	for (const char *end = path; (end = strchr(end + 1, '/')) != NULL && end[1] != '\0';) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(end - path), path);
		mkdir(parent, 0755);
	}
}

int
slots_open_audit_log(void)
{
	const char *path = monitor.bounds.audit_log;

	slots_make_parents(path);
	const int fd =
	    open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0640);
	if (fd < 0) {
		log_info("cannot open the audit log %s: %s", path, strerror(errno));
		return -1;
	}
	close(monitor.audit_log);
	monitor.audit_log = fd;
	return 0;
}
