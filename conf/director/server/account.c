#include <stdlib.h>

#include "conf/director/child/child.h"
#include "conf/director/server/account.h"
#include "privsep/clock.h"

#define BURST_US 10000000 /* a subject that has been quiet may spend ten seconds' worth at once */
#define BYTES_A_REQUEST 8192
#define COST_A_REQUEST 5000
#define HELD_REQUESTS 8 /* of the largest size, as a bound on a subject's memory */
#define NETWORK_BYTES 8 /* of an IPv6 address */

struct account {
	struct hash *table;
	TAILQ_HEAD(, connection) connections, line;
	uint32_t count;
	/* A subject's. Its account outlasts its connections for as long as it is in debt. */
	struct event *timer;
	uint64_t paid_us; /* when all that it has spent will have been earned */
	bool busy;        /* it has had this turn */
	size_t key_length;
	char key[];
};

static struct hash addresses, subjects;
static uint64_t strangers, identified, descriptors_each = UINT64_MAX;

static uint64_t
debt_us(const struct account *account)
{
	const uint64_t now = clock_ms() * 1000;

	return account->paid_us > now ? account->paid_us - now : 0;
}

static void
release(void *argument)
{
	struct account *account = argument;

	event_free(account->timer);
	free(account);
}

static void
retire_if_unused(struct account *account)
{
	if (account->count > 0)
		return;
	if (debt_us(account) > 0)
		director_timer_set(account->timer, debt_us(account) / 1000 + 1);
	else
		release(hash_remove(account->table, account->key, account->key_length));
}

static void
next_turn(evutil_socket_t fd, short what, void *argument)
{
	struct account *account = argument;
	struct connection *next = TAILQ_FIRST(&account->line);

	account->busy = next != NULL;
	if (next == NULL) {
		retire_if_unused(account);
		return;
	}
	TAILQ_REMOVE(&account->line, next, in_line);
	next->waits = false;
	next->has_turn = true;
	connection_wake(next);
	director_timer_set(account->timer, 0);
}

static struct account *
find_or_make(struct hash *table, struct slice key)
{
	struct account *account = hash_get(table, key.data, key.length);

	if (account != NULL || (account = calloc(1, sizeof(*account) + key.length)) == NULL)
		return account;
	account->table = table;
	TAILQ_INIT(&account->connections);
	TAILQ_INIT(&account->line);
	account->timer = director_timer(next_turn, account);
	account->key_length = key.length;
	memcpy(account->key, key.data, key.length);
	if (hash_put(table, key.data, key.length, account) == 0)
		return account;
	release(account);
	return NULL;
}

static int
join(struct connection *connection, struct hash *table, struct slice key)
{
	struct account *account = find_or_make(table, key);

	if (account == NULL)
		return -ENOMEM;
	account_leave(connection);
	connection->account = account;
	TAILQ_INSERT_TAIL(&account->connections, connection, in_account);
	account->count++;
	*(table == &subjects ? &identified : &strangers) += 1;
	return 0;
}

void
account_leave(struct connection *connection)
{
	struct account *account = connection->account;

	if (account == NULL)
		return;
	if (connection->waits)
		TAILQ_REMOVE(&account->line, connection, in_line);
	TAILQ_REMOVE(&account->connections, connection, in_account);
	connection->waits = connection->has_turn = false;
	connection->account = NULL;
	account->count--;
	account->busy &= account->count > 0;
	*(account->table == &subjects ? &identified : &strangers) -= 1;
	retire_if_unused(account);
}

/* Drops the oldest connection of the largest account, if that has more than so many. */
static bool
evict(const struct hash *table, uint32_t spared)
{
	const struct account *largest = NULL;

	HASH_FOREACH (entry, table) {
		const struct account *account = entry->value;

		if (largest == NULL || account->count > largest->count)
			largest = account;
	}
	if (largest == NULL || largest->count <= spared)
		return false;
	connection_drop(TAILQ_FIRST(&largest->connections));
	return true;
}

int
account_admit(struct connection *connection)
{
	const struct address *peer = &connection->peer;

	if (strangers >= director.config.server_strangers || strangers >= descriptors_each)
		evict(&addresses, 0);
	return join(connection, &addresses,
	    (struct slice){ (const char *)peer->bytes,
	        address_is_ipv4(peer) ? sizeof(peer->bytes) : NETWORK_BYTES });
}

int
account_identify(struct connection *connection, const char *subject)
{
	const struct account *account = hash_get(&subjects, subject, strlen(subject));
	const uint32_t count = account != NULL ? account->count : 0;
	const bool is_full =
	    identified >= director.config.server_connections || identified >= descriptors_each;

	if (account == connection->account)
		return 0;
	if (count >= director.config.server_subject_connections)
		return -EMFILE;
	if (is_full && connection->account->table != &subjects && !evict(&subjects, count + 1))
		return -ENFILE;
	return join(connection, &subjects, slice_of(subject));
}

bool
account_take_turn(struct connection *connection)
{
	struct account *account = connection->account;

	if (connection->has_turn) {
		connection->has_turn = false;
		return true;
	}
	if (!account->busy) {
		account->busy = true;
		director_timer_set(account->timer, 0);
		return true;
	}
	if (!connection->waits)
		TAILQ_INSERT_TAIL(&account->line, connection, in_line);
	connection->waits = true;
	return false;
}

uint64_t
account_delay(const struct connection *connection)
{
	const uint64_t debt = debt_us(connection->account);

	return debt < BURST_US ? 0 : (debt - BURST_US) / 1000 + 1;
}

void
account_charge(const struct connection *connection, size_t bytes, uint64_t cost)
{
	struct account *account = connection->account;
	const uint64_t requests = 1 + bytes / BYTES_A_REQUEST + cost / COST_A_REQUEST;

	account->paid_us =
	    clock_ms() * 1000 + debt_us(account) + requests * 1000000 / director.config.server_rate;
}

bool
account_is_bloated(const struct connection *connection)
{
	const struct connection *each;
	size_t held = 0;

	TAILQ_FOREACH (each, &connection->account->connections, in_account)
		held += buffer_length(&each->body) + buffer_length(&each->output) +
		    websocket_held(&each->socket);
	return held > (size_t)director.config.server_request_bytes * HELD_REQUESTS;
}

uint32_t
account_subscriptions(const struct connection *connection)
{
	const struct connection *each;
	uint32_t count = 0;

	TAILQ_FOREACH (each, &connection->account->connections, in_account)
		count += each->subscriptions;
	return count;
}

uint32_t
account_speakers(const struct connection *connection, const struct protocol *protocol)
{
	const struct connection *each;
	uint32_t count = 0;

	TAILQ_FOREACH (each, &connection->account->connections, in_account)
		count += each->protocol == protocol;
	return count;
}

void
accounts_start(uint64_t descriptors)
{
	/* The last third is for nodes. */
	descriptors_each = descriptors / 3;
}

void
accounts_stop(void)
{
	hash_free(&addresses, release);
	hash_free(&subjects, release);
}
