/* From the rules that speak of a call, and its request, to a verdict. */
#include "conf/policy/model.h"
#include "conf/policy/path.h"

static char path_room[PATH_LENGTH_MAX];
static char pattern_room[PATH_PATTERN_SIZE];

const struct rule *
rule_prefer(const struct rule *one, const struct rule *other)
{
	if (one == NULL)
		return other;
	if ((one->credential != NULL) != (other->credential != NULL))
		return one->credential != NULL ? one : other;
	return strcmp(one->id, other->id) <= 0 ? one : other;
}

static bool
method_matches(const struct rule *rule, struct slice method)
{
	for (size_t i = 0; i < rule->methods.count; i++) {
		const struct slice listed = rule->methods.items[i];

		if (slice_equal(listed, method))
			return true;
		if (rule->deny &&
		    (slice_equal_folded(listed, method) ||
		        (slice_equal(listed, SLICE("GET")) &&
		            slice_equal_folded(method, SLICE("HEAD")))))
			return true;
	}
	return rule->methods.count == 0;
}

/* A server that reads the path in some way reads the operator's pattern in that way too. */
static bool
paths_match(const struct patterns *patterns, uint32_t reading, struct slice path)
{
	for (size_t i = 0; i < patterns->count; i++) {
		const struct slice pattern = patterns->items[i];

		if (path_match(
		        reading != 0 ? path_read(pattern, reading, pattern_room) : pattern, path))
			return true;
	}
	return false;
}

/* Unmarks the allow rules that do not match this reading. Returns one that does, or NULL. */
static const struct rule *
allow_reading(struct candidates *found, struct slice method, uint32_t reading, struct slice path)
{
	const struct rule *best = NULL;

	for (struct candidate *item = found->items; item < found->items + found->count; item++) {
		const struct rule *rule = item->rule;

		if (rule->deny)
			continue;
		if ((rule->any_path ||
		        paths_match(&rule->paths, rule->ambiguous_paths ? reading : 0, path)) &&
		    method_matches(rule, method))
			best = rule_prefer(best, rule);
		else
			item->matches = false;
	}
	return best;
}

/* Marks the deny rules that match this form of a path. Returns whether any is left unmarked. */
static bool
deny_form(struct candidates *found, struct slice method, bool plain, struct slice path)
{
	bool left = false;

	for (struct candidate *item = found->items; item < found->items + found->count; item++) {
		const struct rule *rule = item->rule;

		if (!rule->deny || item->matches || !method_matches(rule, method))
			continue;
		item->matches = paths_match(plain ? &rule->plain_paths : &rule->paths, 0, path);
		left |= !item->matches;
	}
	return left;
}

static void
deny_reading(struct candidates *found, struct slice method, struct slice path)
{
	static size_t (*const steps[])(
	    char *, size_t) = { path_decode_and_fold, path_merge_slashes, path_drop_final_slash };
	bool left = deny_form(found, method, false, path);

	if (left)
		memmove(path_room, path.data, path.length);
	for (size_t i = 0; i < COUNT(steps) && left; i++) {
		const size_t before = path.length;

		path = (struct slice){ path_room, steps[i](path_room, before) };
		if (i == 0 || path.length != before)
			left = deny_form(found, method, true, path);
	}
}

/* What the allow rules make of a request. */
struct allowance {
	const struct rule *rule; /* allows it as sent; NULL unless every reading is allowed */
	const char *refusal;     /* why not */
	bool final;              /* the deny rules could not be tried, so audit lifts nothing */
};

/* Leaves marked the deny rules that match any reading, and the allow rules that match all. */
static void
match_readings(
    struct candidates *found, const struct policy_request *request, struct allowance *allowance)
{
	const uint32_t steps = path_steps(request->path);
	uint32_t reading = 0;

	if (path_too_intricate(request->path, steps)) {
		*allowance = (struct allowance){ .refusal = REASON_INTRICATE, .final = true };
		return;
	}
	do {
		const struct slice path =
		    reading != 0 ? path_read(request->path, reading, path_room) : request->path;
		const struct rule *rule = allow_reading(found, request->method, reading, path);

		if (reading == 0)
			allowance->rule = rule;
		else if (rule == NULL && allowance->rule != NULL)
			*allowance = (struct allowance){ .refusal = REASON_READING };
		deny_reading(found, request->method, path);
	} while ((reading = path_next_reading(reading, steps)) != 0);
}

static struct allowance
match_request(struct candidates *found, const struct policy_request *request)
{
	/* Any other target, such as "*", matches only the rules for every path. */
	const bool rooted = request->path.length > 0 && request->path.data[0] == '/';
	struct allowance allowance = { .refusal = REASON_NO_RULE };
	bool any_allow = false, any_method = false, needs_path = false;

	for (struct candidate *item = found->items; item < found->items + found->count; item++) {
		const struct rule *rule = item->rule;
		const bool method = method_matches(rule, request->method);

		item->matches = method && (rule->any_path || (rooted && !rule->deny));
		needs_path |= method && rooted && !rule->any_path;
		any_allow |= !rule->deny;
		any_method |= !rule->deny && method;
		if (!rule->deny && method && rule->any_path)
			allowance.rule = rule_prefer(allowance.rule, rule);
	}
	if (any_allow)
		allowance.refusal = any_method ? REASON_PATH : REASON_METHOD;
	if (needs_path)
		match_readings(found, request, &allowance);
	return allowance;
}

/* A connection passes if some request could. */
static struct allowance
match_connection(struct candidates *found)
{
	struct allowance allowance = { .refusal = REASON_NO_RULE };

	for (struct candidate *item = found->items; item < found->items + found->count; item++) {
		item->matches = !item->rule->deny || !item->rule->http;
		if (!item->rule->deny)
			allowance.rule = item->rule;
	}
	return allowance;
}

static void
conclude(
    struct decision *decision, enum verdict verdict, const struct rule *rule, const char *reason)
{
	decision->verdict = verdict;
	decision->rule = rule != NULL ? rule->id : "";
	decision->reason = reason;
}

void
policy_judge(struct candidates *found, struct decision *decision)
{
	const struct allowance allowance =
	    found->request != NULL ? match_request(found, found->request) : match_connection(found);
	const struct rule *deny = NULL, *soft_deny = NULL, *allow = NULL, *audit = NULL;

	for (struct candidate *item = found->items; item < found->items + found->count; item++) {
		const struct rule *rule = item->rule;

		if (rule->deny && item->matches && rule->audit)
			soft_deny = rule_prefer(soft_deny, rule);
		else if (rule->deny && item->matches)
			deny = rule_prefer(deny, rule);
		else if (item->matches)
			allow = rule_prefer(allow, rule);
		if (!rule->deny && rule->audit && !allowance.final)
			audit = rule_prefer(audit, rule);
	}
	const bool lifted = audit != NULL || (found->learning && !allowance.final);

	decision->denier = deny != NULL ? deny->id : soft_deny != NULL ? soft_deny->id : NULL;
	decision->has_rules = found->count > 0;
	if (deny != NULL)
		conclude(decision, VERDICT_DENY, deny, REASON_DENIED);
	else if (allowance.rule == NULL && !lifted)
		conclude(decision, VERDICT_DENY, NULL, allowance.refusal);
	else if (soft_deny != NULL)
		conclude(decision, VERDICT_WOULD_DENY, soft_deny, REASON_DENIED);
	else if (allowance.rule == NULL)
		conclude(decision, VERDICT_WOULD_DENY, audit,
		    audit != NULL ? allowance.refusal : REASON_LEARNING);
	else
		conclude(decision, VERDICT_ALLOW, allow ? allow : allowance.rule, REASON_ALLOWED);
}

static bool
host_matches(struct slice pattern, struct slice host)
{
	if (host.length > 0 && host.data[host.length - 1] == '.')
		host.length--;
	if (pattern.data[0] != '*')
		return slice_equal_folded(pattern, host);
	const struct slice suffix = slice_after(pattern, 1);

	return host.length > suffix.length &&
	    slice_equal_folded(suffix, slice_after(host, host.length - suffix.length));
}

static bool
name_matches(
    const struct rule *rule, enum certificate_field field, struct slice pattern, struct slice name)
{
	if (field == CERTIFICATE_DNS)
		return host_matches(pattern, name);
	/* A URI must not climb out of the prefix that admits it. */
	if (field == CERTIFICATE_URI && !rule->deny && (path_steps(name) & READ_DOTS))
		return false;
	return path_match(pattern, name);
}

struct names
certificate_names(const struct policy_certificate *certificate, enum certificate_field field)
{
	const struct names names[CERTIFICATE_FIELDS] = {
		[CERTIFICATE_URI] = { certificate->uri, certificate->uri_count },
		[CERTIFICATE_DNS] = { certificate->dns, certificate->dns_count },
		[CERTIFICATE_CN] = { certificate->cn, certificate->cn_count },
		[CERTIFICATE_OU] = { certificate->ou, certificate->ou_count },
	};

	return names[field];
}

bool
rule_admits_certificate(const struct rule *rule, const struct policy_certificate *certificate)
{
	const uint32_t authority = rule->parties[SIDE_FROM].number;
	bool admitted = authority == AUTHORITY_NODE
	    ? certificate->issued_here
	    : (certificate->authorities >> authority & 1) != 0;

	for (enum certificate_field field = 0; field < CERTIFICATE_FIELDS && admitted; field++) {
		const struct patterns *patterns = &rule->names[field];
		const struct names names = certificate_names(certificate, field);

		admitted = patterns->count == 0;
		for (size_t i = 0; i < patterns->count; i++) {
			for (size_t j = 0; j < names.count && !admitted; j++)
				admitted =
				    name_matches(rule, field, patterns->items[i], names.items[j]);
		}
	}
	return admitted;
}

static bool
has_claim(const struct policy_token *token, const struct claim *wanted)
{
	for (size_t i = 0; i < token->claim_count; i++) {
		if (slice_equal(token->claims[i].name, wanted->name) &&
		    paths_match(&wanted->values, 0, token->claims[i].value))
			return true;
	}
	return false;
}

bool
rule_admits_token(const struct rule *rule, const struct policy_token *token)
{
	bool admitted = (token->key_sets >> rule->parties[SIDE_FROM].number & 1) != 0;

	for (size_t i = 0; i < rule->claim_count && admitted; i++)
		admitted = has_claim(token, &rule->claims[i]);
	return admitted;
}
