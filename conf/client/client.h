/*
 * nova-client: the commands of novactl that talk to a director. It runs one command and exits, so
 * whatever fails here says why and ends the program.
 */
#ifndef CONF_CLIENT_CLIENT_H
#define CONF_CLIENT_CLIENT_H

#include <curl/curl.h>
#include <jansson.h>

#include "conf/novactl/command.h"
#include "conf/yaml/json.h"

#define EXIT_HELD 3

/* connection.c */

/* A transfer to this path of the director whose turn it is, verified as the environment says. */
CURL *connection_open(const char *path);
const char *connection_url(void);
size_t connection_count(void);
/* Gives the next director its turn. */
void connection_rotate(void);
/* The "Authorization" line. */
const char *connection_authorization(void);

/* call.c. Each takes the variables, and returns the value of the query's one field, to be freed. */

/* The name of a file that novactl wrote itself. A place in it would tell the user nothing. */
#define CALL_NO_FILE "(novactl)"

json_t *call_query(const char *query, json_t *variables);
/* Adds a $clientToken, with which it is safe to ask again when an answer is lost. */
json_t *call_mutation(const char *query, json_t *variables);
/* For what json_pack() and its kin return. */
json_t *call_built(json_t *value);

/* task.c */

#define TASK_FIELDS \
	"{ id state progress message warnings change { id } " \
	"results { kind namespace name generation outcome } }"
/* clang-format off */
#define TASK_OPTIONS \
	{ "no-wait", no_argument, NULL, 'W' }, { "timeout", required_argument, NULL, 'T' }
/* clang-format on */
#define TASK_USAGE \
	"  --no-wait           return once the director has stored it\n" \
	"  --timeout DURATION  wait that long for it to take effect (default 5m)\n"

/* Returns false if the option is not one of those. */
bool task_option(int option);
/* Takes the task, shows its results and progress, and returns the exit status. */
int task_follow(json_t *task);

/* resource.c */

/* What "kinds" says of the one that this word names. Free it. */
json_t *resource_kind(const char *word);
/* Returns the name in [NAMESPACE/]NAME, as results print it, and cuts the word there. */
const char *resource_split(const json_t *kind, char *word, const char **space);
/* Every page's documents. Either text may be NULL. */
json_t *resource_list(const char *kind, const char *namespace, const char *name);
/* Ends the command unless there is just one. */
json_t *resource_get(const char *kind, const char *namespace, const char *name);
void resource_print_table(const json_t *kind, const json_t *documents);

/* apply.c. Each takes its JSON, and returns the task. */

json_t *apply_documents(json_t *documents);
json_t *delete_documents(json_t *documents);
json_t *delete_object(const char *kind, const char *namespace, const char *name, bool force);

/* output.c. All that it prints is safe for a terminal. */

void output_json(const json_t *value);
void output_yaml(json_t *value);
/* The columns are a list of { title, path }, where a path is keys joined by dots. */
void output_table(const json_t *columns, const json_t *rows);
/* Each line of the text, after the lead. */
void output_lines(FILE *stream, const char *lead, const char *text);
json_t *output_find(const json_t *value, const char *path);

int command_apply_files(int argc, char **argv);
int command_delete(int argc, char **argv);
int command_get(int argc, char **argv);
int command_org(int argc, char **argv);
int command_token(int argc, char **argv);
int command_decide(int argc, char **argv);
int command_console(int argc, char **argv);
int command_task(int argc, char **argv);

#endif
