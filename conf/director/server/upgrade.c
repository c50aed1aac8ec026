/* What every WebSocket of the server has in common. */
#include "conf/director/child/child.h"
#include "conf/director/server/connection.h"
#include "privsep/clock.h"

#define PINGS_IN_SILENCE 3

bool
connection_upgrade(struct connection *connection, const struct http_head *request,
    const char *subprotocol, size_t message_max)
{
	if (websocket_open(&connection->socket, true, &connection->input, &connection->output,
	        message_max) != 0) {
		connection_finish(connection);
		return false;
	}
	websocket_agree(request, subprotocol, &connection->output);
	connection->pinged_ms = clock_ms();
	connection_wake(connection);
	return true;
}

bool
connection_receive(struct connection *connection, struct websocket_message *message)
{
	const int error = websocket_receive(&connection->socket, message);

	if (error == -EPIPE)
		connection_finish(connection);
	return error == 0;
}

bool
connection_keep_alive(struct connection *connection)
{
	const uint64_t now = clock_ms(), silence = director.config.timeouts_idle;

	/* Its answers may be behind input that we have yet to take. */
	if (!event_pending(connection->reader, EV_READ, NULL) &&
	    !connection_is_congested(connection))
		connection->heard_ms = now;
	if (now - connection->heard_ms > silence) {
		connection_goodbye(connection, CLOSE_POLICY, "no answer to a ping");
		return false;
	}
	if (now - connection->pinged_ms >= silence / PINGS_IN_SILENCE &&
	    !connection_is_congested(connection)) {
		connection->pinged_ms = now;
		websocket_ping(&connection->socket);
	}
	return true;
}

void
connection_goodbye(struct connection *connection, uint16_t code, const char *reason)
{
	websocket_close(&connection->socket, code, reason);
	connection_finish(connection);
}
