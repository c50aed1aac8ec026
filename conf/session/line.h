/* Frames over TLS, on a libevent loop: one session's connection, at either end. */
#ifndef CONF_SESSION_LINE_H
#define CONF_SESSION_LINE_H

#include <event2/event.h>
#include <openssl/ssl.h>

#include "conf/session/session.h"

struct line;

/* These are called from the loop alone, never from within a line_*() call. */
struct line_kind {
	/* The message is freed afterwards. It may call line_close(), but not free the line. */
	void (*on_frame)(struct line *line, struct message *message);
	/* All that was queued is written. May be NULL. */
	void (*on_drained)(struct line *line);
	/* The line is closed already, and may be freed. Not called after line_close(). */
	void (*on_closed)(struct line *line, const char *why);
};

struct line {
	size_t frame_max;  /* for the next frame to be read; the owner may change it */
	uint64_t heard_ms; /* by clock_ms(), when a byte was last read */
	SSL *tls;          /* NULL when closed */
	struct buffer input, output;
	const struct line_kind *kind;
	struct event *reader, *writer;
	bool paused, finishing;
};

/*
 * Takes the SSL, and its socket, which does not block; even on failure. A handshake that is not
 * done yet is finished first, and frames may be queued meanwhile.
 */
int line_open(struct line *line, struct event_base *base, SSL *tls, const struct line_kind *kind);
/* Frees the message. A failure, like any other, reaches on_closed. */
void line_send(struct line *line, struct message *message);
/* While it is paused, no frame is read. */
void line_pause(struct line *line, bool paused);
/* Reads no more, writes what is queued, and then closes, with a call of on_closed. */
void line_finish(struct line *line);
/* Does nothing to a line that is zeroed, or closed. */
void line_close(struct line *line);

#endif
