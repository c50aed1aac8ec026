#include <errno.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/starved.h"

#define WARNING_EVERY_MS 10000

void
starved_warn(int error)
{
	static uint64_t quiet_until;

	if ((error != EMFILE && error != ENFILE) || clock_ms() < quiet_until)
		return;
	quiet_until = clock_ms() + WARNING_EVERY_MS;
	log_warn("out of descriptors: new connections wait or fail until others close");
}
