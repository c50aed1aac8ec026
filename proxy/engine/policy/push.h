/* The check of runtime.push's files, which only the keeper may read. */
#ifndef PROXY_ENGINE_POLICY_PUSH_H
#define PROXY_ENGINE_POLICY_PUSH_H

#include "conf/config/config.h"

/* Waits for the keeper, as a load does for its files. A date that is against them only warns. */
int push_check(const struct config *config, struct report *report);
/* Exits if they are bad. A new node calls it before it says that it is ready. */
void push_check_or_exit(void);

#endif
