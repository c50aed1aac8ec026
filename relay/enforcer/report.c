/* While the observer takes nothing the backlog fills, then the ring, and then losses count. */
#include <errno.h>
#include <sys/mman.h>

#include <bpf/libbpf.h>

#include "privsep/clock.h"
#include "privsep/events.h"
#include "relay/enforcer/enforcer.h"

#define BACKLOG_MAX 262144
#define REST_MS 20 /* between readings, so that the app is not interrupted for each record */
#define LOSSES_MS 1000
/* At the pod's end: for records, then for the count of the rest; and for an absent observer. */
#define FINISH_RECORDS_MS 3000
#define FINISH_MS 10000
#define FINISH_ABSENCE_MS 1000
#define FINISH_TICK_MS 100

static struct ring_buffer *ring;
static struct losses *counted;
static uint64_t read_at;
static bool shedding;

/* The count is ours to clear, since nobody else reads it, and so a successor repeats none. */
static void
take_losses(void)
{
	for (enum probe probe = PROBE_HOOKS; probe <= PROBE_TRACER; probe++) {
		for (enum loss loss = 0; loss < LOSSES; loss++) {
			__u64 *place = &counted->counts[probe][loss];
			const uint64_t all = __atomic_load_n(place, __ATOMIC_RELAXED);
			const uint32_t count = all < UINT32_MAX ? (uint32_t)all : UINT32_MAX;

			if (count > 0 && events_put_loss(&uplink_backlog, probe, loss, count) == 0)
				__atomic_fetch_sub(place, count, __ATOMIC_RELAXED);
		}
	}
}

static void
count_loss(enum loss loss, uint64_t count)
{
	__atomic_fetch_add(&counted->counts[PROBE_HOOKS][loss], count, __ATOMIC_RELAXED);
}

static bool
has_room(void)
{
	return buffer_length(&uplink_backlog) < BACKLOG_MAX;
}

/* A failure stops the reading after this record. */
static int
take_record(void *context, void *data, size_t size)
{
	if (shedding)
		count_loss(LOSS_RATE, 1);
	else if (events_put_record(&uplink_backlog, (struct slice){ data, size }) != 0)
		count_loss(LOSS_UNREADABLE, 1);
	return shedding || has_room() ? 0 : -ENOBUFS;
}

int
report_start(struct loader *loader)
{
	if (ring != NULL)
		return 0;
	void *mapped =
	    mmap(NULL, sizeof(*counted), PROT_READ | PROT_WRITE, MAP_SHARED, loader->losses, 0);
	if (mapped == MAP_FAILED)
		return loader_fail(loader, -errno, "cannot map the count of losses");
	ring = ring_buffer__new(loader->ring, take_record, NULL, NULL);
	if (ring == NULL) {
		const int error = loader_fail(loader, -errno, "cannot map the ring");

		munmap(mapped, sizeof(*counted));
		return error;
	}
	counted = mapped;
	return 0;
}

int
report_prepare(struct pollfd entries[REPORT_POLL_COUNT])
{
	const bool resting = clock_ms() - read_at < REST_MS;
	int wait_ms = ring == NULL ? -1 : LOSSES_MS;

	if (ring != NULL && resting)
		wait_ms = REST_MS;
	entries[0] = uplink_prepare(&wait_ms);
	entries[1] = (struct pollfd){
		ring != NULL && !resting && has_room() ? ring_buffer__epoll_fd(ring) : -1, POLLIN, 0
	};
	return wait_ms;
}

/* Returns whether the ring is empty. */
static bool
read_ring(void)
{
	if (!has_room() && !shedding)
		return false;
	const int count = ring_buffer__consume(ring);
	if (count > 0)
		read_at = clock_ms();
	take_losses();
	return count >= 0;
}

void
report_advance(const struct pollfd entries[REPORT_POLL_COUNT])
{
	uplink_advance(entries[0].revents);
	if (ring != NULL)
		read_ring();
}

void
report_finish(void)
{
	const uint64_t began = clock_ms();

	for (uint64_t waited = 0; ring != NULL && waited < FINISH_MS; waited = clock_ms() - began) {
		int wait_ms = FINISH_TICK_MS;
		uint64_t lost = 0;

		if (waited >= FINISH_RECORDS_MS && !shedding) {
			shedding = true;
			uplink_shed(&lost);
			count_loss(LOSS_RATE, lost);
		}
		if ((read_ring() && !uplink_end()) ||
		    (waited >= FINISH_ABSENCE_MS && uplink_absence_ms() >= FINISH_ABSENCE_MS))
			return;
		struct pollfd entry = uplink_prepare(&wait_ms);
		poll(&entry, 1, wait_ms);
		uplink_advance(entry.revents);
	}
}
