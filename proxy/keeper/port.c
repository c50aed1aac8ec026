#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/sign/certificate.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/view.h"
#include "proxy/keeper/feed.h"
#include "proxy/keeper/keypair.h"
#include "proxy/keeper/port.h"
#include "proxy/keeper/private.h"

#define POLL_MS 500

enum reading {
	READ_NEW,     /* only files that have never been read */
	READ_SETTLED, /* all, but take a change only if the last reading saw it too */
	READ_NOW,
};

struct source_key {
	char tenant[TENANT_SIZE], certificate[NAME_MAX + 1], key[NAME_MAX + 1];
};

/* What two files hold, or why they cannot be read. */
struct fingerprint {
	int errors[2];
	uint8_t digests[2][SHA256_DIGEST_LENGTH];
};

/* One pair of files, however many pods use it. */
struct source {
	struct source_key key;
	struct keypair pair; /* the last good one */
	uint64_t version;    /* of that, unique among all sources; 0 if there has been none */
	struct fingerprint seen, judged;
	time_t retry; /* when to judge them again, if only the date was against them; or 0 */
	bool expired; /* and the log has said so */
	uint64_t round;
};

struct port_key {
	uint32_t id, worker, number;
};

/* One pod's port. It has a key of its own, so that it outlives a change to files that are bad. */
struct port {
	struct feed_item item;
	struct port_key key;
	struct buffer chain[CHAIN_MAX]; /* DER */
	struct key current, previous;   /* a worker may be yet to hear of the change */
	uint64_t version, round;
};

static struct hash sources, ports;
static uint64_t this_round;

static void
report(const struct source *source, bool in_key, const char *cause)
{
	log_warn(
	    "%s/%s/%s: %s; a port keeps its last good certificate, and with none refuses callers",
	    view.ruleset->config.secrets_dir, source->key.tenant,
	    in_key ? source->key.key : source->key.certificate, cause);
}

static void
judge(struct source *source, const struct slice texts[2], bool changed)
{
	static uint64_t last_version;
	const int *errors = source->seen.errors;
	int error = errors[0] != 0 ? errors[0] : errors[1];
	struct keypair_fault fault = { errors[0] == 0,
		error == -EFBIG ? "the file is over 20 KiB" : strerror(-error) };
	struct keypair pair;

	if (error == 0)
		error = keypair_parse(texts[0], texts[1], time(NULL), &pair, &fault);
	source->judged = source->seen;
	source->retry = error == -ETIME ? time(NULL) + 2 : 0;
	if (error != 0) {
		if (changed)
			report(source, fault.in_key, fault.cause);
		return;
	}
	if (source->round != 0)
		log_info("%s/%s/%s: using its new certificate", view.ruleset->config.secrets_dir,
		    source->key.tenant, source->key.certificate);
	keypair_free(&source->pair);
	source->pair = pair;
	source->version = ++last_version;
	source->expired = false;
}

/* A chain that is being written can look whole, so a change has to stand still first. */
static void
read_source(struct source *source, bool at_once)
{
	const char *const names[] = { source->key.certificate, source->key.key };
	struct private_file files[COUNT(names)];
	struct slice texts[COUNT(names)];
	struct fingerprint found;

	for (size_t i = 0; i < COUNT(names); i++) {
		const char *const path[] = { source->key.tenant, names[i], NULL };

		found.errors[i] = private_read(SLOT_SECRET, path, &files[i]);
		texts[i] = (struct slice){ files[i].data, files[i].length };
		if (SHA256((const uint8_t *)texts[i].data, texts[i].length, found.digests[i]) ==
		    NULL)
			log_fatal("out of memory");
	}
	const bool settled = at_once || memcmp(&found, &source->seen, sizeof(found)) == 0;
	const bool changed = memcmp(&found, &source->judged, sizeof(found)) != 0;

	source->seen = found;
	if (settled && (changed || (source->retry != 0 && time(NULL) >= source->retry)))
		judge(source, texts, changed);
	for (size_t i = 0; i < COUNT(names); i++)
		private_wipe(&files[i]);
	if (source->version != 0 && !source->expired &&
	    X509_cmp_current_time(X509_get0_notAfter(source->pair.chain[0])) < 0) {
		report(source, false, "the certificate in use has expired");
		source->expired = true;
	}
}

static const struct source *
need_source(const char *tenant, const struct policy_port *declared, enum reading reading)
{
	struct source_key key = { 0 };

	snprintf(key.tenant, sizeof(key.tenant), "%s", tenant);
	snprintf(key.certificate, sizeof(key.certificate), "%s", declared->certificate);
	snprintf(key.key, sizeof(key.key), "%s", declared->key);
	struct source *source = entry_find_or_add(&sources, &key, sizeof(key), sizeof(*source));
	source->key = key;
	if (source->round == 0 || (reading != READ_NEW && source->round != this_round))
		read_source(source, source->round == 0 || reading == READ_NOW);
	source->round = this_round;
	return source;
}

static void
write_port(struct feed_item *item, struct message *message)
{
	const struct port *port = CONTAINER_OF(item, struct port, item);

	message_start(message, PEER_PORT_CERTIFICATE);
	message_put_number(message, item->id);
	message_put_number(message, port->key.number);
	message_put_number(message, port->current.serial);
	for (size_t i = 0; i < CHAIN_MAX && buffer_length(&port->chain[i]) > 0; i++)
		message_put_bytes(
		    message, buffer_slice(&port->chain[i]).data, buffer_length(&port->chain[i]));
}

static void
retire_key(struct port *port)
{
	key_forget(&port->previous);
	port->previous = port->current;
	port->current = (struct key){ 0 };
	for (size_t i = 0; i < CHAIN_MAX; i++)
		buffer_free(&port->chain[i]);
	port->version = 0;
}

static void
need_port(const struct endpoint *endpoint, uint16_t number, const struct source *source)
{
	const struct port_key key = { endpoint->id, endpoint->worker, number };
	struct port *port = entry_find_or_add(&ports, &key, sizeof(key), sizeof(*port));

	port->key = key;
	port->round = this_round;
	if (source->version == 0 || source->version == port->version)
		return;
	retire_key(port);
	int error = key_adopt(&port->current, source->pair.key);
	for (size_t i = 0; error == 0 && i < source->pair.count; i++)
		error = certificate_append_der(&port->chain[i], source->pair.chain[i]);
	if (error != 0)
		log_fatal("cannot use a port's certificate: %s", certificate_failure());
	port->version = source->version;
	port->item.id = endpoint->id;
	port->item.write = write_port;
	feed_post(&port->item);
}

static void
drop_unneeded(void)
{
	HASH_FOREACH (entry, &ports) {
		struct port *port = entry->value;
		const struct endpoint *endpoint = table_find(&view.table, port->key.id);
		const bool posted = port->version != 0;

		if (port->round == this_round)
			continue;
		retire_key(port);
		key_forget(&port->previous);
		if (endpoint == NULL || endpoint->worker != port->key.worker) {
			feed_retract(&port->item);
			free(hash_remove(&ports, &port->key, sizeof(port->key)));
		} else if (posted) {
			feed_post(&port->item);
		}
	}
	HASH_FOREACH (entry, &sources) {
		struct source *source = entry->value;

		if (source->round == this_round)
			continue;
		keypair_free(&source->pair);
		free(hash_remove(&sources, &source->key, sizeof(source->key)));
	}
}

static void on_poll(evutil_socket_t fd, short events, void *argument);

static void
update(enum reading reading)
{
	static struct event *timer;

	this_round++;
	for (size_t i = 0; i < view.table.count; i++) {
		const struct endpoint *endpoint = &view.table.endpoints[i];
		const struct policy_workload *workload = view_workload(endpoint);

		for (size_t j = 0; workload != NULL && j < workload->port_count; j++) {
			const struct policy_port *declared = &workload->ports[j];

			if (declared->certificate != NULL)
				need_port(endpoint, declared->port,
				    need_source(endpoint->tenant, declared, reading));
		}
	}
	drop_unneeded();
	if (timer == NULL)
		timer = child_timer(on_poll, NULL);
	if (sources.count > 0 && !evtimer_pending(timer, NULL))
		child_timer_set(timer, POLL_MS);
}

static void
on_poll(evutil_socket_t fd, short events, void *argument)
{
	update(READ_SETTLED);
	feed_flush();
}

void
port_update(bool reloaded)
{
	update(reloaded ? READ_NOW : READ_NEW);
}

size_t
port_sign(const struct endpoint *endpoint, uint64_t serial, struct slice input,
    uint8_t signature[KEY_SIGNATURE_MAX])
{
	const struct policy_workload *workload = view_workload(endpoint);

	for (size_t i = 0; workload != NULL && i < workload->port_count; i++) {
		const struct port_key key = { endpoint->id, endpoint->worker,
			workload->ports[i].port };
		const struct port *port = hash_get(&ports, &key, sizeof(key));

		if (port != NULL && serial == port->current.serial)
			return key_sign(&port->current, serial, input, signature);
		if (port != NULL && serial == port->previous.serial)
			return key_sign(&port->previous, serial, input, signature);
	}
	return 0;
}
