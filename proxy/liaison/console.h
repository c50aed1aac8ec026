/*
 * Consoles pass through the liaison. Each has a socket, whose other end goes by the engine to the
 * pod's warden. Only the first frame is read here, for the pod's name.
 */
#ifndef PROXY_LIAISON_CONSOLE_H
#define PROXY_LIAISON_CONSOLE_H

#include "privsep/message.h"

void consoles_init(void);
/* SESSION_CONSOLE, from the director. */
void consoles_take(struct message *frame);
/* The session has ended. */
void consoles_close(void);

#endif
