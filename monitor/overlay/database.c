#include <stdarg.h>
#include <stdio.h>

#include "monitor/overlay/database.h"
#include "monitor/switch/tool.h"
#include "privsep/log.h"
#include "privsep/switch.h"

#define OPTION "--db=unix:%s/db.sock"
#define OPTION_SIZE (SWITCH_PATH_SIZE + sizeof(OPTION))
#define CHANGE_SIZE 320
#define CHANGES_MAX 128 /* in a transaction, so that each ends in good time */

int
database_read(struct database *database)
{
	char option[OPTION_SIZE];
	const char *const arguments[] = { "ovs-vsctl", option, INVENTORY_QUESTION, NULL };
	struct buffer listing = { 0 };

	snprintf(option, sizeof(option), OPTION, database->run_dir);
	int error = tool_run(arguments, SLICE(""), &listing, database->fault);
	if (error == 0 &&
	    (error = inventory_read(&database->inventory, buffer_slice(&listing))) != 0)
		buffer_printf(database->fault, "cannot read what ovs-vsctl lists");
	buffer_free(&listing);
	return error;
}

void
database_change(struct database *database, const char *format, ...)
{
	char change[CHANGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	const int length = vsnprintf(change, sizeof(change), format, arguments);
	va_end(arguments);
	if (length >= CHANGE_SIZE || buffer_printf(&database->words, "-- %s ", change) != 0)
		log_fatal("cannot write the command %s", change);
	if (++database->waiting == CHANGES_MAX)
		database_commit(database);
}

int
database_commit(struct database *database)
{
	/* A word takes two bytes at least. */
	static const char *arguments[CHANGES_MAX * (CHANGE_SIZE / 2 + 1) + 3] = { "ovs-vsctl" };
	static char option[OPTION_SIZE];
	char *rest = database->words.storage;
	size_t count = 1;

	if (database->waiting > 0 && database->error == 0) {
		snprintf(option, sizeof(option), OPTION, database->run_dir);
		arguments[count++] = option;
		while (*rest != '\0')
			arguments[count++] = strsep(&rest, " ");
		arguments[count] = NULL;
		database->error = tool_run(arguments, SLICE(""), NULL, database->fault);
		database->made += database->waiting;
	}
	database->waiting = 0;
	buffer_free(&database->words);
	return database->error;
}

void
database_free(struct database *database)
{
	inventory_free(&database->inventory);
	buffer_free(&database->words);
}
