/*
 * One call of a pod's, as runtime policy sees it: where it goes and what it speaks. Exchanges and
 * errands each have one. Only the supervisor knows these things of a pod with no NIC.
 */
#ifndef PROXY_WORKER_CONDUCT_H
#define PROXY_WORKER_CONDUCT_H

#include "conf/http/http.h"
#include "proxy/child/restraint.h"
#include "proxy/protocol/classify.h"
#include "proxy/worker/pod.h"

struct conduct {
	const struct authority *destination; /* as the pod named it; NULL until it is decided */
	const char *callee;                  /* the workload's own name, or "" */
	struct address address;              /* the one that it goes to, or zeros */
	uint16_t port;
	uint8_t transport; /* the IP protocol's number */
	uint8_t told;      /* the behaviors that have been observed */
	bool placed;       /* no other address is to come */
	bool classified, barred;
	enum flow_class flow_class;
	char alpn[CLASSIFIER_ALPN_MAX + 1];
	struct classifier classifier; /* of a tunnel */
};

/* The destination and the callee must outlive it. */
void conduct_begin(struct conduct *conduct, const struct authority *destination, const char *callee,
    uint16_t port, uint8_t transport);
/* An address of zeros changes nothing. */
void conduct_reach(struct conduct *conduct, const struct address *address);
/* The name may be NULL. */
void conduct_speak(struct conduct *conduct, enum flow_class flow_class, const char *alpn);
/*
 * Classifies a stream by its input, before which "passed" bytes were heard and sent on. Returns
 * whether the class is final. If not, and it might be denied, the call stays unclassified.
 */
bool conduct_hear_stream(const struct pod *pod, struct conduct *conduct, struct slice input,
    uint64_t passed, bool finished);
/* Tells of any DNS question in it. Returns whether it gives the flow a new protocol. */
bool conduct_hear_datagram(const struct pod *pod, struct conduct *conduct, struct slice datagram);
/* As restraint_bars(), for the destination, and for the protocol once that is known. */
bool conduct_is_barred(const struct pod *pod, struct conduct *conduct, struct decision *decision);
/* The rules have refused it. If a runtime policy would have too, that is a finding. */
void conduct_note_refusal(const struct pod *pod, struct conduct *conduct);
/* Tells the observer what it has not been told. A denial is told even of a call that was. */
void conduct_tell(const struct pod *pod, struct conduct *conduct);
void conduct_tell_question(const struct pod *pod, const char *name);

#define CONDUCT_HINT "the RuntimePolicy named as the rule must change; no rule can allow this"

#endif
