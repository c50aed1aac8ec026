/* novactl: the table of commands. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conf/config/config.h"
#include "conf/novactl/commands.h"
#include "conf/novactl/placed/placed.h"
#include "conf/novactl/run/run.h"
#include "privsep/log.h"

/* The director's commands are a program apart, so that pods' holders need not load libcurl. */
static int
command_director(int argc, char **argv)
{
	struct texts arguments = { 0 };

	texts_add(&arguments, launcher_helper("nova-client"));
	if (command_json)
		texts_add(&arguments, run_format("--json"));
	for (int i = 0; i < argc; i++)
		texts_add(&arguments, run_format("%s", argv[i]));
	texts_add(&arguments, NULL);
	execv(arguments.items[0], arguments.items);
	log_fatal("cannot run %s: %s", arguments.items[0], strerror(errno));
}

static const struct command commands[] = {
	{ "run", command_run, "run a command as a new pod of a workload", NULL },
	{ "exec", command_exec, "run another command in a pod",
	    "exec [-e NAME[=VALUE]]... [-w FOLDER] POD -- COMMAND [ARGUMENT]...\n"
	    "  -e, --env      set a variable, or pass on your own\n"
	    "  -w, --workdir  start there instead of in the pod's working folder\n" },
	{ "logs", command_logs, "show what a pod has written",
	    "logs [-ft] [-n LINES] POD\n"
	    "  -f, --follow      go on until the pod ends\n"
	    "  -n, --tail LINES  start that many lines from the end\n"
	    "  -t, --timestamps  put the time before each line\n" },
	{ "stop", command_stop, "drain pods, and end them",
	    "stop [-t SECONDS] POD...\n"
	    "  -t, --time  how long after SIGTERM to send SIGKILL (default 10; -1 for never)\n" },
	{ "wait", command_wait, "print pods' exit statuses, once they have ended",
	    "wait POD...\n" },
	{ "port-forward", command_port_forward, "reach a pod's ports from the host",
	    "port-forward [--address ADDRESS] POD [ADDRESS:][LOCAL:]PORT...\n"
	    "Listens on 127.0.0.1 unless told otherwise. A LOCAL of 0 picks a free port.\n"
	    "No policy applies to these connections.\n" },
	{ "placed", command_placed, "for novad: attend a pod that a director placed here",
	    "placed POD\n"
	    "novad starts this; see nova-placement(7).\n" },
	{ "status", command_status, "say whether the node is ready",
	    "status [-w] [--json]\n"
	    "Exits 0 once the node is ready.\n"
	    "  -w, --wait  give novad up to 30 s to start\n" },
	{ "doctor", command_doctor, "say what this host lacks for its config, and how to get it",
	    "doctor [-f FILE] [--json]\n"
	    "Changes nothing, and needs no daemon. Exits 1 if the config needs what is missing.\n"
	    "  -f, --file FILE  the config (default " CONFIG_DEFAULT_PATH ")\n" },
	{ "reload", command_reload, "put the config and policy on disk in force",
	    "reload\n"
	    "Returns when every worker enforces the new policy. Bad files change nothing.\n" },
	{ "upgrade", command_upgrade, "pass the node to the installed novad, in place",
	    "upgrade\n"
	    "Returns when the new workers serve. A novad that cannot take over changes "
	    "nothing.\n" },
	{ "endpoints", command_endpoints, "list the pods on this node", "endpoints [--json]\n" },
	{ "networks", command_networks, "list the VPCs on this node, or their objects",
	    "networks [--json] [VNI]...\n"
	    "With a VNI, or a name such as vpc-10000, shows the state of each object.\n" },
	{ "endpoint", command_endpoint, "register a pod in your own VM; drain or remove a pod",
	    "endpoint apply [--json] FILE\n"
	    "       novactl [-s SOCKET] endpoint env|ca|drain|remove POD\n"
	    "  apply   register or update pods; - is stdin. See nova-endpoint(5)\n"
	    "  env     print the variables for the pod's app, with its placeholders\n"
	    "  ca      print the CA that the pod's app must trust\n"
	    "  drain   stop new calls to the pod, and wait for those under way\n"
	    "  remove  end the pod, and free its address\n" },
	{ "drain", command_drain_or_remove, "short for endpoint drain", "drain POD\n" },
	{ "remove", command_drain_or_remove, "short for endpoint remove", "remove POD\n" },
	{ "images", command_image, "list the images that have been unpacked", "images [--json]\n" },
	{ "image", command_image, "list unpacked images, or remove them",
	    "image list [--json]\n"
	    "       novactl [-s SOCKET] image prune [DIGEST]...\n"
	    "  prune  remove those named, or all that no pod is using. See nova-image(7)\n" },
	{ "log", command_log, "show the audit log",
	    "log [-f] [--denied] [--json] [FILE]\n"
	    "  -f, --follow  wait for more lines\n"
	    "  --denied      only the verdicts deny and would_deny\n"
	    "  --json        a JSON array; with -f, one object on each line\n"
	    "  FILE          read this file, with no daemon\n" },
	{ "findings", command_findings, "show what runtime policies denied or reported",
	    "findings [-f] [--json] [OPTION]... [POD]\n"
	    "  -f, --follow     wait for more; a finding that recurs comes again, with its total\n"
	    "  --json           a JSON array; with -f, one object on each line\n"
	    "  --denied         only acts that were refused\n"
	    "  --behavior NAME  only open, exec, network, protocol or dns\n"
	    "  --policy NAME, --tenant NAME, --workload NAME  only theirs\n"
	    "  --from PATH      read this report or folder of them, with no daemon\n"
	    "See nova-findings(5).\n" },
	{ "policy", command_policy, "check a policy, or explain a decision",
	    "policy check FILE...\n"
	    "       novactl [-s SOCKET] policy explain [OPTION]... [WORKLOAD [METHOD] URL]\n"
	    "       novactl [-s SOCKET] policy suggest [OPTION]... AUDIT.jsonl...\n"
	    "       novactl [-s SOCKET] policy test [OPTION]... TESTS.yaml...\n"
	    "  check    validate files and folders as one policy, with no daemon\n"
	    "  explain  decide one call, such as: x GET http://service-a/, or x db:5432;\n"
	    "           with no call, decide each JSON line on stdin. See nova-policy(5)\n"
	    "  suggest  print rules that would allow the denials in a log, or from\n"
	    "           findings, an enforcing RuntimePolicy; - is stdin\n"
	    "  test     check calls against their expected verdicts. See nova-learn(7)\n"
	    "  -p FILE  use this file or folder, and not the daemon's policy\n"
	    "  --trust-domain DOMAIN  with -p: the node's, if not " CONFIG_DEFAULT_DOMAIN "\n"
	    "  --json   print JSON; for explain, a line for each check of the one call\n" },
	{ "policy diff", command_policy_diff, "show what a change lets through, and gate it",
	    "policy diff [--json] OLD NEW\n"
	    "Each is a file, a folder or a bundle. Prints each widening, with an example.\n"
	    "Exits 0 if NEW may be published, and 3 if it is held. See nova-gate(7).\n" },
	{ "policy compile", command_policy_compile, "write a policy as a signed OPA bundle",
	    "policy compile -p FILE --key KEY.pem -o OUT.tar.gz [OPTION]...\n"
	    "The same policy, key and options always give the same bytes. See nova-bundle(7).\n"
	    "  -p FILE          a file or folder of the policy; may be repeated\n"
	    "  --key KEY.pem    a private P-256 key\n"
	    "  -o OUT.tar.gz    replaced all at once; - is stdout\n"
	    "  --revision N     must rise with each change (default 1)\n"
	    "  --node NAME      for this node alone, with the workloads that may run there\n"
	    "  --workload NAME  with only this workload; may be repeated\n"
	    "  --trust-domain DOMAIN  the node's, if not " CONFIG_DEFAULT_DOMAIN "\n"
	    "  --key-id ID      the key's name in OPA's config, if not its own id\n"
	    "  --json           describe the bundle in JSON\n" },
	{ "policy verify", command_policy_verify, "check a bundle's signature, and describe it",
	    "policy verify --key PUBLIC.pem [OPTION]... BUNDLE\n"
	    "  --key PUBLIC.pem  a key that may have signed it; may be repeated\n"
	    "  --node NAME       fail if this node would refuse it as another's\n"
	    "  --trust-domain DOMAIN  the same for a trust domain\n"
	    "  --json            describe it in JSON\n" },
	{ "cel", command_cel, "evaluate a CEL expression",
	    "cel [--json] [--no-check] [--var NAME=EXPRESSION]... EXPRESSION\n"
	    "       novactl cel --batch [--check]\n"
	    "An EXPRESSION of - is read from stdin. See nova-cel(7).\n"
	    "  --var       give a variable the value of an expression\n"
	    "  --json      print a typed value, such as {\"int\": \"2\"}, or {\"error\": ...}\n"
	    "  --no-check  do not check types first\n"
	    "  --batch     do as --json --no-check for each line on stdin, which is\n"
	    "              {\"expr\": EXPRESSION, \"bindings\": {NAME: TYPED-VALUE}}\n"
	    "  --check     with --batch: check types first\n" },
	{ "profile", command_profile, "record, review and approve syscall profiles",
	    "profile record [OPTION]... -o FILE WORKLOAD -- COMMAND...\n"
	    "       novactl profile propose [-o OUT] FILE AUDIT.jsonl...\n"
	    "       novactl profile diff [--json] [APPROVED] FILE\n"
	    "       novactl profile approve --key KEY.pem [--revision N] [-o OUT] FILE\n"
	    "       novactl profile show [--key PUBLIC.pem]... [--json] FILE...\n"
	    "       novactl profile import --workload NAME[.TENANT] [OPTION]... SECCOMP.json\n"
	    "       novactl profile export [--listener SOCKET] [-o OUT] FILE\n"
	    "  record   run the app once, and propose a profile; see profile record --help\n"
	    "  propose  print the profile with the denials of these logs allowed\n"
	    "  diff     compare with the baseline, and the last approved; exits 3 if it widens\n"
	    "  approve  sign it in place; exits 3 while it needs another signature\n"
	    "  show     what it allows and who signed; with keys, exits 1 unless that suffices\n"
	    "  import   convert Docker's or Podman's profile\n"
	    "  export   convert to linux.seccomp, for an OCI runtime\n"
	    "  -k, --key FILE       approve, show: an owner's key\n"
	    "  --security-key FILE  the same for a security approver, whom the risk list needs\n"
	    "  -o, --output FILE    write the result there\n"
	    "  --image DIGEST       import: bind it to this image, and not to the host's folders\n"
	    "  --drop-risks         import: keep the risk list denied\n"
	    "  --listener SOCKET    export: send the notify tier there, and do not allow it\n"
	    "See nova-profile(5) and nova-syscalls(7).\n" },
	{ "ca", command_ca, "export the trust bundle, or issue a caller's certificate",
	    "ca export\n"
	    "       novactl [-s SOCKET] ca issue [-o PREFIX] [--lifetime DURATION] NAME\n"
	    "  -o PREFIX            write PREFIX.crt and PREFIX.key instead of stdout\n"
	    "  --lifetime DURATION  such as 12h or 90d (default 30d)\n" },
	{ "apply", command_director, "give a director the objects in some files", NULL },
	{ "get", command_director, "list or show a director's objects", NULL },
	{ "delete", command_director, "delete a director's objects", NULL },
	{ "org", command_director, "manage organisations, their members and quotas", NULL },
	{ "token", command_director, "create, list and revoke a director's tokens", NULL },
	{ "approve", command_director, "list held changes, or approve one", NULL },
	{ "reject", command_director, "refuse a held change", NULL },
	{ "console", command_director, "open a pod's shell or log through a director", NULL },
	{ "task", command_director, "follow a director's task", NULL },
};

int
main(int argc, char **argv)
{
	static const struct command_set set = { "novactl [-s SOCKET]",
		"SOCKET defaults to $NOVA_SOCKET, then " CONTROL_SOCKET_DEFAULT ".\n"
		"A director is named by $NOVA_DIRECTOR, $NOVA_TOKEN_FILE and $NOVA_CA_FILE.\n",
		commands, COUNT(commands) };
	const char *socket = getenv("NOVA_SOCKET");

	if (socket != NULL && socket[0] != '\0')
		novactl_socket = socket;
	return command_main(&set, argc, argv);
}
