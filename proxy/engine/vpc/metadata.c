#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/vpc/metadata.h"
#include "proxy/engine/vpc/overlay.h"
#include "proxy/metadata/roster.h"

#define ANSWER_MS 30000
#define FAULT_SIZE 192

_Static_assert(OBJECTS_DNS_MAX == ROSTER_DNS_MAX, "a roster holds every name server");

struct service {
	uint32_t vni;
	struct link link;
	uint64_t revision;     /* of the objects that it was last sent */
	bool published, owing; /* it has been sent a roster, and has yet to answer the last */
	uint64_t answer_due;
	uint64_t epoch, started, start_due, backoff;
	char fault[FAULT_SIZE]; /* why the last one ended or did not start, until one answers */
};

static struct hash services; /* by VNI */

/* nova-links runs only while there is a service to start, and is asked for one at a time. */
static struct {
	struct link link;
	uint32_t asked; /* a VNI, or 0 */
} starter;

static struct service *
find(uint32_t vni)
{
	return hash_get(&services, &vni, sizeof(vni));
}

/* One that has run for a while is replaced at once, and one that keeps failing ever later. */
static void
fail(struct service *service, const char *what, struct slice why)
{
	char fault[FAULT_SIZE];

	snprintf(fault, sizeof(fault), "nova-metadata %s%s%.*s", what, why.length > 0 ? ": " : "",
	    (int)why.length, why.data);
	if (strcmp(fault, service->fault) != 0 && engine.stop == 0)
		log_warn("vpc-%u: %s", service->vni, fault);
	memcpy(service->fault, fault, sizeof(fault));
	link_close(&service->link);
	if (service->published && clock_ms() - service->started > BACKOFF_MOST_MS)
		service->backoff = 0;
	service->start_due = service->started + backoff_next(&service->backoff);
	service->published = service->owing = false;
	engine_review_soon();
}

static void
on_service_closed(struct link *link)
{
	fail(CONTAINER_OF(link, struct service, link), "has ended", SLICE(""));
}

static int
handle_applied(struct link *link, struct message *message)
{
	struct service *service = CONTAINER_OF(link, struct service, link);
	uint64_t revision;

	message_get_u64(message, &revision);
	if (message_end(message) != 0 || !service->owing || revision != service->revision)
		return -EBADMSG;
	service->owing = false;
	service->fault[0] = '\0';
	engine_review_soon();
	return 0;
}

static void
put_lease(struct message *contents, const struct host_lease *lease)
{
	struct buffer keys = { 0 };
	struct roster_instance instance = { .address = lease->address,
		.gateway = lease->gateway,
		.subnet = lease->subnet,
		.dhcp = lease->dhcp,
		.id = slice_of(lease->instance_id),
		.hostname = slice_of(lease->hostname),
		.zone = slice_of(lease->zone),
		.user_data = lease->user_data };

	memcpy(instance.mac, lease->mac, sizeof(instance.mac));
	for (size_t i = 0; i < lease->ssh_key_count; i++)
		engine_require(buffer_printf(&keys, "%s\n", lease->ssh_keys[i]));
	instance.keys = buffer_slice(&keys);
	roster_put_instance(contents, &instance);
	buffer_free(&keys);
}

static int
seal_roster(const struct host_objects *objects)
{
	struct roster_network network = { .vni = objects->vni,
		.mtu = objects->mtu,
		.server = engine.ruleset->config.vpc.metadata,
		.range = objects->records[0].network.range,
		.dns_count = (uint32_t)objects->dns_count };
	struct message contents;

	memcpy(network.dns, objects->dns, sizeof(network.dns));
	message_start(&contents, ROSTER_CONTENTS);
	roster_put_network(&contents, &network);
	for (size_t i = 0; i < objects->lease_count; i++)
		put_lease(&contents, &objects->leases[i]);
	int result = message_finish(&contents);
	if (result == 0)
		result = file_seal("nova-roster", buffer_slice(&contents.bytes));
	message_free(&contents);
	return result;
}

static void
publish(struct service *service, const struct host_objects *objects)
{
	const int fd = seal_roster(objects);
	int error = fd;

	if (fd >= 0) {
		struct message message;

		message_start(&message, ROSTER_PUBLISH);
		message_put_number(&message, objects->revision);
		message_put_fd(&message, fd);
		error = link_send(&service->link, &message);
		close(fd);
	}
	if (error != 0) {
		fail(service, "cannot be given its leases", slice_of(strerror(-error)));
		return;
	}
	service->revision = objects->revision;
	service->published = service->owing = true;
	service->answer_due = clock_ms() + ANSWER_MS;
	engine_reached(service->answer_due);
}

static int
handle_started(struct link *link, struct message *reply)
{
	static const struct link_handler handlers[] = { { ROSTER_APPLIED, handle_applied } };
	static const struct link_kind kind = { "nova-metadata", handlers, COUNT(handlers),
		on_service_closed };
	struct service *service = find(starter.asked);
	struct slice why = SLICE("");
	uint16_t number;
	int fd = -1;

	message_get_u16(reply, &number);
	if (reply->fields > 0)
		message_get_bytes(reply, &why);
	int error = number != 0 ? -number : message_get_fd(reply, &fd);
	const bool valid = message_end(reply) == 0 && starter.asked != 0;
	if (fd >= 0 && (!valid || service == NULL))
		close(fd);
	if (!valid)
		return -EBADMSG;
	starter.asked = 0;
	engine_review_soon();
	if (service != NULL && error == 0)
		error = link_open(&service->link, child.base, fd, &kind);
	if (service != NULL && error != 0)
		fail(service, "did not start", why.length > 0 ? why : slice_of(strerror(-error)));
	return 0;
}

static void
give_up_start(const char *why)
{
	struct service *service = find(starter.asked);

	starter.asked = 0;
	if (service != NULL)
		fail(service, "did not start", slice_of(why));
	engine_review_soon();
}

/* The monitor gives it a deadline, so every request ends in a reply or here. */
static void
on_starter_closed(struct link *link)
{
	give_up_start("nova-links did not answer");
}

static void
start(struct service *service)
{
	static const struct link_handler handlers[] = { { REQUEST_REPLY, handle_started } };
	static const struct link_kind kind = { "nova-links", handlers, COUNT(handlers),
		on_starter_closed };
	struct message request;
	int fd, error = 0;

	starter.asked = service->vni;
	service->started = clock_ms();
	if (!link_is_open(&starter.link) && (error = child_helper(HELPER_LINKS, &fd)) == 0)
		error = link_open(&starter.link, child.base, fd, &kind);
	if (error == 0) {
		message_start(&request, OVERLAY_METADATA);
		message_put_number(&request, service->vni);
		error = link_send(&starter.link, &request);
	}
	if (error != 0) {
		link_close(&starter.link);
		give_up_start(strerror(-error));
	}
}

static void
review_service(struct service *service, const struct host_objects *objects)
{
	const uint64_t epoch = overlays_epoch(service->vni);

	/* A repair may have brought back the namespace that it lacked. */
	if (service->epoch != epoch)
		service->start_due = 0;
	service->epoch = epoch;
	if (!link_is_open(&service->link)) {
		if (starter.asked == 0 && engine.stop == 0 && !child.retiring &&
		    engine_reached(service->start_due))
			start(service);
	} else if (service->owing) {
		if (engine_reached(service->answer_due))
			fail(service, "does not answer", SLICE(""));
	} else if (!service->published || service->revision != objects->revision) {
		publish(service, objects);
	}
}

static void
add_services(void)
{
	for (const struct host_objects *each = overlays_next(NULL); each != NULL;
	     each = overlays_next(each)) {
		if (each->lease_count == 0 || find(each->vni) != NULL)
			continue;
		struct service *service = engine_allocate(sizeof(*service));
		service->vni = each->vni;
		engine_require(hash_put(&services, &each->vni, sizeof(each->vni), service));
	}
}

void
metadata_review(void)
{
	add_services();
	HASH_FOREACH (entry, &services) {
		struct service *service = entry->value;
		const struct host_objects *objects = overlays_find(service->vni);

		if (objects != NULL && objects->lease_count > 0) {
			review_service(service, objects);
			continue;
		}
		/* It exits when its channel closes. */
		link_close(&service->link);
		hash_remove(&services, &service->vni, sizeof(service->vni));
		free(service);
	}
	if (starter.asked == 0)
		link_close(&starter.link);
}

const char *
metadata_fault(uint32_t vni)
{
	const struct host_objects *objects = overlays_find(vni);
	const struct service *service = find(vni);

	if (objects != NULL && objects->lease_count == 0)
		return NULL;
	if (objects == NULL || service == NULL)
		return "";
	const bool served =
	    service->published && !service->owing && service->revision == objects->revision;
	return served ? NULL : service->fault;
}
