#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/worker/share.h"
#include "proxy/worker/task.h"

#define NS_PER_MS 1000000U
#define NS_PER_S 1000000000U
#define BURST_MS 100 /* of bandwidth that an idle pod saves up */
#define PORTIONS_PER_S 50
#define PORTION_MIN 512
#define RETRY_MS 10 /* no worker tells another that it has given something back */
#define EXPLAINED_PER_S 20
#define NO_ROW UINT32_MAX /* this worker counts alone */

struct share {
	LIST_ENTRY(share) entry; /* until its pod goes */
	uint32_t id;
	struct caps caps;
	uint32_t row;
	_Atomic uint64_t paid_at[2];
	uint32_t held[USES];
	uint32_t meters;
	bool closed;
	struct meter_queue readers[2], handshakers[2]; /* as paid_at; by direction */
	struct event *timer;
	uint64_t explaining_since;
	uint32_t explained;
};

static struct ledger *ledger;
static void (*on_turn)(struct meter *meter);
static uint32_t column;
static LIST_HEAD(, share) shares;

static void
set_held(struct share *share, enum ledger_use use, uint32_t count)
{
	share->held[use] = count;
	if (share->row != NO_ROW)
		ledger->held[column][share->row][use] = count;
}

static void
leave_row(struct share *share)
{
	for (enum ledger_use use = 0; share->row != NO_ROW && use < USES; use++)
		ledger->held[column][share->row][use] = 0;
	share->row = NO_ROW;
}

static void
find_row(struct share *share)
{
	if (ledger == NULL || share->row != NO_ROW)
		return;
	for (uint32_t i = 0; i < ENDPOINTS_MAX && share->row == NO_ROW; i++) {
		if (ledger->ids[i] == share->id)
			share->row = i;
	}
	for (enum ledger_use use = 0; use < USES; use++)
		set_held(share, use, share->held[use]);
}

void
share_init(void (*resume)(struct meter *meter))
{
	on_turn = resume;
}

/* A new engine brings a new ledger. The old keeps its counts, for those who have yet to move. */
int
share_handle_ledger(struct link *link, struct message *message)
{
	struct share *share;
	int fd;

	message_get_u32(message, &column);
	if (message_get_fd(message, &fd) != 0 || message_end(message) != 0 ||
	    column >= LEDGER_COLUMNS)
		log_fatal("cannot take the ledger: out of descriptors");
	if (ledger != NULL)
		munmap(ledger, sizeof(*ledger));
	ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ledger == MAP_FAILED)
		log_fatal("out of memory");
	close(fd);
	LIST_FOREACH (share, &shares, entry) {
		share->row = NO_ROW;
		find_row(share);
	}
	return 0;
}

uint32_t
share_cap(const struct share *share, enum ledger_use use)
{
	if (use == USE_FLOWS)
		return view.ruleset->config.limits.udp_flows;
	return use >= USE_HANDSHAKES ? share->caps.handshakes : share->caps.connections;
}

static uint64_t
held_by_all(const struct share *share, enum ledger_use use)
{
	uint64_t total = share->row == NO_ROW ? share->held[use] : 0;

	for (uint32_t i = 0; share->row != NO_ROW && i < ledger->columns && i < LEDGER_COLUMNS; i++)
		total += ledger->held[i][share->row][use];
	return total;
}

/* Each worker writes before it reads the others, so two can never both take the last. */
bool
share_take(struct share *share, enum ledger_use use)
{
	set_held(share, use, share->held[use] + 1);
	if (held_by_all(share, use) <= share_cap(share, use))
		return true;
	share_give(share, use);
	return false;
}

void
share_give(struct share *share, enum ledger_use use)
{
	set_held(share, use, share->held[use] - 1);
}

static _Atomic uint64_t *
account(struct share *share, bool from_pod)
{
	return &(share->row != NO_ROW ? ledger->paid_at[share->row] : share->paid_at)[!from_pod];
}

static bool
is_solvent(struct share *share, bool from_pod)
{
	return share->caps.bandwidth == CAPS_UNLIMITED ||
	    *account(share, from_pod) <= task_now * NS_PER_MS;
}

static void
pay(struct share *share, bool from_pod, size_t bytes)
{
	if (share->caps.bandwidth == CAPS_UNLIMITED)
		return;
	const uint64_t earliest = task_now > BURST_MS ? (task_now - BURST_MS) * NS_PER_MS : 0;
	const uint64_t cost = (uint64_t)bytes * NS_PER_S / share->caps.bandwidth;
	_Atomic uint64_t *paid_at = account(share, from_pod);
	uint64_t before = *paid_at;

	while (!atomic_compare_exchange_weak(
	    paid_at, &before, (before > earliest ? before : earliest) + cost))
		continue;
}

bool
share_afford(struct share *share, size_t bytes)
{
	const bool solvent = is_solvent(share, false);

	if (solvent)
		pay(share, false, bytes);
	return solvent;
}

bool
share_may_explain(struct share *share)
{
	if (task_now - share->explaining_since >= 1000) {
		share->explaining_since = task_now;
		share->explained = 0;
	}
	return share->explained++ < EXPLAINED_PER_S;
}

uint32_t
share_sockets(const struct share *share)
{
	return share->meters;
}

static void
free_if_unused(struct share *share)
{
	if (!share->closed || share->meters > 0)
		return;
	event_free(share->timer);
	free(share);
}

void
meter_stop_waiting(struct meter *meter)
{
	if (meter->queue != NULL)
		TAILQ_REMOVE(meter->queue, meter, entry);
	meter->queue = NULL;
}

static void
resume(struct meter *meter)
{
	meter_stop_waiting(meter);
	on_turn(meter);
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	struct share *share = argument;
	struct meter *meter;
	bool waiting = false;

	task_update_clock();
	share->meters++;
	for (size_t i = 0; i < 2; i++) {
		while ((meter = TAILQ_FIRST(&share->handshakers[i])) != NULL &&
		    meter_take(meter, USE_HANDSHAKES))
			resume(meter);
		while ((meter = TAILQ_FIRST(&share->readers[i])) != NULL &&
		    is_solvent(share, meter->from_pod))
			resume(meter);
		waiting |= !TAILQ_EMPTY(&share->handshakers[i]) || !TAILQ_EMPTY(&share->readers[i]);
	}
	if (waiting)
		child_timer_set(share->timer, RETRY_MS);
	share->meters--;
	free_if_unused(share);
}

struct share *
share_new(uint32_t id)
{
	struct share *share = calloc(1, sizeof(*share));

	if (share == NULL)
		log_fatal("out of memory");
	share->id = id;
	share->row = NO_ROW;
	share->timer = child_timer(on_timer, share);
	for (size_t i = 0; i < 2; i++) {
		TAILQ_INIT(&share->readers[i]);
		TAILQ_INIT(&share->handshakers[i]);
	}
	LIST_INSERT_HEAD(&shares, share, entry);
	return share;
}

void
share_follow(struct share *share, const struct policy_workload *workload)
{
	const struct caps *node = &view.ruleset->config.limits.pod;
	const struct caps own = workload != NULL ? workload->caps : *node;

	share->caps.connections = own.connections != 0 ? own.connections : node->connections;
	share->caps.handshakes = own.handshakes != 0 ? own.handshakes : node->handshakes;
	share->caps.bandwidth = own.bandwidth != 0 ? own.bandwidth : node->bandwidth;
	find_row(share);
}

/* Its sockets may yet linger, to deliver their last bytes. */
void
share_close(struct share *share)
{
	leave_row(share);
	LIST_REMOVE(share, entry);
	share->closed = true;
	free_if_unused(share);
}

void
meter_open(struct meter *meter, struct share *share, enum direction direction)
{
	meter->share = share;
	meter->direction = direction;
	share->meters++;
}

void
meter_close(struct meter *meter)
{
	struct share *share = meter->share;

	if (share == NULL)
		return;
	meter_stop_waiting(meter);
	meter_give(meter, USE_CONNECTIONS);
	meter_give(meter, USE_HANDSHAKES);
	meter->share = NULL;
	share->meters--;
	free_if_unused(share);
}

bool
meter_take(struct meter *meter, enum ledger_use use)
{
	if (!(meter->holds >> use & 1) && share_take(meter->share, use + meter->direction))
		meter->holds |= (uint8_t)(1U << use);
	return meter->holds >> use & 1;
}

void
meter_give(struct meter *meter, enum ledger_use use)
{
	if (!(meter->holds >> use & 1))
		return;
	meter->holds &= (uint8_t) ~(1U << use);
	share_give(meter->share, use + meter->direction);
	if (use == USE_HANDSHAKES && !TAILQ_EMPTY(&meter->share->handshakers[meter->direction]))
		child_timer_set(meter->share->timer, 0);
}

static bool
wait_in(struct meter *meter, struct meter_queue *queue)
{
	if (meter->queue == NULL) {
		meter->queue = queue;
		TAILQ_INSERT_TAIL(queue, meter, entry);
	}
	if (!evtimer_pending(meter->share->timer, NULL))
		child_timer_set(meter->share->timer, RETRY_MS);
	return false;
}

bool
meter_may_shake_hands(struct meter *meter)
{
	if (meter->share == NULL || (meter->holds >> USE_HANDSHAKES & 1))
		return true;
	struct meter_queue *queue = &meter->share->handshakers[meter->direction];

	return (TAILQ_EMPTY(queue) && meter_take(meter, USE_HANDSHAKES)) || wait_in(meter, queue);
}

bool
meter_has_scarce_turn(const struct meter *meter)
{
	const enum ledger_use use = USE_HANDSHAKES + meter->direction;

	return (meter->holds >> USE_HANDSHAKES & 1) &&
	    held_by_all(meter->share, use) >= share_cap(meter->share, use);
}

bool
meter_may_read(struct meter *meter)
{
	if (meter->share == NULL || meter->share->caps.bandwidth == CAPS_UNLIMITED)
		return true;
	struct meter_queue *queue = &meter->share->readers[!meter->from_pod];

	return (TAILQ_EMPTY(queue) && is_solvent(meter->share, meter->from_pod)) ||
	    wait_in(meter, queue);
}

size_t
meter_portion(const struct meter *meter)
{
	if (meter->share == NULL)
		return SIZE_MAX;
	const uint64_t portion = meter->share->caps.bandwidth / PORTIONS_PER_S;

	return portion > PORTION_MIN ? portion : PORTION_MIN;
}

void
meter_pay(const struct meter *meter, size_t bytes)
{
	if (meter->share != NULL)
		pay(meter->share, meter->from_pod, bytes);
}
