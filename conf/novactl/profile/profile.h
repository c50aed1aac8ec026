/* "novactl profile". Each subcommand takes its arguments from its own name on. */
#ifndef CONF_NOVACTL_PROFILE_PROFILE_H
#define CONF_NOVACTL_PROFILE_PROFILE_H

#include "conf/novactl/commands.h"
#include "conf/novactl/files.h"
#include "conf/profile/profile.h"

#define PROFILE_EXIT_HELD 3 /* it needs somebody's approval */

int command_profile_approve(int argc, char **argv);
int command_profile_diff(int argc, char **argv);
int command_profile_export(int argc, char **argv);
int command_profile_import(int argc, char **argv);
int command_profile_propose(int argc, char **argv);
int command_profile_show(int argc, char **argv);

/* These say why on stderr if they fail. The caller frees the profile, and the text, regardless. */
int profile_load(const char *path, struct profile *profile);
int profile_load_text(const char *path, struct profile *profile, struct buffer *text);
/* A path of NULL is standard output. */
int profile_save(const char *path, struct slice text);
/* To stderr. Frees the report. */
void profile_print_report(struct report *report);

#endif
