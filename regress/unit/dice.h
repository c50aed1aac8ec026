/* Seeded choices for property tests. NOVA_SEED moves every test to other cases. */
#ifndef REGRESS_UNIT_DICE_H
#define REGRESS_UNIT_DICE_H

#include <stdlib.h>

#include "regress/unit/unit.h"

#define PICK(array) ((array)[roll(COUNT(array))])

static uint16_t dice[3];

static inline void
dice_seed(int round)
{
	const char *given = getenv("NOVA_SEED");

	dice[0] = 0;
	dice[1] = given != NULL ? strtoul(given, NULL, 10) : 0;
	dice[2] = round;
}

static inline uint32_t
roll(uint32_t sides)
{
	return nrand48(dice) % sides;
}

#endif
