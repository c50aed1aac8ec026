/* How every program tells the observer: one ring, of which each pod has a fair share. */
#ifndef BPFPROG_TELL_H
#define BPFPROG_TELL_H

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "bpfprog/observation.h"

/* What a pod may add to a ring that is half full: 64 KiB at once, and as much each second. */
#define TELL_NS_PER_BYTE 15259ULL
#define TELL_BURST_NS 1000000000ULL

/* The loader puts its own maps in the place of these. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct losses);
} losses SEC(".maps");

static __always_inline void
tell_loss(enum probe probe, enum loss loss)
{
	const __u32 only = 0;
	struct losses *all = bpf_map_lookup_elem(&losses, &only);

	if (all != NULL)
		__sync_fetch_and_add(&all->counts[probe][loss], 1);
}

/*
 * Copies just that many bytes, so no record shows what an earlier one left. "paid" is the pod's
 * own, and starts at 0: the time until which its share is spent.
 */
static __always_inline void
tell(enum probe probe, __u64 *paid, void *record, __u64 size)
{
	if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >
	    bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) / 2) {
		const __u64 now = bpf_ktime_get_ns(), from = *paid > now ? *paid : now;

		if (from - now > TELL_BURST_NS) {
			tell_loss(probe, LOSS_RATE);
			return;
		}
		*paid = from + size * TELL_NS_PER_BYTE;
	}
	if (bpf_ringbuf_output(&ring, record, size, 0) != 0)
		tell_loss(probe, LOSS_RING_FULL);
}

#endif
