#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "privsep/hash.h"
#include "privsep/overlay.h"

#define SEALS (F_SEAL_SHRINK | F_SEAL_WRITE)
#define PORT_FLAGS \
	(OVERLAY_PORT_BLOCKED | OVERLAY_PORT_DHCP_CLIENT | OVERLAY_PORT_INGRESS | \
	    OVERLAY_PORT_EGRESS)

/* What the records so far have said. */
struct checker {
	const struct overlay_settings *settings;
	struct overlay_range network;
	uint32_t router_host;
	struct hash seen;                        /* kind and number, or a TAP's name -> record */
	uint32_t sets[2][OVERLAY_PORT_SETS_MAX]; /* of the present port, for each direction */
};

static const struct overlay_record *
find(const struct checker *checker, enum overlay_kind kind, uint32_t number)
{
	const uint32_t key[] = { kind, number };

	return hash_get(&checker->seen, key, sizeof(key));
}

static bool
is_first(struct checker *checker, const void *key, size_t size, const struct overlay_record *record)
{
	return hash_get(&checker->seen, key, size) == NULL &&
	    hash_put(&checker->seen, key, size, (void *)record) == 0;
}

static bool
is_unique(struct checker *checker, const struct overlay_record *record, uint32_t number)
{
	const uint32_t key[] = { record->kind, number };

	return is_first(checker, key, sizeof(key), record);
}

static bool
is_range(struct overlay_range range)
{
	return range.length <= 32 && (range.address & ~overlay_mask(range.length)) == 0;
}

static bool
is_unicast(uint32_t address)
{
	return address >> 24 != 0 && address >> 24 != IN_LOOPBACKNET && address >> 24 < 224;
}

static bool
is_host(const struct checker *checker, uint32_t address)
{
	return address == checker->settings->underlay ||
	    find(checker, OVERLAY_PEER, address) != NULL;
}

static bool
is_port_mac(const uint8_t mac[6])
{
	return (mac[0] & 1) == 0 && memcmp(mac, "\0\0\0\0\0", 6) != 0 &&
	    memcmp(mac, "\x02\x6e\x76", 3) != 0;
}

/* No name may read as an option or a path. */
static bool
is_name(const char name[OVERLAY_NAME_SIZE])
{
	return strnlen(name, OVERLAY_NAME_SIZE) < OVERLAY_NAME_SIZE &&
	    strchr("-.", name[0]) == NULL && name[strspn(name, SWITCH_NAME_LETTERS)] == '\0';
}

bool
overlay_settings_sound(const struct overlay_settings *settings)
{
	return is_unicast(settings->underlay) && is_unicast(settings->metadata) &&
	    settings->vni_start > 0 && settings->vni_end <= OVERLAY_VNI_MAX &&
	    settings->vni_start <= settings->vni_end &&
	    settings->vni_end - settings->vni_start < OVERLAY_VNIS_MAX &&
	    is_name(settings->tap_prefix) &&
	    (settings->uplink_bridge[0] == '\0' || is_name(settings->uplink_bridge)) &&
	    settings->run_dir[0] == '/' &&
	    strnlen(settings->run_dir, SWITCH_PATH_SIZE) < SWITCH_PATH_SIZE;
}

static bool
check_network(struct checker *checker, const struct overlay_record *record)
{
	const struct overlay_settings *settings = checker->settings;

	checker->network = record->network.range;
	checker->router_host = record->network.router_host;
	return overlay_settings_sound(settings) && record->network.vni >= settings->vni_start &&
	    record->network.vni <= settings->vni_end && record->network.mtu >= OVERLAY_MTU_MIN &&
	    record->network.mtu <= OVERLAY_MTU_MAX && is_range(checker->network) &&
	    checker->network.length >= 8 && is_unicast(checker->network.address) &&
	    !overlay_contains(checker->network, settings->metadata);
}

static bool
check_port(struct checker *checker, const struct overlay_record *record)
{
	const struct overlay_record *member = find(checker, OVERLAY_MEMBER, record->port.address);
	const char *tap = record->port.tap, *prefix = checker->settings->tap_prefix;
	char key[OVERLAY_NAME_SIZE] = "";

	memset(checker->sets, 0, sizeof(checker->sets));
	if (member == NULL || member->member.host != checker->settings->underlay ||
	    (record->port.flags & ~PORT_FLAGS) != 0 || !is_port_mac(record->port.mac) ||
	    !is_unique(checker, record, record->port.address))
		return false;
	memcpy(key, tap, strnlen(tap, sizeof(key)));
	return tap[0] == '\0' ||
	    (is_name(tap) && strncmp(tap, prefix, strlen(prefix)) == 0 &&
	        is_first(checker, key, sizeof(key), record));
}

static bool
check_rule(struct checker *checker, const struct overlay_record *record)
{
	const uint8_t protocol = record->rule.protocol;
	const bool has_ports = protocol == IPPROTO_TCP || protocol == IPPROTO_UDP;

	if (record->rule.egress > 1 || (!has_ports && protocol != IPPROTO_ICMP && protocol != 0) ||
	    record->rule.first > record->rule.last || (!has_ports && record->rule.last != 0))
		return false;
	if (record->rule.set == 0)
		return is_range(record->rule.range);
	uint32_t *sets = checker->sets[record->rule.egress];
	for (size_t i = 0; i < OVERLAY_PORT_SETS_MAX; i++) {
		if (sets[i] == 0 || sets[i] == record->rule.set) {
			sets[i] = record->rule.set;
			return find(checker, OVERLAY_SET, record->rule.set) != NULL;
		}
	}
	return false;
}

static bool
check_fields(struct checker *checker, const struct overlay_record *record)
{
	const struct overlay_settings *settings = checker->settings;

	switch (record->kind) {
	case OVERLAY_NETWORK:
		return check_network(checker, record);
	case OVERLAY_PEER:
		return is_unicast(record->address) && record->address != settings->underlay &&
		    is_unique(checker, record, record->address);
	case OVERLAY_MEMBER:
		return overlay_contains(checker->network, record->member.address) &&
		    is_host(checker, record->member.host) && is_port_mac(record->member.mac) &&
		    is_unique(checker, record, record->member.address);
	case OVERLAY_SEGMENT:
		return is_range(record->segment.range) &&
		    record->segment.range.length >= checker->network.length &&
		    overlay_contains(checker->network, record->segment.range.address) &&
		    overlay_contains(record->segment.range, record->segment.gateway) &&
		    find(checker, OVERLAY_MEMBER, record->segment.gateway) == NULL &&
		    is_unique(checker, record, record->segment.gateway);
	case OVERLAY_SET:
		return record->set != 0 && is_unique(checker, record, record->set);
	case OVERLAY_SET_ADDRESS:
		return overlay_contains(checker->network, record->address);
	case OVERLAY_PORT:
		return check_port(checker, record);
	case OVERLAY_PORT_RANGE:
		return is_range(record->range);
	case OVERLAY_PORT_RULE:
		return check_rule(checker, record);
	case OVERLAY_ROUTER:
		return settings->uplink_bridge[0] != '\0' &&
		    checker->router_host == settings->underlay &&
		    is_unicast(record->router.range.address) && record->router.range.length > 0 &&
		    record->router.range.length <= 32 && is_unicast(record->router.next_hop);
	default:
		return is_unicast(record->external.outside) &&
		    overlay_contains(checker->network, record->external.inside) &&
		    is_unique(checker, record, record->external.outside);
	}
}

static bool
may_follow(uint32_t last, uint32_t kind)
{
	switch (kind) {
	case OVERLAY_NETWORK:
		return last == 0;
	case OVERLAY_PEER:
	case OVERLAY_MEMBER:
	case OVERLAY_SEGMENT:
		return last != 0 && last <= kind;
	case OVERLAY_SET:
		return last != 0 && last <= OVERLAY_SET_ADDRESS;
	case OVERLAY_PORT:
	case OVERLAY_ROUTER:
		return last != 0 && last <= OVERLAY_PORT_RULE;
	case OVERLAY_SET_ADDRESS:
	case OVERLAY_PORT_RANGE:
	case OVERLAY_EXTERNAL:
		return last == kind || last == kind - 1;
	case OVERLAY_PORT_RULE:
		return last >= OVERLAY_PORT && last <= kind;
	default:
		return false;
	}
}

int
overlay_plan_check(
    const struct overlay_plan *plan, const struct overlay_settings *settings, size_t *index)
{
	struct checker checker = { .settings = settings };
	int error = plan->count == 0 || plan->count > OVERLAY_RECORDS_MAX ? -EBADMSG : 0;

	*index = 0;
	for (size_t i = 0; error == 0 && i < plan->count; i++) {
		if (!may_follow(i == 0 ? 0 : plan->records[i - 1].kind, plan->records[i].kind))
			error = -EBADMSG;
		else if (!check_fields(&checker, &plan->records[i]))
			error = -ERANGE;
		*index = error != 0 ? i : 0;
	}
	if (error == 0 && checker.router_host != 0 && !is_host(&checker, checker.router_host))
		error = -ERANGE;
	hash_free(&checker.seen, NULL);
	return error;
}

int
overlay_plan_load(int fd, const struct overlay_settings *settings, struct overlay_plan *plan)
{
	const size_t each = sizeof(plan->records[0]);
	const int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;
	size_t index;

	*plan = (struct overlay_plan){ 0 };
	if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) != 0)
		return -EBADMSG;
	const size_t size = (size_t)status.st_size;
	if (size == 0 || size % each != 0 || size / each > OVERLAY_RECORDS_MAX)
		return -EBADMSG;
	const void *records = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (records == MAP_FAILED)
		return -errno;
	*plan = (struct overlay_plan){ records, size / each };
	const int error = overlay_plan_check(plan, settings, &index);
	if (error != 0)
		overlay_plan_free(plan);
	return error;
}

void
overlay_plan_free(struct overlay_plan *plan)
{
	if (plan->records != NULL)
		munmap((void *)plan->records, plan->count * sizeof(plan->records[0]));
	*plan = (struct overlay_plan){ 0 };
}
