/* nova-client: the table of commands. */
#include "conf/client/client.h"

#define NAMESPACE_USAGE "  -n, --namespace NS  ORG/PROJECT, or ORG\n"

static const struct command commands[] = {
	{ "apply", command_apply_files, "give a director the objects in some files",
	    "apply -f FILE [-n NAMESPACE] [OPTION]...\n"
	    "All are applied, or none. Exits 3 if the change is held. See nova-objects(5).\n"
	    "  -f, --file FILE     a file, a folder of them, or - for stdin; may be repeated\n"
	    "  -n, --namespace NS  for objects that name none\n"
	    "  --dry-run           check, and change nothing\n" TASK_USAGE },
	{ "get", command_get, "list or show a director's objects",
	    "get KIND [NAME] [-n NAMESPACE] [-o yaml|json]\n"
	    "With no namespace, it lists all that you may see. \"get kinds\" lists the "
	    "kinds.\n" NAMESPACE_USAGE
	    "  -o, --output FORM   whole objects, as apply takes them\n" },
	{ "delete", command_delete, "delete a director's objects",
	    "delete KIND NAME... [-n NAMESPACE] [OPTION]...\n"
	    "       novactl delete -f FILE [-n NAMESPACE] [OPTION]...\n"
	    "  -f, --file FILE     delete all that it declares, or none\n" NAMESPACE_USAGE
	    "  --force             delete an organisation's empty projects with it\n" TASK_USAGE },
	{ "org", command_org, "manage organisations, their members and quotas",
	    "org create|update NAME [OPTION]...\n"
	    "       novactl org list\n"
	    "       novactl org get|suspend|resume NAME\n"
	    "       novactl org delete [--force] NAME\n"
	    "A new one has the project \"default\". See nova-tenancy(7).\n"
	    "  --description TEXT\n"
	    "  --owner-user USER     who administers it\n"
	    "  --add-member USER     may change all its projects; may be repeated\n"
	    "  --remove-member USER  loses every role in it; may be repeated\n"
	    "  --quota-cpu N, --quota-ram MIB, --quota-disk GIB, --quota-vms N\n"
	    "                        for all its projects together; 0 is no limit\n"
	    "  --force               delete its empty projects with it\n" },
	{ "token", command_token, "create, list and revoke a director's tokens",
	    "token create [--lifetime DURATION] SUBJECT\n"
	    "       novactl token list [SUBJECT]\n"
	    "       novactl token revoke ID...\n"
	    "A SUBJECT is user:NAME, or node:NAME for a token with which that node joins, once.\n"
	    "create prints the token, which cannot be shown again.\n" },
	{ "approve", command_decide, "list held changes, or approve one",
	    "approve [ID] [OPTION]...\n"
	    "\"novactl get change ID -o yaml\" shows what one opens. See "
	    "nova-approval(7).\n" TASK_USAGE },
	{ "reject", command_decide, "refuse a held change", "reject ID\n" },
	{ "console", command_console, "open a pod's shell or log through a director",
	    "console [-n NAMESPACE] [-tT] POD [-- COMMAND [ARGUMENT]...]\n"
	    "       novactl console [-n NAMESPACE] --logs [-f] [--tail LINES] [--timestamps] POD\n"
	    "Runs the command, or /bin/sh, and exits with its status. See nova-console(7).\n"
	    "  -n, --namespace NS  ORG/PROJECT\n"
	    "  -t, --tty           give it a terminal; the default if you are on one\n"
	    "  -T, --no-tty        give it none\n"
	    "  -l, --logs          show what the pod has written\n"
	    "  -f, --follow        and go on until the pod ends\n" },
	{ "task", command_task, "follow a director's task", "task ID [OPTION]...\n" TASK_USAGE },
};

int
main(int argc, char **argv)
{
	static const struct command_set set = { "novactl", "", commands, COUNT(commands) };

	return command_main(&set, argc, argv);
}
