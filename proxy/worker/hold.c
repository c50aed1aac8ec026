#include <stdlib.h>

#include "conf/http/fields.h"
#include "proxy/worker/caller.h"
#include "proxy/worker/hold.h"

/* Bytes of bodies. */
#define BODY_MAX ((size_t)32 << 20)
#define POD_MAX ((size_t)64 << 20)
#define WORKER_MAX ((size_t)256 << 20)

struct hold_account {
	uint32_t id;
	size_t charged;
};

static struct hash accounts; /* by endpoint id, while anything is charged */
static size_t total;

static struct hold_account *
open_account(uint32_t id)
{
	struct hold_account *account = hash_get(&accounts, &id, sizeof(id));

	if (account != NULL)
		return account;
	account = calloc(1, sizeof(*account));
	if (account == NULL || hash_put(&accounts, &id, sizeof(id), account) != 0) {
		free(account);
		return NULL;
	}
	account->id = id;
	return account;
}

static bool
charge(struct hold *hold, uint32_t id, size_t bytes)
{
	struct hold_account *account = total + bytes <= WORKER_MAX ? open_account(id) : NULL;

	if (account == NULL || account->charged + bytes > POD_MAX)
		return false;
	hold->account = account;
	hold->charged += bytes;
	account->charged += bytes;
	total += bytes;
	return true;
}

static void
refuse_as_too_long(struct exchange *exchange)
{
	exchange_fail(exchange, 413,
	    "a body of over %zu MiB cannot be held to be signed; send X-Amz-Content-SHA256",
	    BODY_MAX >> 20);
}

static void
send_head(struct leg *leg, const struct http_head *head)
{
}

static void
send_data(struct leg *leg, struct slice data)
{
	struct hold *hold = CONTAINER_OF(leg, struct hold, leg);
	struct exchange *exchange = leg->exchange;

	hold->active = task_now;
	if (data.length == 0)
		return;
	if (hold->charged + data.length > BODY_MAX)
		refuse_as_too_long(exchange);
	else if (!charge(hold, exchange->caller->pod->endpoint.id, data.length))
		exchange_fail(exchange, 503, "too many bodies are being held to be signed");
	else if (buffer_append_slice(&exchange->replay, data) != 0)
		exchange_fail(exchange, 503, "out of memory");
}

static void
send_end(struct leg *leg, const struct http_head *trailers)
{
	const struct hold *hold = CONTAINER_OF(leg, struct hold, leg);

	if (hold->gathered != NULL)
		hold->gathered(leg->exchange);
}

static bool
congested(struct leg *leg)
{
	return CONTAINER_OF(leg, struct hold, leg)->gathered == NULL;
}

static void
resume(struct leg *leg)
{
}

static uint64_t
last_active(const struct leg *leg)
{
	return CONTAINER_OF(leg, struct hold, leg)->active;
}

static void
detach(struct leg *leg, const struct exchange *exchange, bool whole)
{
}

void
hold_wait(struct hold *hold, struct exchange *exchange)
{
	static const struct leg_ops ops = { .send_head = send_head,
		.send_data = send_data,
		.send_end = send_end,
		.congested = congested,
		.resume = resume,
		.last_active = last_active,
		.detach = detach };

	hold->leg = (struct leg){ .ops = &ops, .exchange = exchange };
	hold->gathered = NULL;
	hold->active = task_now;
	exchange->back = &hold->leg;
}

void
hold_gather(
    struct hold *hold, struct exchange *exchange, void (*gathered)(struct exchange *exchange))
{
	const struct http_head proceed = { .status = 100, .phrase = SLICE("Continue") };
	struct http_head *request = &exchange->request;

	if (request->content_length > BODY_MAX) {
		refuse_as_too_long(exchange);
		return;
	}
	hold_wait(hold, exchange);
	hold->gathered = gathered;
	if (request->expects_continue) {
		fields_drop(request, SLICE("Expect"));
		exchange_respond(exchange, &proceed);
	}
	if (!exchange->over)
		exchange_resume(exchange, &hold->leg);
}

void
hold_leave(struct hold *hold, struct exchange *exchange)
{
	if (hold->leg.exchange == NULL)
		return;
	hold->leg.exchange = NULL;
	exchange->back = NULL;
}

void
hold_free(struct hold *hold)
{
	struct hold_account *account = hold->account;

	if (account == NULL)
		return;
	total -= hold->charged;
	account->charged -= hold->charged;
	if (account->charged == 0)
		free(hash_remove(&accounts, &account->id, sizeof(account->id)));
}
