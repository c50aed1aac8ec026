/* The parameters of a console's URL. Nothing here does I/O. */
#ifndef CONF_DIRECTOR_CONSOLE_OPTIONS_H
#define CONF_DIRECTOR_CONSOLE_OPTIONS_H

#include "conf/console/grant.h"

/* "terminal" is what holds if they do not say. Returns NULL, or what is wrong. */
const char *console_options_read(
    struct slice query, bool terminal, struct console_options *options);

#endif
