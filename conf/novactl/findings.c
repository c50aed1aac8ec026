/* "novactl findings": the pods' reports, for people and for programs. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/findings/read.h"
#include "conf/findings/write.h"
#include "conf/novactl/commands.h"
#include "conf/novactl/findings_table.h"
#include "conf/runtime/set.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/monitor.h"
#include "privsep/slice.h"

#define FOLLOW_MS 200

/* A file as it was last read. */
struct known {
	struct stat status;
	struct pile findings; /* those that are asked for */
	bool listed, overflowed;
};

struct viewer {
	char path[PATH_MAX + 16];
	const char *wanted[FINDING_TEXTS]; /* NULL stands for any */
	enum behavior behavior;            /* and so does BEHAVIORS */
	bool follow, denied, of_node, damaged;
	struct hash files; /* by name */
	struct pile read, news;
};

static int
take(struct finding *finding, void *context)
{
	struct viewer *viewer = context;
	const struct finding_facts *facts = finding_facts(finding);
	bool wanted = (!viewer->denied || facts->enforced) &&
	    (viewer->behavior == BEHAVIORS || viewer->behavior == facts->behavior);

	for (enum finding_text which = 0; which < FINDING_TEXTS; which++)
		wanted &= viewer->wanted[which] == NULL ||
		    strcmp(viewer->wanted[which], finding_text(finding, which)) == 0;
	if (wanted)
		return pile_replace(&viewer->read, finding);
	finding_free(finding);
	return 0;
}

static void
note_news(struct viewer *viewer, struct known *known)
{
	PILE_FOREACH (entry, &viewer->read) {
		const struct finding *before = pile_find(&known->findings, entry->finding);
		const struct finding_facts *now = finding_facts(entry->finding);

		if ((before == NULL || finding_facts(before)->count != now->count ||
		        finding_facts(before)->last_ms != now->last_ms) &&
		    pile_replace(&viewer->news, finding_copy(entry->finding)) != 0)
			log_fatal("out of memory");
	}
	pile_free(&known->findings);
	known->findings = viewer->read;
	viewer->read = (struct pile){ 0 };
}

static void
read_file(struct viewer *viewer, int fd, const char *name, struct known *known)
{
	struct findings_reader reader = { .take = take, .context = viewer };
	struct buffer text = { 0 };
	int error = file_read(fd, FINDINGS_FILE_MAX, &text);

	if (error == 0)
		error = findings_read(buffer_slice(&text), &reader);
	buffer_free(&text);
	if (error != 0)
		log_warn("%s: %s", name, reader.why[0] != '\0' ? reader.why : strerror(-error));
	viewer->damaged |= error != 0;
	if (reader.dropped > 0 && !known->overflowed && viewer->read.oldest != NULL) {
		log_warn("%s: the report is full; acts left out: %llu", name,
		    (unsigned long long)reader.dropped);
		known->overflowed = true;
	}
	note_news(viewer, known);
}

/* The observer owns the folder, so root follows no link in it and waits on no pipe. */
static int
look_at(struct viewer *viewer, int folder, const char *name)
{
	struct known *known = hash_get(&viewer->files, name, strlen(name));
	const int care = folder != AT_FDCWD ? O_NOFOLLOW | O_NONBLOCK : 0;
	const int fd = openat(folder, name, O_RDONLY | O_NOCTTY | O_CLOEXEC | care);
	struct stat now = { 0 };

	if (fd < 0)
		return -errno;
	if (known == NULL &&
	    ((known = calloc(1, sizeof(*known))) == NULL ||
	        hash_put(&viewer->files, name, strlen(name), known) != 0))
		log_fatal("out of memory");
	fstat(fd, &now);
	if (now.st_ino != known->status.st_ino ||
	    memcmp(&now.st_mtim, &known->status.st_mtim, sizeof(now.st_mtim)) != 0)
		read_file(viewer, fd, name, known);
	if (!viewer->follow)
		pile_free(&known->findings);
	known->status = now;
	known->listed = true;
	close(fd);
	return 0;
}

static void
release(void *known)
{
	pile_free(&((struct known *)known)->findings);
	free(known);
}

static int
look(struct viewer *viewer)
{
	DIR *folder = opendir(viewer->path);

	if (folder == NULL && errno == ENOTDIR)
		return look_at(viewer, AT_FDCWD, viewer->path);
	if (folder == NULL)
		return errno == ENOENT && viewer->of_node ? 0 : -errno;
	for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
		const char *suffix = strrchr(entry->d_name, '.');

		if (suffix == NULL || strcmp(suffix, REPORT_SUFFIX) != 0)
			continue;
		const int error = look_at(viewer, dirfd(folder), entry->d_name);

		if (error != 0 && error != -ENOENT && !viewer->damaged)
			log_warn("%s: %s", entry->d_name, strerror(-error));
		viewer->damaged |= error != 0 && error != -ENOENT;
	}
	closedir(folder);
	HASH_FOREACH (entry, &viewer->files) {
		struct known *known = entry->value;

		if (known->listed)
			known->listed = false;
		else
			release(hash_remove(&viewer->files, entry->key, entry->length));
	}
	return 0;
}

static int
view(struct viewer *viewer)
{
	/* With no events asked for, this reports only that the reader has gone. */
	struct pollfd output = { STDOUT_FILENO, 0, 0 };
	struct findings_table table = { .json = command_json, .endless = viewer->follow };
	int error;

	signal(SIGPIPE, SIG_IGN);
	while ((error = look(viewer)) == 0) {
		findings_table_print(&table, &viewer->news);
		pile_free(&viewer->news);
		if (!viewer->follow || fflush(stdout) != 0 || poll(&output, 1, FOLLOW_MS) > 0)
			break;
	}
	if (error != 0)
		log_info("cannot read %s: %s", viewer->path, strerror(-error));
	hash_free(&viewer->files, release);
	return error != 0 || viewer->damaged ? 1 : 0;
}

static int
take_folder(struct message *reply, void *context)
{
	struct viewer *viewer = context;
	char folder[PATH_MAX];

	message_get_string(reply, folder, sizeof(folder));
	snprintf(viewer->path, sizeof(viewer->path), "%s/" REPORTS_FOLDER, folder);
	return message_end(reply);
}

static bool
choose_behavior(struct viewer *viewer, const char *name)
{
	for (viewer->behavior = 0; viewer->behavior < BEHAVIORS; viewer->behavior++) {
		if (strcmp(name, runtime_behavior_name(viewer->behavior)) == 0)
			return true;
	}
	log_info("there is no behavior \"%s\": it is open, exec, network, protocol or dns", name);
	return false;
}

int
command_findings(int argc, char **argv)
{
	static const struct option options[] = { { "follow", no_argument, NULL, 'f' },
		{ "denied", no_argument, NULL, 'd' }, { "behavior", required_argument, NULL, 'b' },
		{ "policy", required_argument, NULL, 'p' },
		{ "tenant", required_argument, NULL, 't' },
		{ "workload", required_argument, NULL, 'w' },
		{ "from", required_argument, NULL, 'r' }, COMMON_OPTIONS };
	struct viewer viewer = { .behavior = BEHAVIORS, .of_node = true };
	struct message request;

	for (int option; (option = command_option(argc, argv, "f", options)) != -1;) {
		viewer.follow |= option == 'f';
		viewer.denied |= option == 'd';
		viewer.of_node &= option != 'r';
		if (option == 'b' && !choose_behavior(&viewer, optarg))
			return EXIT_USAGE;
		if (option == 'p')
			viewer.wanted[FINDING_POLICY] = optarg;
		if (option == 't' || option == 'w')
			viewer.wanted[option == 't' ? FINDING_TENANT : FINDING_WORKLOAD] = optarg;
		if (option == 'r')
			snprintf(viewer.path, sizeof(viewer.path), "%s", optarg);
	}
	if (argc - optind > 1)
		return command_misused();
	viewer.wanted[FINDING_POD] = argv[optind];
	if (viewer.of_node) {
		message_start(&request, CONTROL_FINDINGS);
		if (command_ask(&request, take_folder, &viewer) != 0)
			return 1;
	}
	return view(&viewer);
}
