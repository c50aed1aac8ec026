/*
 * Who a connection counts against: its subject once it has shown a token or a ticket, and until
 * then its address. Subjects take turns, so that a busy one delays another by one request at most.
 */
#ifndef CONF_DIRECTOR_SERVER_ACCOUNT_H
#define CONF_DIRECTOR_SERVER_ACCOUNT_H

#include "conf/director/server/connection.h"

/* A stranger. If there are too many, it drops the oldest from the address that has the most. */
int account_admit(struct connection *connection);
/*
 * Gives -EMFILE if the subject has too many connections. If the server has, it drops one of a
 * subject that has more, or gives -ENFILE.
 */
int account_identify(struct connection *connection, const char *subject);
void account_leave(struct connection *connection);

/* If false, the connection is woken when its turn has come, and asks again. */
bool account_take_turn(struct connection *connection);
/* 0 if the subject may make a request now, or else the ms until it may. */
uint64_t account_delay(const struct connection *connection);
/* For a request of that size, which resolved that many values. */
void account_charge(const struct connection *connection, size_t bytes, uint64_t cost);
/* Whether the subject's connections together hold too much memory. */
bool account_is_bloated(const struct connection *connection);
uint32_t account_subscriptions(const struct connection *connection);
/* How many of the subject's connections speak that protocol. */
uint32_t account_speakers(const struct connection *connection, const struct protocol *protocol);

/* Fewer connections than the settings say, if descriptors are short. */
void accounts_start(uint64_t descriptors);
void accounts_stop(void);

#endif
