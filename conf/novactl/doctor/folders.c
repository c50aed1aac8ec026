/* The installed programs, and the folders and sockets that the config names. */
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "conf/novactl/doctor/doctor.h"

#define ROOM_LEAST ((uint64_t)64 << 20)
#define OTHERS_WRITE (S_IWGRP | S_IWOTH)
#define OTHERS_ANY (S_IWGRP | S_IRWXO)

static void
check_programs(const struct patient *patient)
{
	const struct config *config = &patient->config;
	const bool vm = patient->vm == WEIGHT_MISSING, vpc = config->vpc.underlay != 0;
	const struct {
		bool needed;
		const char *names;
	} groups[] = {
		{ true,
		    "setup reader engine keeper dialer fetcher worker syscalls observer open "
		    "socket switch bpf launch shim relay unpack" },
		{ vm, "vmm vsock" },
		{ config->director.server_count > 0, "liaison place" },
		{ vpc, "links overlay metadata outlet" },
	};
	const char *absent = "";

	for (size_t i = 0; i < COUNT(groups); i++) {
		for (const char *at = groups[i].names; groups[i].needed && *at != '\0';) {
			const size_t length = strcspn(at, " ");
			const char *name = doctor_text("nova-%.*s", (int)length, at);

			if (access(host_helper(name), X_OK) != 0)
				absent = doctor_text("%s %s", absent, name);
			at += length + (at[length] != '\0');
		}
	}
	if (absent[0] == '\0')
		doctor_pass("programs", doctor_text("in %s", host_helper("")));
	else
		doctor_lack(WEIGHT_MISSING, "programs",
		    doctor_text("%s lacks%s", host_helper(""), absent),
		    "install nova-runtime again");
}

/*
 * Gives a warning, and returns true, if others than root have any of these rights. A folder that
 * only holds a file of ours, `held`, may be /tmp or someone's home, which must stay as it is.
 */
static bool
warn_if_exposed(const char *check, const char *path, mode_t rights, const char *held)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return false;
	const mode_t mode = status.st_mode & ALLPERMS;
	const char *move = held != NULL
	    ? doctor_text("keep %s in a folder that only root can change", held)
	    : NULL;

	if (status.st_uid != 0)
		doctor_lack(WEIGHT_WARNING, check,
		    doctor_text("%s belongs to uid %u, and not to root", path, status.st_uid),
		    move != NULL ? move : doctor_text("chown root %s", path));
	else if ((mode & rights) != 0)
		doctor_lack(WEIGHT_WARNING, check,
		    doctor_text("%s has mode %o, so others can %s it", path, mode,
		        (mode & OTHERS_WRITE) != 0 ? "change" : "read"),
		    move != NULL ? move : doctor_text("chmod %o %s", mode & ~rights, path));
	return status.st_uid != 0 || (mode & rights) != 0;
}

static void
check_modes(const struct patient *patient)
{
	if (!warn_if_exposed("modes", patient->path, OTHERS_WRITE, NULL) &&
	    !warn_if_exposed("modes", host_parent(patient->path), OTHERS_WRITE, patient->path) &&
	    !warn_if_exposed("modes", patient->config.policy, OTHERS_WRITE, NULL) &&
	    !warn_if_exposed("modes", patient->config.secrets_dir, OTHERS_ANY, NULL))
		doctor_pass("modes", "the config, the policy and the secrets are root's");
}

/* novad makes what is missing, so the nearest folder that exists must take it. */
static void
check_folder(const char *key, const char *path, mode_t rights, const char *held)
{
	const char *nearest = path;
	const char *move = doctor_text("or name another place as %s", key);
	struct statvfs system = { 0 };
	struct stat status;
	int failed;

	while ((failed = stat(nearest, &status)) != 0 && (errno == ENOENT || errno == ENOTDIR))
		nearest = host_parent(nearest);
	if (failed != 0 || statvfs(nearest, &system) != 0) {
		const bool barred = errno == EACCES;

		doctor_lack(barred ? WEIGHT_WARNING : WEIGHT_MISSING, key,
		    doctor_text("cannot look at %s: %s", nearest, strerror(errno)),
		    barred ? AS_ROOT : doctor_text("mend that, %s", move));
		return;
	}
	const uint64_t room = (uint64_t)system.f_bfree * system.f_frsize;
	const char *space = doctor_text("%s has %ju MiB free", nearest, (uintmax_t)(room >> 20));

	if (!S_ISDIR(status.st_mode))
		doctor_lack(WEIGHT_MISSING, key, doctor_text("%s is not a folder", nearest),
		    doctor_text("move it away, %s", move));
	else if ((system.f_flag & ST_RDONLY) != 0)
		doctor_lack(WEIGHT_MISSING, key,
		    doctor_text("%s is on a read-only file system", nearest),
		    doctor_text("mount it for writing, %s", move));
	else if (system.f_blocks > 0 && room < ROOM_LEAST)
		doctor_lack(room == 0 ? WEIGHT_MISSING : WEIGHT_WARNING, key, space,
		    doctor_text("make room there, %s", move));
	else if (nearest != path)
		doctor_pass(key, doctor_text("novad will make %s", path));
	else if (!warn_if_exposed(key, path, rights, held))
		doctor_pass(key, space);
}

static void
check_agent(const char *key, const char *path, const char *fix)
{
	struct stat status;

	if (path[0] == '\0')
		return;
	const bool found = stat(path, &status) == 0;

	if (found && S_ISSOCK(status.st_mode))
		doctor_pass(key, path);
	else if (!found && errno == EACCES)
		doctor_lack(WEIGHT_WARNING, key, doctor_text("cannot look at %s", path), AS_ROOT);
	else
		doctor_lack(WEIGHT_MISSING, key, doctor_text("there is no socket %s", path), fix);
}

static void
check_membership(const struct config *config)
{
	const char *key = doctor_text("%s/node.pem", config->state_dir);
	const char *token = doctor_text("%s/" CONFIG_DIRECTOR_FOLDER "/token", config->secrets_dir);
	char host[HOST_SIZE] = "", name[HOST_SIZE];

	gethostname(host, sizeof(host) - 1);
	if (access(token, F_OK) == 0)
		doctor_pass("director", "the node has a token");
	else if (access(key, F_OK) == 0)
		doctor_pass("director", "the node has a key");
	else if (errno == EACCES || geteuid() != 0)
		doctor_lack(WEIGHT_WARNING, "director", "cannot look for the node's key", AS_ROOT);
	else
		doctor_lack(WEIGHT_MISSING, "director", "the node has not joined, and has no token",
		    doctor_text("put the output of \"novactl token create node:%s\" in %s",
		        config_fleet_name(config, host, name), token));
}

void
check_files(const struct patient *patient)
{
	const struct config *config = &patient->config;

	check_programs(patient);
	check_modes(patient);
	check_folder("state_dir", config->state_dir, OTHERS_ANY, NULL);
	check_folder("run_dir", config->run_dir, OTHERS_WRITE, NULL);
	check_folder("audit_log", host_parent(config->audit_log), S_IWOTH, config->audit_log);
	check_agent(
	    "spire", config->spire_socket, "start the SPIRE agent, with its admin socket there");
	check_agent("endpoint_stream", config->endpoint_stream, "start the agent that serves it");
	if (config->director.server_count > 0)
		check_membership(config);
}
