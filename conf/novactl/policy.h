/* The parts of "novactl policy". */
#ifndef CONF_NOVACTL_POLICY_H
#define CONF_NOVACTL_POLICY_H

#include "conf/policy/policy.h"

/* A call to decide, as text. Whatever was not given is NULL. */
struct question {
	const struct policy *policy;
	const char *trust_domain;
	bool live; /* the policy is the daemon's, which also knows its pods' addresses */
	const char *tenant, *port, *method, *path;
	const char *source, *host, *resolved, *protocol;       /* egress */
	const char *target, *peer, *address, *authority;       /* ingress */
	const char *other_authorities[POLICY_AUTHORITIES_MAX]; /* that verify it too */
	size_t other_authority_count;
	struct policy_certificate names;
	const struct policy_token *token;
};

/* A zeroed answer is a denial. */
struct answer {
	struct decision decision;
	const struct policy_workload *caller;
	bool invalid;       /* the question made no sense */
	struct buffer text; /* the reason, where it is not the policy's own */
	struct buffer hint;
};

/*
 * Reads files and folders as one policy; "-" is standard input. Faults go to stderr. A lone file
 * may be a bundle, whose signature goes unchecked.
 */
int policy_load_paths(char *const *paths, size_t count, struct policy **policy);
/* The same, and a bundle's trust domain replaces the one given. With NULL, a bundle is an error. */
int policy_load_for_domain(
    char *const *paths, size_t count, struct policy **policy, char trust_domain[HOST_SIZE]);
/* Counts the runtime policies, and says on stderr what a node would report of them. */
int policy_check_runtime(const struct policy *policy, size_t *count);

#define QUESTION_URL_FORMS "an http or https URL, HOST:PORT, udp://HOST:PORT or icmp://HOST"

/* Sets the host, which it keeps in "authority", the port, the path and any implied method. */
bool question_read_url(const char *url, char authority[2 * HOST_SIZE], struct question *question);
/* By number or by name. The workload may be NULL. */
const struct policy_port *question_find_port(
    const struct policy_workload *workload, const char *text);
void question_egress(const struct question *question, struct answer *answer);
void question_ingress(const struct question *question, struct answer *answer);
/* The callee's check of a call that egress lets through to a workload's port. */
void question_arrival(
    struct question question, const struct answer *egress, struct answer *ingress);
void answer_refuse(struct answer *answer, bool invalid, const char *format, ...) PRINTF_LIKE(3, 4);
/* One line. The direction may be NULL. */
void answer_print_json(const struct answer *answer, const char *direction);
void answer_free(struct answer *answer);

/* Each takes a question that names only the policy, and returns the exit status. */
int explain_lines(const struct question *blank);
int suggest_from_logs(const struct question *blank, char *const *paths, size_t count);
int test_from_files(const struct question *blank, char *const *paths, size_t count);
/* The method may be NULL. */
int explain_call(
    const struct question *blank, const char *source, const char *method, const char *url);

#endif
