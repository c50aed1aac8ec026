/*
 * nova-setup does what root does only once. A novad that was handed no state executes it, and it
 * executes novad again with that state, all under one PID. It also answers "novad -n", and checks
 * for a running novad that the installed one could take over.
 *
 *   main.c    options, and the order of the steps
 *   bounds.c  the bounds, and what is made of them
 *   child.c   running the reader, and the children that check
 *
 * It shares struct monitor with novad, and the modules that need nothing else of novad's.
 */
#ifndef MONITOR_SETUP_SETUP_H
#define MONITOR_SETUP_SETUP_H

#include "monitor/novad/novad.h"

/* Serves the reader or a checking child until it exits. Exits 1 unless it succeeded. */
void child_run(enum role role);
/* The same for the engine, and then for the keeper if the config names files of its own. */
void child_check_files(void);
/* Exits 1 unless the program of every role can be run. */
void child_check_programs(void);

int bounds_handle(struct message *request);
/* Writes the bounds to an empty memory file, and seals it. Exits on failure. */
void bounds_seal(int fd);
/* Makes the folders, takes the locks, opens the log and the listeners. Exits on failure. */
void bounds_establish(void);

#endif
