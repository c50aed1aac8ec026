#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proxy/child/ledger.h"
#include "proxy/child/peers.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/ledger.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/publish.h"

#define COLUMN_SIZE (sizeof(uint32_t) * ENDPOINTS_MAX * USES)

/* The engine never maps a ledger, so nothing that a worker writes there can mislead it. */
static uint32_t ids[ENDPOINTS_MAX];

/* At WORKERS_SHARED, and at each dedicated worker's index. */
static struct book {
	uint32_t members, columns;
	int fd; /* while it has members */
	bool taken[LEDGER_COLUMNS];
} books[WORKERS_MAX + 1];

static struct seat {
	struct book *book; /* or NULL */
	uint32_t column;
} seats[PUBLISH_WORKERS_MAX + 1];

static void
put(const struct book *book, size_t offset, const void *bytes, size_t size)
{
	engine_require(pwrite(book->fd, bytes, size, (off_t)offset) < 0 ? -errno : 0);
}

void
ledger_follow_pods(void)
{
	static uint32_t newest, next;
	const uint32_t seated = newest;
	const struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod->endpoint.id <= seated)
			continue;
		/* In rotation, since a slow worker may still be counting for a row's last pod. */
		while (pod_find(ids[next]) != NULL)
			next = (next + 1) % ENDPOINTS_MAX;
		ids[next] = pod->endpoint.id;
		if (books[pod->endpoint.worker].members > 0)
			put(&books[pod->endpoint.worker],
			    offsetof(struct ledger, ids) + next * sizeof(*ids), &ids[next],
			    sizeof(*ids));
		next = (next + 1) % ENDPOINTS_MAX;
		newest = pod->endpoint.id > newest ? pod->endpoint.id : newest;
	}
}

static void
open_book(struct book *book)
{
	*book = (struct book){ .fd = memfd_create("nova-ledger", MFD_CLOEXEC) };
	engine_require(book->fd < 0 ? -errno : 0);
	/* Its last byte gives it its size. The pages before that exist only once used. */
	put(book, sizeof(struct ledger) - 1, "", 1);
	put(book, offsetof(struct ledger, ids), ids, sizeof(ids));
}

void
ledger_join(struct link *worker, uint32_t number, uint32_t index)
{
	struct book *book = &books[index > engine.ruleset->config.workers ? index : WORKERS_SHARED];
	struct message message;
	uint32_t column = 0;

	ledger_follow_pods();
	if (book->members == 0)
		open_book(book);
	while (book->taken[column]) {
		if (++column == LEDGER_COLUMNS)
			return;
	}
	book->taken[column] = true;
	book->members++;
	book->columns += column == book->columns;
	seats[number] = (struct seat){ book, column };
	put(book, offsetof(struct ledger, columns), &book->columns, sizeof(book->columns));
	message_start(&message, PEER_LEDGER);
	message_put_number(&message, column);
	message_put_fd(&message, book->fd);
	link_send(worker, &message);
}

void
ledger_leave(uint32_t number)
{
	static char zeros[COLUMN_SIZE];
	struct book *book = seats[number].book;
	const uint32_t column = seats[number].column;

	if (book == NULL)
		return;
	seats[number].book = NULL;
	book->taken[column] = false;
	if (--book->members == 0)
		close(book->fd);
	else
		put(book, offsetof(struct ledger, held) + column * COLUMN_SIZE, zeros, COLUMN_SIZE);
}
