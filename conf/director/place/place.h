/* Placement: see nova-placement(7). */
#ifndef CONF_DIRECTOR_PLACE_PLACE_H
#define CONF_DIRECTOR_PLACE_PLACE_H

#include "conf/director/controller/controller.h"
#include "conf/director/model/kind.h"

extern const struct kind kind_workload, kind_pod;

int place_reconcile(struct controller_turn *turn);

#endif
