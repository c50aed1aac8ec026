/* The command line of "novactl run". */
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/config/vm_read.h"
#include "conf/image/rootfs.h"
#include "conf/novactl/novactl.h"
#include "conf/novactl/run/run.h"
#include "privsep/log.h"
#include "privsep/slice.h"

static const struct manner {
	const char *name, *synopsis, *help, *letters;
	size_t skipped; /* of long_options */
} manners[] = {
	{ "run", "usage: novactl run [OPTION]... WORKLOAD -- COMMAND [ARGUMENT]...\n",
	    "Runs the command as a new pod of that workload. See novactl-run(8).\n\n",
	    "+:m:v:e:w:p:s:dith", 3 },
	{ "profile record",
	    "usage: novactl profile record [OPTION]... -o FILE WORKLOAD -- COMMAND [ARGUMENT]...\n",
	    "Runs the command as a new pod, and proposes a profile for all that it did.\n"
	    "See nova-syscalls(7).\n\n"
	    "  -o, --output FILE                   where to write the proposal\n"
	    "      --from FILE                     add to this profile, which may be the same file\n"
	    "      --risks                         propose the refused calls of the risk list too\n",
	    "+:m:v:e:w:p:s:o:dith", 0 },
}, *manner;

static const char help[] =
    "      --sandbox vm|namespace          the kind of sandbox, if not the node's default\n"
    "  -m, --memory SIZE                   a microVM's memory, such as 512m or 2g\n"
    "      --cpus NUMBER                   a microVM's processors\n"
    "  -d, --detach                        print the pod's name, and leave it running\n"
    "  -i, -t, --rm                        with -d: open input, a terminal, no record kept\n"
    "      --no-log                        without -d: keep no output for \"novactl logs\"\n"
    "  -v, --volume HOST:GUEST[:ro]        show a file or folder of the host\n"
    "  -e, --env NAME[=VALUE]              set a variable, or pass on your own\n"
    "  -w, --workdir FOLDER                start there instead of in " RUN_HOME "\n"
    "      --image PATH[:TAG][@DIGEST]     a root folder, or an OCI layout or archive;\n"
    "                                      COMMAND may then be left out\n"
    "      --entrypoint PROGRAM            run this in place of the image's entrypoint\n"
    "      --name NAME                     name the pod\n"
    "  -p, --publish [ADDR:][LOCAL:]PORT   forward a port of the host, around ingress policy\n";

static const struct option long_options[] = {
	{ "output", required_argument, NULL, 'o' },
	{ "from", required_argument, NULL, 'F' },
	{ "risks", no_argument, NULL, 'K' },
	{ "sandbox", required_argument, NULL, 'S' },
	{ "memory", required_argument, NULL, 'm' },
	{ "cpus", required_argument, NULL, 'C' },
	{ "volume", required_argument, NULL, 'v' },
	{ "env", required_argument, NULL, 'e' },
	{ "workdir", required_argument, NULL, 'w' },
	{ "image", required_argument, NULL, 'I' },
	{ "entrypoint", required_argument, NULL, 'E' },
	{ "name", required_argument, NULL, 'N' },
	{ "publish", required_argument, NULL, 'p' },
	{ "detach", no_argument, NULL, 'd' },
	{ "no-log", no_argument, NULL, 'L' },
	{ "interactive", no_argument, NULL, 'i' },
	{ "tty", no_argument, NULL, 't' },
	{ "rm", no_argument, NULL, 'R' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static _Noreturn void
misuse(const char *option, const char *value, const char *cause)
{
	log_info("%s \"%s\": %s", option, value, cause);
	fputs(manner->synopsis, stderr);
	exit(EXIT_USAGE);
}

/* Drops empty and "." names. Returns NULL for a path that is relative, too long, or has "..". */
static char *
clean_path(const char *path)
{
	char clean[PATH_MAX];
	size_t used = 0;

	if (path[0] != '/' || strlen(path) >= sizeof(clean))
		return NULL;
	while (*path != '\0') {
		const struct slice name = { path + 1, strcspn(path + 1, "/") };

		if (slice_equal(name, SLICE("..")))
			return NULL;
		if (name.length > 0 && !slice_equal(name, SLICE("."))) {
			memcpy(clean + used, path, name.length + 1);
			used += name.length + 1;
		}
		path += name.length + 1;
	}
	return run_format("%.*s", (int)used, clean);
}

static void
add_volume(struct run_options *options, const char *text)
{
	char *fields = run_format("%s", text), *mode = fields;
	const char *host = strsep(&mode, ":"), *guest = strsep(&mode, ":");
	struct volume volume = { .readonly = mode != NULL && strcmp(mode, "ro") == 0 };
	size_t place = options->volume_count;

	if (place == RUN_VOLUMES_MAX)
		misuse("--volume", text, "a pod has at most 64 volumes");
	if (host[0] == '\0' || guest == NULL ||
	    (mode != NULL && !volume.readonly && strcmp(mode, "rw") != 0))
		misuse("--volume", text, "expected HOST:GUEST or HOST:GUEST:ro");
	volume.guest = clean_path(guest);
	if (volume.guest == NULL)
		misuse("--volume", text, "GUEST must be an absolute path without \"..\"");
	if (volume.guest[0] == '\0' || rootfs_is_within(volume.guest, "/proc") ||
	    rootfs_is_within(volume.guest, "/dev/pts") || strcmp(volume.guest, "/dev") == 0)
		misuse("--volume", text, "the sandbox needs its own /, /proc, /dev and /dev/pts");
	volume.host = realpath(host, NULL);
	if (volume.host == NULL)
		run_fail("--volume \"%s\": %s: %s", text, host, strerror(errno));
	free(fields);

	/* In this order a folder comes before all that lies in it. */
	for (; place > 0 && strcmp(options->volumes[place - 1].guest, volume.guest) >= 0; place--) {
		if (strcmp(options->volumes[place - 1].guest, volume.guest) == 0)
			misuse("--volume", text, "another volume has the same GUEST");
		options->volumes[place] = options->volumes[place - 1];
	}
	options->volumes[place] = volume;
	options->volume_count++;
}

static void
set_workdir(struct run_options *options, const char *text)
{
	char *clean = clean_path(text);

	if (clean == NULL)
		misuse("--workdir", text, "expected an absolute path without \"..\"");
	snprintf(options->workdir, sizeof(options->workdir), "%s", clean[0] == '\0' ? "/" : clean);
	free(clean);
}

static void
add_published(struct run_options *options, const char *text)
{
	if (options->published_count == RUN_PUBLISHED_MAX)
		misuse("--publish", text, "a pod has at most 128 published ports");
	struct forward *published = &options->published[options->published_count++];
	const char *fault = port_parse(text, PORT_DEFAULT_ADDRESS, published);

	if (fault != NULL)
		misuse("--publish", text, fault);
	if (published->local_port == 0)
		misuse("--publish", text, "name the host's port, or have port-forward choose one");
}

static void
take_option(struct run_options *options, int letter, const char *word)
{
	switch (letter) {
	case 'S':
		if (strcmp(optarg, "vm") != 0 && strcmp(optarg, "namespace") != 0)
			misuse("--sandbox", optarg, "expected vm or namespace");
		options->sandbox = optarg;
		break;
	case 'm':
		if (config_parse_memory(optarg, &options->memory) != 0)
			misuse("--memory", optarg, "expected " VM_MEMORY_ADVICE);
		break;
	case 'C':
		if (config_parse_cpus(optarg, &options->cpus) != 0)
			misuse("--cpus", optarg, "expected " VM_CPUS_ADVICE);
		break;
	case 'v':
		add_volume(options, optarg);
		break;
	case 'e':
		if (!variables_add_option(&options->variables, optarg))
			misuse("--env", optarg, "expected NAME or NAME=VALUE");
		break;
	case 'w':
		set_workdir(options, optarg);
		break;
	case 'I':
		options->image_name = optarg;
		break;
	case 'E':
		options->entrypoint = optarg;
		break;
	case 'N':
		options->name = optarg;
		break;
	case 'o':
		options->output = optarg;
		break;
	case 'F':
		options->earlier = optarg;
		break;
	case 'p':
		add_published(options, optarg);
		break;
	case 's':
		novactl_socket = optarg;
		break;
	case 'h':
		printf("%s%s%s", manner->synopsis, manner->help, help);
		exit(0);
	case ':':
		misuse("option", word, "it needs a value");
	case '?':
		misuse(
		    "option", word, run_format("unknown; see \"novactl %s --help\"", manner->name));
	default:
		options->detach |= letter == 'd';
		options->interactive |= letter == 'i';
		options->terminal |= letter == 't';
		options->remove |= letter == 'R';
		options->no_log |= letter == 'L';
		options->takes_risks |= letter == 'K';
		break;
	}
}

static bool
read_options(int argc, char **argv, struct run_options *options)
{
	optind = 0;
	for (;;) {
		const char *word = argv[optind > 0 ? optind : 1];
		const int letter =
		    getopt_long(argc, argv, manner->letters, long_options + manner->skipped, NULL);

		if (letter == -1)
			return optind < argc;
		take_option(options, letter, word);
	}
}

void
options_parse(int argc, char **argv, bool recording, struct run_options *options)
{
	*options = (struct run_options){ .sandbox = "", .name = "", .recording = recording };
	manner = &manners[recording ? 1 : 0];
	if (!read_options(argc, argv, options))
		misuse("command", manner->name, "name a workload, and a command to run as it");
	/* Options may follow the workload too. */
	argc -= optind;
	argv += optind;
	options->workload = argv[0];
	if (!read_options(argc, argv, options) && options->image_name == NULL &&
	    options->entrypoint == NULL)
		misuse("workload", options->workload, "give a command to run, after \"--\"");
	if (recording && (options->output == NULL || options->output[0] == '\0'))
		misuse("command", manner->name, "name a file for the proposal, with -o");
	options->command = argv + optind;
}
