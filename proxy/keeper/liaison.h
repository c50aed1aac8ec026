/* The keeper's channel to the liaison, which carries its requests to the director. */
#ifndef PROXY_KEEPER_LIAISON_H
#define PROXY_KEEPER_LIAISON_H

#include "privsep/message.h"

int liaison_attach(int fd);
bool liaison_is_connected(void);
/* Why there is no session, or NULL if there is one or the first is being made. */
const char *liaison_failure(void);
/* Frees the frame. One that is lost is not reported: ask again in a while. */
void liaison_send(struct message *frame);
void liaison_tell_enrolled(void);

#endif
