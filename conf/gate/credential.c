/* Whether a credential's own terms have widened, whatever the rules that carry it. */
#include <strings.h>

#include "conf/gate/compare.h"

static const struct policy_credential *
credential_find(const struct policy *policy, const struct policy_credential *like)
{
	for (size_t i = 0; i < policy->credential_count; i++) {
		const struct policy_credential *credential = &policy->credentials[i];

		if (strcmp(credential->name, like->name) == 0 &&
		    strcmp(credential->tenant, like->tenant) == 0)
			return credential;
	}
	return NULL;
}

static const char *
or_else(const char *text, const char *fallback)
{
	return text != NULL ? text : fallback;
}

static bool
differs(const char *one, const char *other)
{
	return strcmp(or_else(one, ""), or_else(other, "")) != 0;
}

static bool
adds_name(const char *const *old, size_t old_count, const char *const *new, size_t new_count,
    int (*compare)(const char *, const char *))
{
	for (size_t i = 0; i < new_count; i++) {
		size_t at = 0;

		while (at < old_count && compare(old[at], new[i]) != 0)
			at++;
		if (at == old_count)
			return true;
	}
	return false;
}

static struct slice
next_word(const char **text)
{
	const char *word = *text + strspn(*text, " ");

	*text = word + strcspn(word, " ");
	return (struct slice){ word, (size_t)(*text - word) };
}

/* With no scope, the issuer chooses one. */
static bool
adds_scope(const char *old, const char *new)
{
	struct slice wanted, held;

	if (new[0] == '\0')
		return old[0] != '\0';
	while ((wanted = next_word(&new)).length > 0) {
		const char *rest = old;

		while ((held = next_word(&rest)).length > 0 && !slice_equal(held, wanted))
			continue;
		if (held.length == 0)
			return true;
	}
	return false;
}

static const char *
compare_terms(const struct policy_credential *old, const struct policy_credential *new)
{
	if (old->kind != new->kind)
		return "the credential is of another kind";
	if (old->store != new->store ||
	    differs(or_else(old->vault.path, old->name), or_else(new->vault.path, new->name)) ||
	    differs(or_else(old->vault.field, "value"), or_else(new->vault.field, "value")))
		return "the credential's secret comes from another place";
	if (adds_name(old->headers, old->header_count, new->headers, new->header_count, strcasecmp))
		return "the credential is swapped in another header";
	if (adds_name(old->query, old->query_count, new->query, new->query_count, strcmp))
		return "the credential is swapped in another query parameter";
	if (new->set.header != NULL &&
	    strcasecmp(or_else(old->set.header, ""), new->set.header) != 0)
		return "the credential is set in another header";
	if (new->unmasked && !old->unmasked)
		return "the credential is no longer masked in responses";
	if ((old->aws.region != NULL && differs(old->aws.region, new->aws.region)) ||
	    (old->aws.service != NULL && differs(old->aws.service, new->aws.service)))
		return "the credential signs for another region or service";
	if (differs(old->oauth2.token_url.text, new->oauth2.token_url.text))
		return "the credential's secret goes to another token URL";
	if (differs(old->oauth2.client_id, new->oauth2.client_id) ||
	    differs(old->oauth2.audience, new->oauth2.audience) ||
	    adds_scope(or_else(old->oauth2.scope, ""), or_else(new->oauth2.scope, "")))
		return "the credential buys tokens for another client, audience or scope";
	return NULL;
}

const char *
credential_widening(const struct gate *gate, const struct policy_credential *credential)
{
	const struct policy_credential *old =
	    credential_find(gate->editions[OLD].policy, credential);

	return old != NULL ? compare_terms(old, credential) : NULL;
}

static bool
is_in_use(const struct policy *policy, const struct policy_credential *credential)
{
	for (size_t i = 0; i < policy->workload_count; i++) {
		const struct policy_workload *workload = &policy->workloads[i].public;

		for (size_t j = 0; j < workload->credential_count; j++) {
			if (workload->credentials[j] == credential)
				return true;
		}
	}
	return false;
}

/* Once a workload has it, a client's secret is sent to its token URL, under no rule. */
void
credential_compare_issuers(struct gate *gate)
{
	const struct policy *policy = gate->editions[NEW].policy;

	for (size_t i = 0; i < policy->credential_count; i++) {
		const struct policy_credential *new = &policy->credentials[i];

		if (new->kind != CREDENTIAL_OAUTH2 || !is_in_use(policy, new))
			continue;
		const struct policy_credential *old =
		    credential_find(gate->editions[OLD].policy, new);

		if (old != NULL && is_in_use(gate->editions[OLD].policy, old) &&
		    !differs(old->oauth2.token_url.text, new->oauth2.token_url.text) &&
		    old->store == new->store && !differs(old->vault.path, new->vault.path) &&
		    !differs(old->vault.field, new->vault.field))
			continue;
		report_change(gate,
		    &(struct gate_widening){ .holds = HOLD_CREDENTIAL,
		        .from = "the supervisor",
		        .to = new->oauth2.token_url.text,
		        .credential = new->name,
		        .note = "the client's secret is sent there, to buy tokens" });
	}
}
