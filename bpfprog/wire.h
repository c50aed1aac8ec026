/*
 * The maps of the programs that judge a cgroup's packets. Each pod has its own programs and maps.
 * There is room for two plans: the loader writes the one that is not in force, and then switches.
 */
#ifndef BPFPROG_WIRE_H
#define BPFPROG_WIRE_H

#include "bpfprog/classifier.h"

/* In the name of each pinned map. Raise it when the key or the value of any of them changes. */
#define WIRE_LAYOUT 1

/* What a pod's tables hold before they forget what was used longest ago. */
#define WIRE_FLOWS 8192
#define WIRE_QUESTIONS 1024
#define WIRE_ADDRESSES 4096
#define WIRE_NAMES 2048
#define WIRE_NAMES_EACH 4 /* for one address */

#define WIRE_SALTS 256

/* IPv4 in its mapped form. */
struct wire_address {
	__u32 words[4];
};

/* The only value of "state". */
struct wire_state {
	__u64 stamp; /* of the programs that are attached, or 0 */
	__u32 slot;  /* of the plan in force */
	__u32 unused;
};

/* A value of "plans", whose key is the slot. */
struct wire_plan {
	__u64 serial; /* never 0, and another for each plan */
	__u32 slot, pod;
	__u32 marks[BEHAVIORS];
	__u32 any[BEHAVIORS]; /* the marks of the behavior and of all its values together */
	__u32 alpn_marks;     /* those of all the values that have an ALPN name */
};

enum wire_kind {
	WIRE_IPV4, /* apart, so that ::/0 holds no IPv4 address */
	WIRE_IPV6,
	WIRE_HOST,     /* a name of a network */
	WIRE_QUESTION, /* a name of a dns */
	WIRE_BENEATH,
	WIRE_CLASS, /* plus the class; the text is an ALPN name, or empty */
};

/*
 * The key of "values", a trie of both plans' marks. A text's digest is the sum of its bytes,
 * counted from the last, each times its salt. So a name's digest passes through those of its
 * parents, the empty text's is 0, and a pod, which never learns the salts, makes two texts agree
 * with a chance of at most one in 2^57.
 */
struct wire_value {
	__u32 bits; /* of all that follows */
	__u16 slot, kind;
	union {
		struct wire_address address;
		__u64 digest;
	};
};

#define WIRE_KIND_BITS 32
#define WIRE_TEXT_BITS (WIRE_KIND_BITS + 64)

/* The only value of "pod". Times are in seconds since boot. */
struct wire_memory {
	__u64 salts[WIRE_SALTS];
	__u64 paid; /* for tell() */
	/* Until when an answer may be the pod's own work, if it comes over loopback or if not. */
	__u32 doubt_local, doubt_remote;
};

/* The value of "addresses": the digests of the names that led to it, the latest first. */
struct wire_names {
	__u64 digests[WIRE_NAMES_EACH];
	__u32 until[WIRE_NAMES_EACH];
};

#endif
