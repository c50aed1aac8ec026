/* Observes a pod's questions, and learns from the answers to them which names an address has. */
#ifndef BPFPROG_WIRE_DNS_H
#define BPFPROG_WIRE_DNS_H

#include "bpfprog/wire_judge.h"

#define ANSWER_SECONDS 60 /* for which an answer is awaited, or doubted */
#define ANSWER_RECORDS_MAX 128
#define NAME_STEPS_MAX 384 /* its bytes and its pointers */
#define TTL_MAX 86400
#define TTL_GRACE 3600 /* clients keep addresses for longer than they are told to */

#define TYPE_A 1
#define TYPE_CNAME 5
#define TYPE_AAAA 28
#define CLASS_IN 1

static long
read_name_byte(__u32 index, const struct loop *loop)
{
	struct work *work = loop->work;
	__u8 byte, low;

	if (bpf_skb_load_bytes(loop->skb, work->at++, &byte, 1) != 0)
		return 1;
	if (work->name.label > 0 || byte < 0xc0) {
		work->step = name_take(&work->name, byte);
		return work->step != NAME_MORE;
	}
	if (bpf_skb_load_bytes(loop->skb, work->at++, &low, 1) != 0)
		return 1;
	if (work->end == 0)
		work->end = work->at;
	work->at = work->message + ((byte & 0x3fU) << 8 | low);
	return 0;
}

/* Returns whether there is a name at that offset. If so it sets work->name, digest and end. */
VERIFIED_ONCE int
read_name(struct __sk_buff *skb, struct work *work, __u32 offset)
{
	struct loop loop = { skb, work, NULL };

	if (work == NULL)
		return false;
	work->name.length = work->name.label = 0;
	work->step = NAME_MORE;
	work->at = offset;
	work->end = 0;
	bpf_loop(NAME_STEPS_MAX, read_name_byte, &loop, 0);
	if (work->step != NAME_DONE)
		return false;
	if (work->end == 0)
		work->end = work->at;
	name_digest(work);
	return true;
}

/* Reads the question that follows the header at work->message. Its name is never compressed. */
static __always_inline bool
read_question(struct __sk_buff *skb, struct work *work, const __u8 *header, struct question *key)
{
	if (!read_name(skb, work, work->message + QUESTION_HEADER) || work->end != work->at ||
	    work->end + QUESTION_TRAILER > skb->len)
		return false;
	*key = (struct question){ bpf_get_socket_cookie(skb), work->digest,
		(__u64)header[0] << 8 | header[1] };
	return true;
}

/* Returns whether the message at that offset is a question. */
VERIFIED_ONCE int
take_question(struct __sk_buff *skb, struct work *work, __u32 offset)
{
	__u8 header[QUESTION_HEADER] __attribute__((aligned(4)));
	struct question key;

	if (work == NULL)
		return false;
	work->message = offset;
	if (bpf_skb_load_bytes(skb, offset, header, sizeof(header)) != 0 ||
	    !question_header_fits(header) || !read_question(skb, work, header, &key))
		return false;
	if (key.digest == 0)
		return true;
	const struct asked asked = { work->packet.tuple.remote, seconds_now() + ANSWER_SECONDS };
	const __u32 marks = work->packet.plan.marks[BEHAVIOR_DNS] | work->marks |
	    value_marks(&work->packet, WIRE_QUESTION, key.digest);

	bpf_map_update_elem(&questions, &key, &asked, BPF_ANY);
	if (marks_tell(marks))
		observe(work, BEHAVIOR_DNS, marks & ~MARKS_REFUSING, 0, 0);
	return true;
}

/* Where a new name goes: its own place, or else the last that no policy cares about. */
static __always_inline __u32
names_victim(const struct work *work, const struct wire_names *known, __u32 now)
{
	const __u64 digest = work->question;

	for (__u32 i = 0; i < WIRE_NAMES_EACH; i++) {
		if (known->digests[i] == digest)
			return i;
	}
	for (__u32 i = WIRE_NAMES_EACH; i-- > 0;) {
		if (known->until[i] <= now ||
		    value_marks(&work->packet, WIRE_HOST, known->digests[i]) == 0)
			return i;
	}
	return value_marks(&work->packet, WIRE_HOST, digest) != 0 ? WIRE_NAMES_EACH - 1
	                                                          : WIRE_NAMES_EACH;
}

VERIFIED_ONCE int
learn_address(const struct work *work, const struct wire_address *address, __u32 ttl)
{
	if (work == NULL || address == NULL)
		return 0;
	const __u32 now = seconds_now(), until = now + (ttl < TTL_MAX ? ttl : TTL_MAX) + TTL_GRACE;
	const struct wire_address key = *address;
	struct wire_names *known = bpf_map_lookup_elem(&addresses, &key);

	if (known == NULL) {
		bpf_map_update_elem(&addresses, &key, &(struct wire_names){ 0 }, BPF_NOEXIST);
		known = bpf_map_lookup_elem(&addresses, &key);
	}
	if (known == NULL)
		return 0;
	const __u32 victim = names_victim(work, known, now);

	if (victim == WIRE_NAMES_EACH)
		return 0;
#pragma unroll
	for (__u32 i = WIRE_NAMES_EACH - 1; i > 0; i--) {
		if (i <= victim) {
			known->digests[i] = known->digests[i - 1];
			known->until[i] = known->until[i - 1];
		}
	}
	known->digests[0] = work->question;
	known->until[0] = until;
	return 0;
}

/* Keeps the text of the question, for observations. */
static __always_inline void
keep_name(__u32 slot)
{
	const struct work *work = bpf_map_lookup_elem(&works, &slot);

	if (work != NULL && bpf_map_lookup_elem(&names, &work->question) == NULL)
		bpf_map_update_elem(&names, &work->question, &work->kept, BPF_NOEXIST);
}

/*
 * Takes the record at work->next, if the question's aliases lead to it. Returns whether to go on.
 */
VERIFIED_ONCE int
take_record(struct __sk_buff *skb, struct work *work)
{
	struct wire_address address = address_of_ipv4(0);
	struct {
		__u16 type, class;
		__u32 ttl;
		__u16 length;
	} __attribute__((packed, aligned(4))) fixed;
	const __u32 fixed_size = 10;

	if (work == NULL || !read_name(skb, work, work->next) ||
	    bpf_skb_load_bytes(skb, work->end, &fixed, fixed_size) != 0)
		return false;
	const __u32 data = work->end + fixed_size, length = bpf_ntohs(fixed.length);
	long error;

	work->next = data + length;
	if (work->digest != work->target || fixed.class != bpf_htons(CLASS_IN))
		return true;
	if (fixed.type == bpf_htons(TYPE_CNAME)) {
		if (!read_name(skb, work, data))
			return false;
		work->target = work->digest;
		return true;
	}
	if (fixed.type == bpf_htons(TYPE_A) && length == 4)
		error = bpf_skb_load_bytes(skb, data, &address.words[3], 4);
	else if (fixed.type == bpf_htons(TYPE_AAAA) && length == sizeof(address))
		error = bpf_skb_load_bytes(skb, data, &address, sizeof(address));
	else
		return true;
	if (error != 0)
		return false;
	learn_address(work, &address, bpf_ntohl(fixed.ttl));
	keep_name(work->slot);
	return true;
}

static long
take_next_record(__u32 index, const struct loop *loop)
{
	return !take_record(loop->skb, loop->work);
}

/*
 * A server that the pod called on port 53 is believed, unless the pod itself may be behind it. The
 * kernel has checked the sender of a connected socket, whose question may have been redirected.
 */
static __always_inline bool
answer_is_awaited(struct __sk_buff *skb, const struct work *work, const struct question *key)
{
	const struct asked *asked = bpf_map_lookup_elem(&questions, key);

	return asked != NULL && asked->until > seconds_now() &&
	    (packet_is_connected(skb) || address_equal(&asked->server, &work->packet.tuple.remote));
}

/* Takes the message at that offset, if it answers a question that this socket has open. */
VERIFIED_ONCE int
take_answer(struct __sk_buff *skb, struct work *work, __u32 offset)
{
	struct loop loop = { skb, work, NULL };
	__u8 header[QUESTION_HEADER];
	struct question key;

	if (work == NULL)
		return 0;
	work->message = offset;
	if (bpf_skb_load_bytes(skb, offset, header, sizeof(header)) != 0 ||
	    (header[2] & 0xf8) != 0x80 || header[4] != 0 || header[5] != 1 ||
	    !read_question(skb, work, header, &key) || !answer_is_awaited(skb, work, &key))
		return 0;
	bpf_map_delete_elem(&questions, &key);
	if ((header[3] & 0x0f) != 0)
		return 0;
	const __u32 count = (__u32)header[6] << 8 | header[7];

	work->question = work->target = work->digest;
	work->next = work->end + QUESTION_TRAILER;
	work->kept.length = work->name.length;
	__builtin_memcpy(work->kept.text, work->name.text, sizeof(work->kept.text));
	bpf_loop(
	    count < ANSWER_RECORDS_MAX ? count : ANSWER_RECORDS_MAX, take_next_record, &loop, 0);
	return 0;
}

/* The pod is sending what could come back to it as an answer. This happens before it can arrive. */
static __always_inline void
doubt_answers(bool local)
{
	struct wire_memory *memory = pod_memory();

	if (memory != NULL)
		*(local ? &memory->doubt_local : &memory->doubt_remote) =
		    seconds_now() + ANSWER_SECONDS;
}

/* A server must be allowed by its address: one that a name allows may not vouch for more names. */
static __always_inline bool
server_is_believed(const struct packet *packet)
{
	const struct wire_memory *memory = pod_memory();

	if (memory == NULL || marks_deny((__u32)address_marks(packet)))
		return false;
	if (packet->local)
		return memory->doubt_local <= seconds_now();
	return memory->doubt_remote <= seconds_now() &&
	    !address_equal(&packet->tuple.local, &packet->tuple.remote);
}

/* Takes the first messages of a TCP segment, each of which comes after its length. */
static __always_inline void
take_messages(struct __sk_buff *skb, struct work *work, bool answers)
{
	__u32 offset = work->packet.payload;

	for (__u32 i = 0; i < 4; i++) {
		__u16 length;

		if (bpf_skb_load_bytes(skb, offset, &length, sizeof(length)) != 0)
			return;
		offset += sizeof(length);
		if (answers) {
			take_answer(skb, work, offset);
		} else if (!take_question(skb, work, offset)) {
			if (work->packet.plan.any[BEHAVIOR_DNS] != 0)
				tell_loss(PROBE_QUESTIONS, LOSS_UNREADABLE);
			return;
		}
		offset += bpf_ntohs(length);
	}
}

#endif
