/*
 * The network, protocol and dns behaviors of one cgroup. wire_egress() has the last word on every
 * packet. wire_ingress() only learns, and the connect programs only spare a denied caller its wait.
 *
 * A packet of a flow that the plan has settled costs a read of its headers and one look-up.
 */
#include "bpfprog/wire_dns.h"

#define SOCKET_STREAM 1
#define SOCKET_RAW 3
#define FAMILY_IPV4 2
#define FLOW_SECONDS 120

/* For what cannot be judged: it passes only if the plan could not have refused it. */
static __always_inline int
give_up(const struct packet *packet, enum loss loss)
{
	const __u32 *any = packet->plan.any;

	tell_loss(PROBE_EGRESS, loss);
	return ((any[BEHAVIOR_NETWORK] | any[BEHAVIOR_PROTOCOL]) & MARKS_REFUSING) == 0;
}

VERIFIED_ONCE int
classify_byte(struct __sk_buff *skb, struct work *work, struct classifier *classifier)
{
	__u8 byte;

	if (work == NULL || classifier == NULL || classifier->step == CLASSIFY_DONE ||
	    bpf_skb_load_bytes(skb, work->at, &byte, 1) != 0)
		return false;
	classifier_take(classifier, byte);
	work->at++;
	work->at += classifier_skip(classifier, skb->len - work->at);
	return true;
}

static long
classify_next_byte(__u32 index, const struct loop *loop)
{
	return !classify_byte(loop->skb, loop->work, loop->subject);
}

/* Gives the classifier those bytes of the segment that it has not had. */
VERIFIED_ONCE int
classify_segment(struct __sk_buff *skb, struct work *work, struct stream *stream)
{
	if (work == NULL || stream == NULL)
		return 0;
	const struct packet *packet = &work->packet;
	const __u32 start = packet->sequence + ((packet->flags & TCP_SYN) != 0);
	const __u32 length = skb->len - packet->payload;
	struct loop loop = { skb, work, &stream->classifier };
	__u8 head[3];

	if (stream->joined) {
		stream->joined = false;
		stream->next = start;
		/* A connection that is older than the pod's first plan shows TLS by its records. */
		if (bpf_skb_load_bytes(skb, packet->payload, head, sizeof(head)) == 0 &&
		    head[0] == 23 && head[1] == 3 && head[2] == 3)
			classifier_decide(&stream->classifier, true, FLOW_TLS);
	}
	const __u32 had = stream->next - start;

	if ((__s32)had < 0) {
		classifier_end(&stream->classifier);
	} else if (had < length) {
		work->at = packet->payload + had;
		stream->next = start + length;
		bpf_loop(CLASSIFIER_BYTES_MAX, classify_next_byte, &loop, 0);
	}
	return 0;
}

VERIFIED_ONCE int
judge_segment(struct __sk_buff *skb, struct work *work, struct stream *stream)
{
	if (work == NULL || stream == NULL)
		return false;
	const struct classifier *classifier = &stream->classifier;

	work->process = stream->process;
	if (!judge_network(work, &stream->flow, false))
		return false;
	/* A denied protocol gets no acknowledgements, or a download would go on. It may hang up. */
	if (work->packet.payload == skb->len &&
	    (classifier->step != CLASSIFY_DONE || (work->packet.flags & TCP_RST) != 0))
		return true;
	if (classifier->step != CLASSIFY_DONE)
		classify_segment(skb, work, stream);
	const bool pending = classifier->step != CLASSIFY_DONE;

	if (pending && classifier->flow_class == FLOW_UNCLASSIFIED)
		return true;
	stream->flow.flow_class = classifier->flow_class;
	work->name.length = pending ? 0 : classifier->alpn_length;
	__builtin_memcpy(work->name.text, classifier->alpn, sizeof(classifier->alpn));
	if (!judge_protocol(work, &stream->flow, pending))
		return false;
	if (work->packet.tuple.remote_port == PORT_DNS)
		take_messages(skb, work, false);
	else if (!pending)
		stream->flow.settled = work->packet.plan.serial;
	return true;
}

/* How a connection whose start we missed is known to be inbound: its port has a listener. */
static __always_inline bool
has_listener(struct __sk_buff *skb, const struct tuple *tuple)
{
	struct bpf_sock_tuple wanted = { 0 };
	struct bpf_sock *found;

	if (address_is_ipv4(&tuple->local)) {
		wanted.ipv4.daddr = tuple->local.words[3];
		wanted.ipv4.dport = bpf_htons(tuple->local_port);
		found =
		    bpf_sk_lookup_tcp(skb, &wanted, sizeof(wanted.ipv4), BPF_F_CURRENT_NETNS, 0);
	} else {
		__builtin_memcpy(wanted.ipv6.daddr, &tuple->local, sizeof(wanted.ipv6.daddr));
		wanted.ipv6.dport = bpf_htons(tuple->local_port);
		found =
		    bpf_sk_lookup_tcp(skb, &wanted, sizeof(wanted.ipv6), BPF_F_CURRENT_NETNS, 0);
	}
	if (found == NULL)
		return false;
	bpf_sk_release(found);
	return true;
}

/* A socket can be used again, so nothing but a retransmission's silence survives a SYN. */
static __always_inline void
stream_start(struct stream *stream, __u32 sequence)
{
	if (stream->first != sequence)
		stream->flow.told = 0;
	stream->flow.settled = 0;
	stream->flow.inbound = false;
	__builtin_memset(stream->flow.digests, 0, sizeof(stream->flow.digests));
	stream->classifier = (struct classifier){ 0 };
	stream->joined = false;
	stream->first = sequence;
	stream->next = sequence + 1;
}

static __always_inline int
send_segment(struct __sk_buff *skb, struct bpf_sock *socket, const struct packet *packet)
{
	struct stream *stream = bpf_sk_storage_get(&streams, socket, NULL, 0);
	const bool opens = (packet->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;

	if (stream == NULL) {
		stream = bpf_sk_storage_get(&streams, socket, NULL, BPF_SK_STORAGE_GET_F_CREATE);
		if (stream == NULL)
			return give_up(packet, LOSS_TABLE_FULL);
		stream->joined = true;
		stream->flow.inbound = !opens && has_listener(skb, &packet->tuple);
	}
	/* The connections that a listener accepts get a copy of what it has here. */
	if (socket->state == BPF_TCP_LISTEN)
		stream->flow.inbound = true;
	else if (opens)
		stream_start(stream, packet->sequence);
	if (packet->tuple.local_port == PORT_DNS && (packet->local || !stream->flow.inbound))
		doubt_answers(packet->local);
	if (!packet->routed &&
	    (stream->flow.inbound || stream->flow.settled == packet->plan.serial))
		return true;
	struct work *work = work_claim(packet);

	if (work == NULL)
		return give_up(packet, LOSS_TABLE_FULL);
	const int passes = judge_segment(skb, work, stream);

	work_release(work);
	return passes;
}

/* A datagram's class, as far as its first bytes show. A batch of them is only ever QUIC. */
VERIFIED_ONCE int
glance(struct __sk_buff *skb, __u32 payload)
{
	__u8 head[QUESTION_HEADER] __attribute__((aligned(4)));

	if (bpf_skb_load_bytes(skb, payload, head, sizeof(head)) == 0) {
		if (question_header_fits(head) &&
		    (skb->gso_size == 0 || skb->len - payload <= skb->gso_size))
			return FLOW_DNS;
	} else if (bpf_skb_load_bytes(skb, payload, head, QUIC_HEADER) != 0) {
		return FLOW_UNCLASSIFIED;
	}
	return classifier_is_quic(head) ? FLOW_QUIC : FLOW_UNCLASSIFIED;
}

VERIFIED_ONCE int
judge_datagram(struct __sk_buff *skb, struct work *work, struct flow *flow, __u32 flow_class)
{
	if (work == NULL || flow == NULL)
		return false;
	if (flow_class == FLOW_DNS && !take_question(skb, work, work->packet.payload))
		flow_class = FLOW_UNCLASSIFIED;
	if (flow_class != FLOW_DNS && work->packet.tuple.remote_port == PORT_DNS &&
	    work->packet.plan.any[BEHAVIOR_DNS] != 0)
		tell_loss(PROBE_QUESTIONS, LOSS_UNREADABLE);
	if (flow->inbound && flow->local == work->packet.local && !work->packet.routed)
		return true;
	if (flow->flow_class != FLOW_QUIC)
		flow->flow_class = (__u8)flow_class;
	flow->settled = 0;
	work->name.length = 0;
	if (!judge_network(work, flow, false) || !judge_protocol(work, flow, false))
		return false;
	flow->settled = work->packet.plan.serial;
	return true;
}

/* Returns the flow, which is a new one if it had ended, or NULL. */
static __always_inline struct flow *
flow_find(const struct __sk_buff *skb, const struct packet *packet, bool arriving)
{
	struct flow *flow = bpf_map_lookup_elem(&flows, &packet->tuple);
	const __u32 now = seconds_now(), until = now + FLOW_SECONDS;

	if (flow == NULL || flow->until <= now) {
		/* A server's socket is connected only after a caller's first datagram. */
		const bool inbound =
		    arriving && (!packet_is_connected(skb) || (flow != NULL && flow->inbound));
		const struct flow fresh = {
			.inbound = inbound, .local = packet->local, .until = until
		};

		bpf_map_update_elem(&flows, &packet->tuple, &fresh, BPF_ANY);
		return bpf_map_lookup_elem(&flows, &packet->tuple);
	}
	/* The pod's replies do not keep an inbound flow open. */
	if (flow->until != until && (arriving || !flow->inbound))
		flow->until = until;
	return flow;
}

static __always_inline int
send_datagram(struct __sk_buff *skb, const struct packet *packet, bool raw)
{
	const bool udp = !raw && packet->tuple.transport == IPPROTO_UDP;
	const __u32 flow_class = udp ? (__u32)glance(skb, packet->payload) : FLOW_UNCLASSIFIED;
	struct flow *flow = flow_find(skb, packet, false);

	if (flow == NULL)
		return give_up(packet, LOSS_TABLE_FULL);
	const bool reply = flow->inbound && flow->local == packet->local;

	if ((packet->tuple.local_port == PORT_DNS || packet->tuple.transport == IPPROTO_FRAGMENT ||
	        packet->routed) &&
	    (packet->local || !reply))
		doubt_answers(packet->local);
	if (flow_class != FLOW_DNS && packet->tuple.remote_port != PORT_DNS && !packet->routed &&
	    (reply ||
	        (flow->settled == packet->plan.serial &&
	            (flow->flow_class == flow_class || flow->flow_class == FLOW_QUIC))))
		return true;
	struct work *work = work_claim(packet);

	if (work == NULL)
		return give_up(packet, LOSS_TABLE_FULL);
	const int passes = judge_datagram(skb, work, flow, flow_class);

	work_release(work);
	return passes;
}

SEC("cgroup_skb/egress")
int
wire_egress(struct __sk_buff *skb)
{
	struct packet packet = { .local = skb->ifindex == LOOPBACK_DEVICE };
	struct bpf_sock *socket = skb->sk;

	plan_read(&packet.plan);
	if (socket == NULL || (socket = bpf_sk_fullsock(socket)) == NULL ||
	    !packet_read(skb, &packet))
		return give_up(&packet, LOSS_UNREADABLE);
	const __u32 type = socket->type;

	if (type == SOCKET_STREAM && packet.tuple.transport == IPPROTO_TCP)
		return send_segment(skb, socket, &packet) & 1;
	if (type == SOCKET_RAW && packet_is_upkeep(skb, &packet))
		return true;
	return send_datagram(skb, &packet, type == SOCKET_RAW) & 1;
}

SEC("cgroup_skb/ingress")
int
wire_ingress(struct __sk_buff *skb)
{
	struct packet packet = { .local = skb->ingress_ifindex == LOOPBACK_DEVICE };

	if (!packet_read(skb, &packet))
		return true;
	const bool udp = packet.tuple.transport == IPPROTO_UDP;

	if (!udp && packet.tuple.local_port != PORT_DNS)
		return true;
	packet_turn(&packet);
	if (udp)
		flow_find(skb, &packet, true);
	if (packet.tuple.remote_port != PORT_DNS)
		return true;
	plan_read(&packet.plan);
	if (!server_is_believed(&packet))
		return true;
	struct work *work = work_claim(&packet);

	if (work == NULL) {
		tell_loss(PROBE_QUESTIONS, LOSS_TABLE_FULL);
		return true;
	}
	if (udp)
		take_answer(skb, work, packet.payload);
	else
		take_messages(skb, work, true);
	work_release(work);
	return true;
}

/* A dropped SYN would only be sent again. Here, too, we can see who calls. */
static __always_inline int
connect_to(struct bpf_sock_addr *call, struct wire_address address)
{
	struct packet packet = { .local = true,
		.tuple = { .remote = address,
		    .remote_port = bpf_ntohs((__u16)call->user_port),
		    .transport = IPPROTO_TCP } };
	struct flow flow = { 0 };

	if (call->type != SOCKET_STREAM || call->sk->state != BPF_TCP_CLOSE)
		return true;
	plan_read(&packet.plan);
	struct stream *stream =
	    bpf_sk_storage_get(&streams, call->sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
	struct work *work = work_claim(&packet);

	if (work == NULL)
		return true;
	work->process.pid = (__u32)(bpf_get_current_pid_tgid() >> 32);
	bpf_get_current_comm(work->process.command, sizeof(work->process.command));
	if (stream != NULL)
		stream->process = work->process;
	const int passes = judge_network(work, &flow, true);

	work_release(work);
	return passes & 1;
}

SEC("cgroup/connect4")
int
wire_connect4(struct bpf_sock_addr *call)
{
	return call->user_family != FAMILY_IPV4 ||
	    connect_to(call, address_of_ipv4(call->user_ip4));
}

SEC("cgroup/connect6")
int
wire_connect6(struct bpf_sock_addr *call)
{
	return connect_to(call,
	    (struct wire_address){
	        { call->user_ip6[0], call->user_ip6[1], call->user_ip6[2], call->user_ip6[3] } });
}
