#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "monitor/switch/plan.h"
#include "monitor/switch/survey.h"
#include "monitor/switch/tool.h"

#define PORT_NUMBER_MAX 0xfeff
#define ARGUMENTS_MAX 96

/* What one ovs-vsctl is asked. Each answer is a line, which is empty if there is no such row. */
enum answer {
	ANSWER_VPC_PORTS,
	ANSWER_WORKLOAD_PORTS,
	ANSWER_FAIL_MODE,
	ANSWER_PEER,
	ANSWER_PORT_TYPE,
	ANSWER_PORT_MAC,
	ANSWER_ROWS, /* then for each port: its row's id, and its number */
	ANSWER_COUNT = ANSWER_ROWS + 2 * (SWITCH_PORT - SWITCH_UPLINK + 1),
};

static const char *const keys[] = { SWITCH_KEYS };

static void
add_question(const char ***next, const char *table, const char *row, const char *column)
{
	const char *const words[] = { "--", "--if-exists", "get", table, row, column };

	memcpy(*next, words, sizeof(words));
	*next += COUNT(words);
}

static int
ask(const struct switch_settings *settings, struct buffer *output, struct buffer *fault)
{
	char database[SWITCH_PATH_SIZE + 32];
	const char *arguments[ARGUMENTS_MAX] = { "ovs-vsctl", database, "--oneline" };
	const char **next = arguments + 3;
	const char(*names)[NAME_SIZE] = settings->names;

	snprintf(database, sizeof(database), "--db=unix:%s/db.sock", settings->run_dir);
	add_question(&next, "Bridge", names[SWITCH_VPC_BRIDGE], "ports");
	add_question(&next, "Bridge", names[SWITCH_WORKLOAD_BRIDGE], "ports");
	add_question(&next, "Bridge", names[SWITCH_WORKLOAD_BRIDGE], "fail_mode");
	add_question(&next, "Interface", names[SWITCH_VPC_PATCH], "options:peer");
	add_question(&next, "Interface", names[SWITCH_PORT], "type");
	add_question(&next, "Interface", names[SWITCH_PORT], "mac_in_use");
	for (enum switch_name port = SWITCH_UPLINK; port <= SWITCH_PORT; port++) {
		add_question(&next, "Port", names[port], "_uuid");
		add_question(&next, "Interface", names[port], "ofport");
	}
	return tool_run(arguments, SLICE(""), output, fault);
}

/* Cuts the text into lines, and takes the quotes off each. */
static bool
split(char *text, const char *answers[ANSWER_COUNT])
{
	for (size_t i = 0; i < ANSWER_COUNT; i++) {
		char *line = strsep(&text, "\n");

		if (line == NULL || text == NULL)
			return false;
		line += line[0] == '"';
		line[strcspn(line, "\"")] = '\0';
		answers[i] = line;
	}
	return true;
}

static bool
find_ports(const struct switch_settings *settings, const char *const answers[ANSWER_COUNT],
    struct survey *survey, struct buffer *fault)
{
	const char *const *row = answers + ANSWER_ROWS;

	for (enum switch_name port = SWITCH_UPLINK; port <= SWITCH_PORT; port++, row += 2) {
		const bool on_vpc = port <= SWITCH_VPC_PATCH;
		const enum switch_name bridge = on_vpc ? SWITCH_VPC_BRIDGE : SWITCH_WORKLOAD_BRIDGE;
		const char *members = answers[on_vpc ? ANSWER_VPC_PORTS : ANSWER_WORKLOAD_PORTS];
		const unsigned long number = strtoul(row[1], NULL, 10);

		if (members[0] == '\0')
			buffer_printf(fault, "there is no bridge %s (network.ovs.%s)",
			    settings->names[bridge], keys[bridge]);
		else if (row[0][0] == '\0' || strstr(members, row[0]) == NULL)
			buffer_printf(fault, "bridge %s has no port %s (network.ovs.%s)",
			    settings->names[bridge], settings->names[port], keys[port]);
		else if (number == 0 || number > PORT_NUMBER_MAX)
			buffer_printf(fault,
			    "port %s of bridge %s is not attached to a device; see ovs-vsctl show",
			    settings->names[port], settings->names[bridge]);
		if (buffer_length(fault) > 0)
			return false;
		survey->ports[port] = (uint32_t)number;
	}
	if (strcmp(answers[ANSWER_PEER], settings->names[SWITCH_WORKLOAD_PATCH]) == 0)
		return true;
	buffer_printf(fault, "port %s is not a patch port whose peer is %s",
	    settings->names[SWITCH_VPC_PATCH], settings->names[SWITCH_WORKLOAD_PATCH]);
	return false;
}

static bool
find_interface(const char *name, const char *const answers[ANSWER_COUNT], struct survey *survey,
    struct buffer *fault)
{
	const char *type = answers[ANSWER_PORT_TYPE];
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const uint8_t *mac = survey->mac;
	struct ifreq request = { 0 };
	char text[SWITCH_MAC_SIZE];

	memcpy(request.ifr_name, name, strnlen(name, IFNAMSIZ - 1));
	const bool found = strlen(name) < IFNAMSIZ && ioctl(fd, SIOCGIFHWADDR, &request) == 0 &&
	    request.ifr_hwaddr.sa_family == ARPHRD_ETHER;
	memcpy(survey->mac, request.ifr_hwaddr.sa_data, sizeof(survey->mac));
	const bool up = ioctl(fd, SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_UP) != 0;
	close(fd);
	plan_format_mac(mac, text);
	if (!found)
		buffer_printf(fault,
		    "there is no Ethernet interface %s where novad runs (network.ovs.interface)",
		    name);
	else if ((type[0] == '\0' || strcmp(type, "system") == 0) &&
	    strcmp(text, answers[ANSWER_PORT_MAC]) == 0)
		buffer_printf(fault,
		    "%s is the switch's end of a link; set network.ovs.interface to the other end",
		    name);
	else if (!up)
		buffer_printf(fault, "interface %s is down", name);
	return buffer_length(fault) == 0;
}

int
survey_take(const struct switch_settings *settings, struct survey *survey, struct buffer *fault)
{
	const char *answers[ANSWER_COUNT], *bridge = settings->names[SWITCH_WORKLOAD_BRIDGE];
	struct buffer output = { 0 };
	int error = ask(settings, &output, fault);

	if (error == 0 && (buffer_append(&output, "", 1) != 0 || !split(output.storage, answers))) {
		buffer_printf(fault, "ovs-vsctl gave too few answers");
		error = -EPROTO;
	}
	if (error == 0 &&
	    (!find_ports(settings, answers, survey, fault) ||
	        !find_interface(settings->names[SWITCH_INTERFACE], answers, survey, fault)))
		error = -ENODEV;
	/* It is not set from here, since a change of mode wipes everybody's flows. */
	if (error == 0 && strcmp(answers[ANSWER_FAIL_MODE], "secure") != 0)
		buffer_printf(fault,
		    "bridge %s would pass everything after a restart; run: ovs-vsctl "
		    "set-fail-mode %s secure",
		    bridge, bridge);
	buffer_free(&output);
	return error;
}
