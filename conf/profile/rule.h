/* The text of a profile's parts: the names of calls and errors, conditions, and paths. */
#ifndef CONF_PROFILE_RULE_H
#define CONF_PROFILE_RULE_H

#include "conf/yaml/field.h"
#include "privsep/syscalls.h"

#define RULE_NAME_SIZE 48
#define RULE_HASH_DIGITS ((size_t)2 * SYSCALL_HASH_SIZE)

/* Gives "" for a number that libseccomp does not know. */
const char *rule_call_name(int32_t number, char name[RULE_NAME_SIZE]);
bool rule_call_number(const char *name, int32_t *number);
/* Decimal, or hexadecimal after "0x". */
bool rule_parse_value(const char *text, uint64_t *value);

/* Getters, as in field.h. */
bool rule_read_call(const struct scope *scope, const struct node *node, int32_t *number);
bool rule_read_error(const struct scope *scope, const struct node *node, uint32_t *error);
bool rule_read_condition(
    const struct scope *scope, const struct node *node, struct syscall_condition *condition);

void rule_append_error(struct buffer *text, uint32_t error);
/* The conditions, with this between them. */
void rule_append_conditions(
    struct buffer *text, const struct syscall_rule *rule, const char *joint);
/* Such as "socket if arg0 == AF_INET". */
void rule_append(struct buffer *text, const struct syscall_rule *rule);
bool rule_parse_hash(const char *text, uint8_t hash[SYSCALL_HASH_SIZE]);
void rule_append_hash(struct buffer *text, const uint8_t hash[SYSCALL_HASH_SIZE]);
/* Is it absolute and UTF-8, with no empty, "." or ".." step? */
bool rule_path_is_clean(struct slice path);
/* A clean path as a YAML scalar, in printable ASCII, so that no name can mislead a reviewer. */
void rule_append_path(struct buffer *text, const char *path);

#endif
