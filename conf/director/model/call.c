/* A call's refusal, and what every call needs. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <openssl/rand.h>

#include "conf/director/model/steps.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"

json_t *
model_refuse(struct model_call *call, enum refusal refusal, const char *format, ...)
{
	va_list arguments;
	char *text;

	if (call->refusal != REFUSAL_NONE)
		return NULL;
	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		log_fatal("out of memory");
	va_end(arguments);
	/* A quotation may have been cut within a character. */
	json_t *clean = document_string(text);

	call->refusal = refusal;
	buffer_printf(&call->message, "%s", json_string_value(clean));
	json_decref(clean);
	free(text);
	return NULL;
}

json_t *
model_fail(struct model_call *call, int error)
{
	if (error == -ENOTCONN)
		return model_refuse(
		    call, REFUSAL_UNAVAILABLE, "the director cannot reach its database; try again");
	if (error == -EFBIG)
		return model_refuse(
		    call, REFUSAL_INVALID, "the change is too large to store; apply it in parts");
	if (error == -ETIME)
		return model_refuse(call, REFUSAL_INVALID,
		    "these projects take too long to check together; change fewer at a time");
	if (call->refusal == REFUSAL_NONE)
		log_warn("a request failed: %s", strerror(-error));
	return model_refuse(call, REFUSAL_INTERNAL, "the director failed; its log says why");
}

uint64_t
model_work_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * 1000 + (uint64_t)used.tv_nsec / 1000000;
}

bool
model_is_late(const struct model_call *call)
{
	return call->deadline != 0 && model_work_ms() >= call->deadline;
}

const char *
model_refusal_code(enum refusal refusal)
{
	static const char *const codes[] = {
		[REFUSAL_NONE] = "INTERNAL",
		[REFUSAL_UNAUTHENTICATED] = "UNAUTHENTICATED",
		[REFUSAL_NOT_FOUND] = "NOT_FOUND",
		[REFUSAL_FORBIDDEN] = "FORBIDDEN",
		[REFUSAL_FAILED_PRECONDITION] = "FAILED_PRECONDITION",
		[REFUSAL_INVALID] = "INVALID",
		[REFUSAL_CONFLICT] = "CONFLICT",
		[REFUSAL_QUOTA_EXCEEDED] = "QUOTA_EXCEEDED",
		[REFUSAL_RATE_LIMITED] = "RATE_LIMITED",
		[REFUSAL_UNAVAILABLE] = "UNAVAILABLE",
		[REFUSAL_INTERNAL] = "INTERNAL",
	};

	return codes[refusal];
}

void
model_call_end(struct model_call *call)
{
	buffer_free(&call->message);
	call->refusal = REFUSAL_NONE;
}

bool
model_has_caller(struct model_call *call)
{
	if (call->caller != NULL && call->caller->subject[0] != '\0')
		return true;
	model_refuse(call, REFUSAL_UNAUTHENTICATED, "this needs a valid token");
	return false;
}

json_t *
model_conclude(struct model_call *call, json_t *answer)
{
	if (answer == NULL) {
		store_rollback(call->store);
		return NULL;
	}
	const int error = store_commit(call->store);

	if (error == 0)
		return answer;
	json_decref(answer);
	return model_fail(call, error);
}

const struct kind *
model_kind(struct model_call *call, const char *word)
{
	const struct kind *found = kind_find(word);
	struct nearest nearest = { .wanted = word };

	for (const struct kind *const *kind = kinds; found == NULL && *kind != NULL; kind++)
		nearest_offer(&nearest, (*kind)->name);
	if (found == NULL)
		model_refuse(call, REFUSAL_INVALID, "there is no kind \"%.64s\"%s", word,
		    nearest_advice(&nearest));
	return found;
}

const char *
model_absence(const char *namespace, char *text, size_t size)
{
	if (namespace[0] == '\0')
		snprintf(text, size, "not found: the cluster is its operators' alone");
	else
		snprintf(text, size, "%s \"%.127s\" not found",
		    namespace_level(namespace) == LEVEL_PROJECT ? "project" : "organisation",
		    namespace);
	return text;
}

const char *
model_roles(uint32_t rights)
{
	if ((rights & RIGHT_EDIT) != 0)
		return (rights & RIGHT_SECURE) != 0 ? "the role editor, security or admin"
		                                    : "the role editor or admin";
	if ((rights & RIGHT_SECURE) != 0)
		return "the role security or admin";
	if ((rights & RIGHT_ADMINISTER) != 0)
		return "the role admin";
	return (rights & RIGHT_OPERATE) != 0 ? "an operator" : "a role";
}

char *
model_time(int64_t ms, char text[MODEL_TIME_SIZE])
{
	const time_t seconds = (time_t)(ms / 1000);
	struct tm parts;

	if (gmtime_r(&seconds, &parts) == NULL ||
	    strftime(text, MODEL_TIME_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts) == 0)
		text[0] = '\0';
	return text;
}

void
model_random_hex(char *text, size_t digits)
{
	if (RAND_bytes((unsigned char *)text, (int)digits) != 1)
		log_fatal("no random bytes");
	for (size_t i = 0; i < digits; i++)
		text[i] = "0123456789abcdef"[text[i] & 15];
	text[digits] = '\0';
}
