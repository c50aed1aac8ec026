/* Runs Open vSwitch's tools: with no shell and no capability, and never for long. */
#ifndef MONITOR_SWITCH_TOOL_H
#define MONITOR_SWITCH_TOOL_H

#include "privsep/buffer.h"

/* How long one run may take. */
extern unsigned tool_seconds;

/*
 * The arguments start with the tool's name, and end with NULL. Its output is appended, if wanted.
 * On failure the cause is appended to "fault", in words.
 */
int tool_run(
    const char *const *arguments, struct slice input, struct buffer *output, struct buffer *fault);
/*
 * The helper of an engine that has died may still be at work, and must not have the last word.
 * Waits for FOLDER/NAME.lock, and returns the descriptor that holds it.
 */
int tool_take_turn(const char *folder, const char *name, struct buffer *fault);

#endif
