#include <stdio.h>
#include <stdlib.h>

#include "privsep/slice.h"
#include "proxy/protocol/hello.h"
#include "proxy/worker/alpn.h"
#include "proxy/worker/egress.h"
#include "proxy/worker/identity.h"
#include "proxy/worker/intercept.h"
#include "proxy/worker/tls.h"

#define TLS_HANDSHAKE_RECORD 0x16
#define PROMPT_CLOSE_MS 1000
#define ADVICE "it must trust the pod's CA, which is in $SSL_CERT_FILE, and cannot pin"

/* Before the handshake. A fatal alert is something that the client can show. */
static void
refuse(struct caller *caller, uint8_t alert, const char *reason)
{
	const uint8_t record[] = { SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, alert };

	buffer_append(wire_output(&caller->conduit.wire), record, sizeof(record));
	caller_turn_away(caller, "", reason);
}

static void
start_handshake(struct caller *caller, const char *host, bool timed_out)
{
	const uint32_t id = caller->pod->endpoint.id;
	SSL *tls =
	    identity_is_usable(id) ? tls_new_interceptor(id, host, caller->within->port) : NULL;

	if (tls != NULL) {
		alpn_serve_http(tls, false);
		caller_count_handshake(caller, true);
		if (wire_start_tls(&caller->conduit.wire, tls) != 0)
			caller_abort(caller, "out of memory");
	} else if (identity_is_usable(id) || timed_out) {
		caller_tally(caller)->values[METRIC_HANDSHAKE_FAILURES]++;
		refuse(caller, SSL_AD_INTERNAL_ERROR,
		    "the keeper gave no certificate with which to read this call");
	}
}

/* Returns false, with the caller closed, if there is no memory for it. */
static bool
note_alpn(struct caller *caller)
{
	struct classification hello;

	classify_stream(buffer_slice(&caller->conduit.wire.in), &hello);
	free(caller->alpn);
	caller->alpn = strdup(hello.alpn);
	if (caller->alpn == NULL)
		caller_abort(caller, "out of memory");
	return caller->alpn != NULL;
}

static void
read_hello(struct caller *caller, bool timed_out)
{
	const struct wire *wire = &caller->conduit.wire;
	char name[HOST_SIZE];
	const enum hello_result result = hello_read(buffer_slice(&wire->in), name);

	if (result == HELLO_MORE && !timed_out && !wire->ended && wire->error == NULL)
		return;
	if (result != HELLO_DONE) {
		refuse(caller, SSL_AD_DECODE_ERROR,
		    result == HELLO_MORE ? "the TLS ClientHello was never finished"
		                         : "the tunnel's TLS ClientHello cannot be read");
		return;
	}
	/* An address is never sent as a server name. */
	const char *host =
	    name[0] == '\0' && caller->within->is_address ? caller->within->host : name;
	const char *objection = egress_check_interception(caller, host);
	if (objection != NULL)
		refuse(caller, SSL_AD_ACCESS_DENIED, objection);
	else if (note_alpn(caller))
		start_handshake(caller, host, timed_out);
}

static void
report_failure(struct caller *caller, const char *cause)
{
	const struct wire *wire = &caller->conduit.wire;
	const bool alerted = (SSL_get_shutdown(wire->tls) & SSL_RECEIVED_SHUTDOWN) != 0;
	char reason[EXCHANGE_TEXT_SIZE];

	caller_count_handshake(caller, false);
	caller_tally(caller)->values[METRIC_HANDSHAKE_FAILURES]++;
	if (alerted)
		snprintf(reason, sizeof(reason),
		    "the client refused the supervisor's certificate (%s): " ADVICE, cause);
	else if (wire->socket_ended)
		snprintf(reason, sizeof(reason),
		    "the client left the handshake, as one that refused the supervisor's "
		    "certificate would: " ADVICE);
	else
		snprintf(reason, sizeof(reason), "TLS handshake failed: %s", cause);
	caller_turn_away(caller, "", reason);
}

/* Some clients judge a certificate only after the handshake, and then just hang up. */
static void
await_plaintext(struct caller *caller)
{
	const struct wire *wire = &caller->conduit.wire;

	if (caller->counted_handshake) {
		caller_count_handshake(caller, false);
		caller->since = task_now;
	}
	const uint64_t waited = task_now - caller->since;
	const bool gone = wire->ended || wire->error != NULL;

	if (buffer_length(&wire->in) > 0)
		caller_await_requests(caller);
	else if (gone && waited < PROMPT_CLOSE_MS)
		egress_end_unused(caller,
		    "the client sent no request, as one that refused the supervisor's "
		    "certificate would: " ADVICE);
	else if (gone || waited >= view.ruleset->config.timeouts.keepalive)
		caller_finish(caller);
}

void
intercept_open(struct caller *caller, bool timed_out)
{
	const struct wire *wire = &caller->conduit.wire;

	if (wire->tls == NULL)
		read_hello(caller, timed_out);
	else if (!wire->handshaking)
		await_plaintext(caller);
	else if (wire->error != NULL || timed_out)
		report_failure(caller, wire->error != NULL ? wire->error : "timed out");
}

void
intercept_resume(struct caller *caller)
{
	if (caller->state == CALLER_OPENING && caller->within != NULL)
		wire_wake(&caller->conduit.wire);
}

bool
egress_intercept(struct caller *caller)
{
	const struct wire *wire = &caller->conduit.wire;
	const struct slice input = buffer_slice(&wire->in);

	if (wire->tls != NULL || input.length == 0 || input.data[0] != TLS_HANDSHAKE_RECORD)
		return false;
	caller->state = CALLER_OPENING;
	caller->since = task_now;
	/* The answer that opened the tunnel has no body whose end the pod must be left to read. */
	caller->conduit.sending = FRAMING_NONE;
	read_hello(caller, false);
	return true;
}
