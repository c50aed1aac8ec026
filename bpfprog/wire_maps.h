/* What only the programs read: their view of a packet, their flows, and room to work in. */
#ifndef BPFPROG_WIRE_MAPS_H
#define BPFPROG_WIRE_MAPS_H

#include "bpfprog/tell.h"
#include "bpfprog/wire.h"

#define WORK_SLOTS 8

/*
 * A global function is verified once, however many paths lead to it. It must check its pointers,
 * and on Linux 6.1 cannot give one to a map as a key or a value.
 */
#define VERIFIED_ONCE __attribute__((noinline))

/* Seen from the pod, whichever way the packet goes. */
struct tuple {
	struct wire_address local, remote;
	__u16 local_port, remote_port;
	__u32 transport;
};

struct packet {
	struct wire_plan plan; /* in force when it came */
	struct tuple tuple;
	__u32 payload;  /* its offset */
	__u32 sequence; /* of TCP */
	__u8 flags;     /* TCP's, or the type of an ICMP message */
	bool local;     /* it is on the loopback device */
	bool routed;    /* its header may not show where it ends up */
};

/* What is known of a flow, and what was made of it. */
struct flow {
	__u64 settled; /* the serial of a plan that lets it pass and has nothing to add */
	__u64 told;    /* that of the plan for which the next two hold */
	bool told_network;
	__u8 told_classes; /* a bit for each */
	__u8 flow_class;
	bool inbound, local;
	__u32 until;                    /* when a flow of datagrams ends, unless it goes on */
	__u64 digests[WIRE_NAMES_EACH]; /* the address's names, kept for as long as it lasts */
};

struct process {
	__u32 pid;
	char command[OBSERVATION_COMMAND_SIZE];
};

struct stream {
	struct flow flow;
	struct classifier classifier;
	struct process process;
	__u32 first, next; /* sequence numbers: the SYN's, and that of the byte to classify */
	bool joined;       /* its start was not seen, nor any data yet */
};

struct question {
	__u64 socket, digest, id;
};

struct asked {
	struct wire_address server;
	__u32 until;
};

struct name {
	__u8 length;
	char text[255];
};

/* The stack is too small for this, and the verifier need not follow what is kept here. */
struct work {
	__u32 busy, slot;
	struct packet packet;
	struct process process;
	__u32 message;  /* the offset of a DNS message */
	__u32 at, end;  /* of the name being read: its next byte, and where it ends in its record */
	__u32 next;     /* the offset of the next record */
	__u32 step;     /* an enum name_step */
	__u32 marks;    /* of the wildcards above the name */
	__u64 digest;   /* of the name */
	__u64 question; /* the digest of what was asked */
	__u64 target;   /* and that of the name to which its aliases have led */
	struct name_reader name;
	struct name kept;
	struct observation observation;
	char texts[CLASSIFIER_ALPN_MAX * 2 + 256]; /* the observation's */
};

_Static_assert(__builtin_offsetof(struct work, texts) ==
        __builtin_offsetof(struct work, observation) + sizeof(struct observation),
    "an observation's texts follow it");

/* What the body of a bpf_loop() needs. */
struct loop {
	struct __sk_buff *skb;
	struct work *work;
	void *subject;
};

/* The loader sets the sizes of the trie and of the LRU maps. */
#define MAP(name, map_type, flags, size, key_type, value_type) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##map_type); \
		__uint(map_flags, flags); \
		__uint(max_entries, size); \
		__type(key, key_type); \
		__type(value, value_type); \
	} name SEC(".maps")

MAP(works, PERCPU_ARRAY, 0, WORK_SLOTS, __u32, struct work);
MAP(state, ARRAY, BPF_F_RDONLY_PROG, 1, __u32, struct wire_state);
MAP(plans, ARRAY, BPF_F_RDONLY_PROG, 2, __u32, struct wire_plan);
MAP(values, LPM_TRIE, BPF_F_NO_PREALLOC | BPF_F_RDONLY_PROG, 1, struct wire_value, __u32);
MAP(pod, ARRAY, 0, 1, __u32, struct wire_memory);
MAP(streams, SK_STORAGE, BPF_F_NO_PREALLOC | BPF_F_CLONE, 0, int, struct stream);
MAP(flows, LRU_HASH, 0, 1, struct tuple, struct flow);
MAP(questions, LRU_HASH, 0, 1, struct question, struct asked);
MAP(addresses, LRU_HASH, 0, 1, struct wire_address, struct wire_names);
MAP(names, LRU_HASH, 0, 1, __u64, struct name);

static __always_inline struct wire_memory *
pod_memory(void)
{
	const __u32 only = 0;

	return bpf_map_lookup_elem(&pod, &only);
}

static __always_inline void
plan_read(struct wire_plan *plan)
{
	const __u32 only = 0;
	const struct wire_state *now = bpf_map_lookup_elem(&state, &only);
	const __u32 slot = now != NULL ? now->slot : 0;
	const struct wire_plan *found = bpf_map_lookup_elem(&plans, &slot);

	if (found != NULL)
		*plan = *found;
}

static __always_inline __u32
seconds_now(void)
{
	return (__u32)(bpf_ktime_get_coarse_ns() / 1000000000);
}

/* A program may be interrupted or preempted by another run of itself, so a CPU has several. */
static __always_inline struct work *
work_claim(const struct packet *packet)
{
	for (__u32 i = 0; i < WORK_SLOTS; i++) {
		const __u32 slot = i;
		struct work *work = bpf_map_lookup_elem(&works, &slot);

		if (work != NULL && __sync_lock_test_and_set(&work->busy, 1) == 0) {
			work->slot = i;
			work->packet = *packet;
			work->process = (struct process){ 0 };
			return work;
		}
	}
	return NULL;
}

static __always_inline void
work_release(struct work *work)
{
	__sync_lock_test_and_set(&work->busy, 0);
}

#endif
