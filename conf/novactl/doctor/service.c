/* novad as a service: its systemd unit, the one that is running, and their limits. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/doctor/doctor.h"

#define BACKLOG_LEAST 1024
#define DROP_IN(name) \
	"copy samples/" name " from the documentation to /etc/systemd/system/novad.service.d/; " \
	"then systemctl daemon-reload, and restart novad"

static const char *
setting(const char *unit, const char *name)
{
	const char *value = host_field(unit, doctor_text("%s=", name));

	return value != NULL ? value : "";
}

static bool
is_set(const char *unit, const char *name, const char *value)
{
	return strcmp(setting(unit, name), value) == 0;
}

/* Is the path beneath one of the words, each of which follows the prefix? */
static bool
is_beneath_any(const char *path, const char *prefix, const char *words)
{
	while (*(words += strspn(words, " -+")) != '\0') {
		const size_t length = strcspn(words, " ");
		const char *folder =
		    doctor_text("%s%.*s/", prefix, (int)length - (words[length - 1] == '/'), words);

		if (strncmp(doctor_text("%s/", path), folder, strlen(folder)) == 0)
			return true;
		words += length;
	}
	return false;
}

/* The first place that novad writes to and the unit keeps read-only, or NULL. */
static const char *
find_unwritable(const char *unit, const struct config *config)
{
	static const char *const writable[][2] = { { "ReadWritePaths", "" },
		{ "StateDirectory", "/var/lib/" }, { "RuntimeDirectory", "/run/" },
		{ "LogsDirectory", "/var/log/" } };
	char vsock[CONFIG_PATH_SIZE];
	const char *const paths[] = { config->state_dir, config->run_dir,
		host_parent(config->audit_log),
		doctor_text("%s", config_vsock_dir(config, vsock)) };

	for (size_t i = 0; i < COUNT(paths) && is_set(unit, "ProtectSystem", "strict"); i++) {
		bool found = false;

		for (size_t j = 0; j < COUNT(writable); j++)
			found |=
			    is_beneath_any(paths[i], writable[j][1], setting(unit, writable[j][0]));
		if (!found)
			return paths[i];
	}
	return NULL;
}

/* It goes by the settings in force, so a drop-in may have any name. */
static void
judge_unit(const char *unit, const struct patient *patient)
{
	const bool may_unshare = is_set(unit, "RestrictNamespaces", "no") &&
	    host_lists(setting(unit, "CapabilityBoundingSet"), "cap_sys_admin");
	const char *unwritable = find_unwritable(unit, &patient->config);

	if (is_set(unit, "NeedDaemonReload", "yes"))
		doctor_lack(WEIGHT_WARNING, "unit",
		    "its files have changed since systemd read them", "systemctl daemon-reload");
	if (patient->places_pods &&
	    !(may_unshare && is_set(unit, "Delegate", "yes") &&
	        is_set(unit, "KillMode", "process")))
		doctor_lack(WEIGHT_MISSING, "unit-placed",
		    "novad.service forbids what a director's pods need", DROP_IN("placed.conf"));
	else if (patient->places_pods)
		doctor_pass("unit-placed", "novad.service lets it start pods");
	if (patient->config.vpc.underlay != 0 &&
	    !(may_unshare && is_set(unit, "PrivateMounts", "no") &&
	        is_set(unit, "ProtectSystem", "no")))
		doctor_lack(WEIGHT_MISSING, "unit-vpc", "novad.service forbids what VPCs need",
		    DROP_IN("vpc.conf"));
	else if (patient->config.vpc.underlay != 0)
		doctor_pass("unit-vpc", "novad.service lets it make VPCs");
	if (unwritable != NULL)
		doctor_lack(WEIGHT_MISSING, "unit-paths",
		    doctor_text("novad.service cannot write to %s", unwritable),
		    doctor_text("make that folder; then systemctl edit novad, and add "
		                "ReadWritePaths=%s under [Service]",
		        unwritable));
	else
		doctor_pass("unit-paths", "novad.service can write to the config's folders");
}

static void
check_unit(struct patient *patient)
{
	static const char *const folders[] = { "/usr/bin", "/bin", NULL };
	const char *const arguments[] = { host_find(folders, "systemctl"), "show", "novad.service",
		NULL };
	const char *unit;

	/* As sd_booted(3) tells. */
	if (access("/run/systemd/system", F_OK) != 0 || arguments[0] == NULL)
		return;
	if (!host_run(arguments, &unit)) {
		doctor_lack(WEIGHT_WARNING, "unit", unit, "see why \"systemctl show novad\" fails");
	} else if (!is_set(unit, "LoadState", "loaded")) {
		doctor_lack(WEIGHT_UNUSED, "unit", "systemd has no novad.service that it can start",
		    "install the package, or \"make install\"; then systemctl daemon-reload");
	} else if (strstr(setting(unit, "ExecStart"), doctor_text(" %s ", patient->path)) == NULL) {
		doctor_lack(WEIGHT_UNUSED, "unit", "novad.service runs another config",
		    "systemctl edit --full novad");
	} else {
		judge_unit(unit, patient);
		patient->open_files = is_set(unit, "LimitNOFILE", "infinity")
		    ? (uint64_t)host_sysctl("fs.nr_open")
		    : strtoull(setting(unit, "LimitNOFILE"), NULL, 10);
		patient->open_files_owner = "novad.service";
	}
}

/* The monitor made the socket, so it is the peer. Returns 0 if its pid is not ours to see. */
static pid_t
find_monitor(const struct channel *channel)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);

	return getsockopt(channel->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

static bool
runs_another_file(pid_t monitor)
{
	struct stat running, installed;

	return stat(doctor_text("/proc/%d/exe", monitor), &running) == 0 &&
	    stat(host_installed("sbin/novad"), &installed) == 0 &&
	    (running.st_dev != installed.st_dev || running.st_ino != installed.st_ino);
}

static const char *
installed_version(void)
{
	const char *const arguments[] = { host_installed("sbin/novad"), "--version", NULL };
	const char *said;
	const char *version = host_run(arguments, &said) ? host_field(said, "novad ") : NULL;

	return version != NULL ? version : NOVA_VERSION;
}

static void
judge_daemon(pid_t monitor)
{
	const char *version = installed_version();
	struct node_status status;

	if (command_fetch_status(&status) != 0)
		doctor_lack(WEIGHT_WARNING, "novad", "it is running, but gave no status",
		    "see its log; if it is of another version, novactl upgrade");
	else if (strcmp(status.version, version) != 0)
		doctor_lack(WEIGHT_WARNING, "novad",
		    doctor_text("%s is running, and %s is installed", status.version, version),
		    "novactl upgrade");
	else if (runs_another_file(monitor))
		doctor_lack(WEIGHT_WARNING, "novad",
		    doctor_text("the one that is running is not %s", host_installed("sbin/novad")),
		    "novactl upgrade");
	else if (status.unready[0] != '\0')
		doctor_lack(WEIGHT_WARNING, "novad",
		    doctor_text("it is not ready: %s", status.unready),
		    "see novactl status, and its log");
	else
		doctor_pass("novad", doctor_text("%s is running, and ready", version));
}

static void
check_daemon(struct patient *patient)
{
	struct channel channel;
	struct rlimit files;

	if (strcmp(novactl_socket, CONTROL_SOCKET_DEFAULT) == 0)
		novactl_socket = doctor_text("%s/" CONTROL_SOCKET, patient->config.run_dir);
	const int error = novactl_connect_at_once(&channel);

	if (error == -ENOENT || error == -ECONNREFUSED || error == -ENOTDIR) {
		doctor_lack(WEIGHT_UNUSED, "novad",
		    doctor_text("none answers at %s", novactl_socket),
		    doctor_text("systemctl enable --now novad, or novad -f %s", patient->path));
		return;
	}
	if (error != 0) {
		doctor_lack(WEIGHT_WARNING, "novad",
		    doctor_text("cannot reach %s: %s", novactl_socket, strerror(-error)),
		    error == -EACCES ? AS_ROOT : "see novad's log");
		return;
	}
	const pid_t monitor = find_monitor(&channel);

	channel_close(&channel);
	if (monitor > 0 && prlimit(monitor, RLIMIT_NOFILE, NULL, &files) == 0) {
		patient->open_files = files.rlim_max;
		patient->open_files_owner = "the running novad";
	}
	judge_daemon(monitor);
}

/* A worker holds two descriptors for each call, and a pod at its cap should not use them all. */
static void
check_open_files(const struct patient *patient)
{
	const uint64_t wanted = 4 * (uint64_t)patient->config.limits.pod.connections;
	struct rlimit own = { 0 };

	getrlimit(RLIMIT_NOFILE, &own);
	const bool known = patient->open_files != 0;
	const uint64_t limit = known ? patient->open_files : own.rlim_max;
	const char *detail = doctor_text("%s may open %ju",
	    known ? patient->open_files_owner : "a novad started from here", (uintmax_t)limit);

	if (limit >= wanted)
		doctor_pass("open-files", detail);
	else
		doctor_lack(WEIGHT_WARNING, "open-files",
		    doctor_text("%s, too few for a pod's %u connections", detail,
		        patient->config.limits.pod.connections),
		    doctor_text(
		        "start it with LimitNOFILE= or \"ulimit -Hn\" at %ju or more, or lower "
		        "limits.connections",
		        (uintmax_t)wanted));
}

static void
check_backlog(void)
{
	const int64_t backlog = host_sysctl("net.core.somaxconn");
	const char *detail = doctor_text("net.core.somaxconn is %jd", (intmax_t)backlog);

	if (backlog >= BACKLOG_LEAST)
		doctor_pass("backlog", detail);
	else if (backlog >= 0)
		doctor_lack(WEIGHT_WARNING, "backlog",
		    doctor_text("%s, so few callers can wait while a worker restarts", detail),
		    "sysctl -w net.core.somaxconn=4096, and keep that in /etc/sysctl.d");
}

void
check_service(struct patient *patient)
{
	check_unit(patient);
	check_daemon(patient);
	check_open_files(patient);
	check_backlog();
}
