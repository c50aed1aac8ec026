/*
 * What each project has used, by the UTC day. A row holds its totals up to some time, and the rate
 * since then. Rates change in the transaction that makes or removes a pod, so nothing is sampled,
 * and no restart loses or repeats any of it.
 */
#ifndef CONF_DIRECTOR_LEDGER_LEDGER_H
#define CONF_DIRECTOR_LEDGER_LEDGER_H

#include "conf/director/controller/controller.h"
#include "conf/director/model/kind.h"

#define LEDGER_DAY_MS INT64_C(86400000)
#define LEDGER_DATE_SIZE 11

enum ledger_meter {
	LEDGER_PODS,
	LEDGER_VCPU,
	LEDGER_MEMORY, /* MiB */
	LEDGER_METERS,
};

extern const struct kind kind_usage;

/* YYYY-MM-DD, of a day since 1970. Returns date. */
char *ledger_date(int64_t day, char date[LEDGER_DATE_SIZE]);
/* Within a write. The project is named by its uid, so that a later namesake starts afresh. */
int ledger_adjust(struct store *store, const char *namespace, const char *project, int64_t now,
    const int64_t change[LEDGER_METERS]);
/* Opens the new day's rows, moves deleted projects', and removes those beyond ledger.days. */
int ledger_reconcile(struct controller_turn *turn);

#endif
