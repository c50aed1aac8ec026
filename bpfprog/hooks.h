/*
 * A pod's plan for opens and execs, as bpfprog/hooks.c reads it: one longest-prefix trie.
 *
 * A path is looked up with "/" and a NUL after it. An exact value has both, and a folder only the
 * slash, so one lookup finds either. Each entry holds the marks of the folders around it too. What
 * does not fit in one key goes on beneath another node, which the entry for the whole key names.
 */
#ifndef BPFPROG_HOOKS_H
#define BPFPROG_HOOKS_H

#include "bpfprog/observation.h"

/* It is in the name of the pinned map of plans. Raise it with any change here. */
#define HOOKS_LAYOUT "1"
#define HOOKS_PLANS_MAX 8192
#define HOOKS_LEVELS_MAX 64 /* how deep a pod's own cgroup may be */
#define HOOKS_STEP 252      /* with the node, the longest key that a trie takes */

enum hooks_node {
	NODE_OPEN = BEHAVIOR_OPEN,
	NODE_EXEC = BEHAVIOR_EXEC,
	NODE_COMMAND,
	NODE_HEAD, /* it has one entry, with no text */
	NODES_FIXED,
};

/* Which programs a proof is for. */
enum hooks_proof {
	PROOF_NONE,
	PROOF_LSM,
	PROOF_FMOD_RET,
};

struct hooks_place {
	__u32 bits; /* of the node and the text */
	__u32 node;
};

struct hooks_key {
	struct hooks_place place;
	char text[HOOKS_STEP];
};

struct hooks_head {
	__u64 paid; /* for tell() */
	__u32 pod;
	__u32 proof;    /* a proof tells nothing, and denies only its own file */
	__u32 whole[2]; /* by behavior: its own marks */
	__u32 any[2];   /* those, and every value's */
};

struct hooks_entry {
	__u32 marks;
	__u32 next; /* a node, or 0 */
	__u32 aliases_length;
	char aliases[OBSERVATION_ALIASES_MAX];
};

union hooks_value {
	struct hooks_head head;
	struct hooks_entry entry;
};

#endif
