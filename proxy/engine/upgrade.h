/*
 * The engine's part in an upgrade. The old one has it begun, answers its clients and exits. The
 * new one says when its generation serves.
 */
#ifndef PROXY_ENGINE_UPGRADE_H
#define PROXY_ENGINE_UPGRADE_H

#include "proxy/engine/control/client.h"

int upgrade_begin(struct client *client, struct message *request);
int upgrade_await(struct client *client, struct message *request);
int upgrade_handle_refused(struct link *link, struct message *notice);
/* A new keeper would lack what the present one still has of a supplier that is down. */
int upgrade_handle_outages(struct link *link, struct message *message);
void upgrade_forget_outages(void);
/* For child.retire. */
void upgrade_retire(void);
/* Exits, once a retiring engine has nothing left to answer. */
void upgrade_review(void);

#endif
