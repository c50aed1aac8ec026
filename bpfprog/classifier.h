/*
 * Tells a flow's protocol from its first bytes, and reads the name in a DNS question. The kernel's
 * programs and the supervisor compile the same code. It takes a byte at a time and keeps none, so
 * it makes no difference how a stream is cut into segments.
 */
#ifndef BPFPROG_CLASSIFIER_H
#define BPFPROG_CLASSIFIER_H

#include <stdbool.h>

#include "bpfprog/observation.h"

#define CLASSIFIER_BYTES_MAX 32768 /* of a stream; a hello whose ALPN comes later has none */
#define CLASSIFIER_ALPN_MAX 32
#define CLASSIFIER_METHOD_MAX 20

#define QUESTION_HEADER 12
#define QUESTION_TRAILER 4 /* its type and class */
#define QUESTION_NAME_MAX 253
#define QUESTION_LABEL_MAX 63
#define QUIC_HEADER 6

#define TLS_RECORD_HEADER 5
#define TLS_HANDSHAKE 22
#define TLS_EXTENSION_ALPN 16

#define CLASSIFIER_INLINE static inline __attribute__((always_inline))

enum classifier_step {
	CLASSIFY_START,
	CLASSIFY_METHOD,
	CLASSIFY_TARGET,
	CLASSIFY_SCHEME,
	CLASSIFY_PREFACE,
	CLASSIFY_QUESTION,
	/* The fields of a ClientHello. Each ends with a number that says how to go on. */
	CLASSIFY_HELLO,
	CLASSIFY_SESSION,
	CLASSIFY_CIPHERS,
	CLASSIFY_COMPRESSION,
	CLASSIFY_EXTENSIONS,
	CLASSIFY_EXTENSION,
	CLASSIFY_ALPN_LIST,
	CLASSIFY_ALPN_NAME,
	CLASSIFY_DONE,
};

/* Zeroed for a new stream. The class is set as soon as it is certain, and the name at the end. */
struct classifier {
	__u64 word; /* the last bytes, or the field so far */
	__u32 seen;
	__u32 hello;  /* bytes left of the hello */
	__u32 skip;   /* of those, how many come before the next field */
	__u16 record; /* bytes left of the record */
	__u8 header;  /* bytes read of the next record's header */
	__u8 width;   /* bytes left of the field */
	__u8 step, flow_class, alpn_length;
	char alpn[CLASSIFIER_ALPN_MAX];
};

CLASSIFIER_INLINE void
classifier_end(struct classifier *state)
{
	if (state->step != CLASSIFY_DONE)
		state->alpn_length = 0;
	state->step = CLASSIFY_DONE;
}

CLASSIFIER_INLINE void
classifier_decide(struct classifier *state, bool matched, enum flow_class flow_class)
{
	state->flow_class = (__u8)(matched ? flow_class : FLOW_UNCLASSIFIED);
	classifier_end(state);
}

/* Takes the last 8 bytes of a DNS header: a question, and no records but EDNS and a signature. */
CLASSIFIER_INLINE bool
question_counts_fit(__u64 counts)
{
	return counts >> 16 == 1ULL << 32 && (counts & 0xffff) <= 2;
}

/* Takes the first byte of the flags: not a response, and a standard query. */
CLASSIFIER_INLINE bool
question_flags_fit(__u8 flags)
{
	return (flags & 0xf8) == 0;
}

/* Over TCP, a question comes after two bytes of length. */
CLASSIFIER_INLINE void
classifier_take_question(struct classifier *state, __u8 byte)
{
	if ((state->seen == 2 && state->word <= QUESTION_HEADER + QUESTION_TRAILER) ||
	    (state->seen == 5 && !question_flags_fit(byte)))
		classifier_end(state);
	else if (state->seen == 2 + QUESTION_HEADER)
		classifier_decide(state, question_counts_fit(state->word), FLOW_DNS);
}

CLASSIFIER_INLINE void
classifier_take_method(struct classifier *state, __u8 byte)
{
	if (state->word == 0x5353482d) /* "SSH-" */
		classifier_decide(state, true, FLOW_SSH);
	else if (state->word == 0x434f4e4e45435420 && state->seen == 8) /* "CONNECT " */
		classifier_decide(state, true, FLOW_HTTP1);
	else if (state->word == 0x50524920) /* "PRI " */
		state->step = CLASSIFY_PREFACE;
	else if (byte == ' ' && state->seen > 3)
		state->step = CLASSIFY_TARGET;
	else if (byte < 'A' || byte > 'Z' || state->seen > CLASSIFIER_METHOD_MAX)
		classifier_end(state);
}

/* A request's target is a path, "*", or for a proxy a URL. */
CLASSIFIER_INLINE void
classifier_take_target(struct classifier *state, __u8 byte)
{
	if (byte == 'h')
		state->step = CLASSIFY_SCHEME;
	else
		classifier_decide(state, byte == '/' || byte == '*', FLOW_HTTP1);
	state->width = 3;
}

CLASSIFIER_INLINE void
classifier_take_preface(struct classifier *state, __u8 byte)
{
	/* libbpf cannot find a constant of exactly 32 bytes, which clang puts apart. */
	static const char preface[33] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
	const bool matched = byte == (__u8)preface[(state->seen - 1) % 32];

	if (!matched || state->seen == 24)
		classifier_decide(state, matched, FLOW_HTTP2);
}

/* The next field is that wide, and comes after so many bytes that do not matter. */
CLASSIFIER_INLINE void
classifier_expect(struct classifier *state, enum classifier_step step, __u32 skip, __u8 width)
{
	state->word = 0;
	state->step = (__u8)step;
	state->skip = skip;
	state->width = width;
	if (skip + width > state->hello)
		classifier_end(state);
}

CLASSIFIER_INLINE void
classifier_take_field(struct classifier *state)
{
	const __u32 field = (__u32)state->word;

	switch (state->step) {
	case CLASSIFY_HELLO:
		state->hello = field & 0xffffff;
		classifier_expect(state, CLASSIFY_SESSION, 2 + 32, 1); /* a version and a random */
		break;
	case CLASSIFY_SESSION:
		classifier_expect(state, CLASSIFY_CIPHERS, field, 2);
		break;
	case CLASSIFY_CIPHERS:
		classifier_expect(state, CLASSIFY_COMPRESSION, field, 1);
		break;
	case CLASSIFY_COMPRESSION:
		classifier_expect(state, CLASSIFY_EXTENSIONS, field, 2);
		break;
	case CLASSIFY_EXTENSIONS:
		classifier_expect(state, CLASSIFY_EXTENSION, 0, 4);
		break;
	case CLASSIFY_EXTENSION:
		if (field >> 16 != TLS_EXTENSION_ALPN)
			classifier_expect(state, CLASSIFY_EXTENSION, field & 0xffff, 4);
		else if ((field & 0xffff) > 3)
			classifier_expect(state, CLASSIFY_ALPN_LIST, 2, 1);
		else
			classifier_end(state);
		break;
	case CLASSIFY_ALPN_LIST:
		if (field > 0 && field <= CLASSIFIER_ALPN_MAX)
			classifier_expect(state, CLASSIFY_ALPN_NAME, 0, (__u8)field);
		else
			classifier_end(state);
		break;
	default:
		state->step = CLASSIFY_DONE;
	}
}

CLASSIFIER_INLINE void
classifier_take_record_header(struct classifier *state, __u8 byte)
{
	const __u8 index = state->header++;

	if (index >= 3)
		state->record = (__u16)(state->record << 8 | byte);
	if ((index == 0 && byte != TLS_HANDSHAKE) || (index == 1 && byte != 3) ||
	    (index == 4 && state->record == 0))
		classifier_end(state);
}

/* How many of the next bytes, up to that limit, need not be read. They count as taken. */
CLASSIFIER_INLINE __u32
classifier_skip(struct classifier *state, __u32 limit)
{
	__u32 count = state->skip < limit ? state->skip : limit;

	if (state->header < TLS_RECORD_HEADER || state->step == CLASSIFY_DONE)
		return 0;
	if (count > state->record)
		count = state->record;
	state->skip -= count;
	state->hello -= count;
	state->seen += count;
	state->record = (__u16)(state->record - count);
	if (state->record == 0)
		state->header = 0;
	if (state->seen >= CLASSIFIER_BYTES_MAX)
		classifier_end(state);
	return count;
}

CLASSIFIER_INLINE void
classifier_take_hello(struct classifier *state, __u8 byte)
{
	if (state->header < TLS_RECORD_HEADER) {
		classifier_take_record_header(state, byte);
		return;
	}
	if (--state->record == 0)
		state->header = 0;
	if (state->flow_class != FLOW_TLS && byte != 1) { /* not a ClientHello */
		classifier_end(state);
		return;
	}
	state->flow_class = FLOW_TLS;
	state->hello--;
	if (state->skip > 0) {
		state->skip--;
		return;
	}
	if (state->step == CLASSIFY_ALPN_NAME) {
		if (byte <= ' ' || byte > '~') {
			classifier_end(state);
			return;
		}
		state->alpn[state->alpn_length++ % CLASSIFIER_ALPN_MAX] = (char)byte;
	}
	state->word = state->word << 8 | byte;
	if (--state->width == 0)
		classifier_take_field(state);
}

CLASSIFIER_INLINE void
classifier_start(struct classifier *state, __u8 byte)
{
	if (byte == TLS_HANDSHAKE) {
		state->hello = 4; /* its type and length */
		classifier_expect(state, CLASSIFY_HELLO, 0, 4);
		state->header = 1;
	} else if (byte < 4) { /* a question is shorter than 1,024 bytes */
		state->step = CLASSIFY_QUESTION;
	} else if (byte >= 'A' && byte <= 'Z') {
		state->step = CLASSIFY_METHOD;
	} else {
		classifier_end(state);
	}
}

/* Takes the next byte of a stream whose step is not CLASSIFY_DONE. */
CLASSIFIER_INLINE void
classifier_take(struct classifier *state, __u8 byte)
{
	state->seen++;
	if (state->step >= CLASSIFY_HELLO) {
		classifier_take_hello(state, byte);
		if (state->seen >= CLASSIFIER_BYTES_MAX)
			classifier_end(state);
		return;
	}
	state->word = state->word << 8 | byte;
	if (state->step == CLASSIFY_START)
		classifier_start(state, byte);
	else if (state->step == CLASSIFY_METHOD)
		classifier_take_method(state, byte);
	else if (state->step == CLASSIFY_TARGET)
		classifier_take_target(state, byte);
	else if (state->step == CLASSIFY_PREFACE)
		classifier_take_preface(state, byte);
	else if (state->step == CLASSIFY_QUESTION)
		classifier_take_question(state, byte);
	else if (--state->width == 0)
		classifier_decide(state, (__u32)state->word == 0x68747470, FLOW_HTTP1); /* "http" */
}

/* A long header of version 1, 2 or a draft, with a connection ID that fits. */
CLASSIFIER_INLINE bool
classifier_is_quic(const __u8 head[QUIC_HEADER])
{
	const __u32 version =
	    (__u32)head[1] << 24 | (__u32)head[2] << 16 | (__u32)head[3] << 8 | head[4];

	return (head[0] & 0x80) != 0 && head[5] <= 20 &&
	    (version == 1 || version == 0x6b3343cf || version >> 8 == 0xff0000);
}

CLASSIFIER_INLINE bool
question_header_fits(const __u8 head[QUESTION_HEADER])
{
	__u64 counts;

	__builtin_memcpy(&counts, head + 4, sizeof(counts));
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	counts = __builtin_bswap64(counts);
#endif
	return question_flags_fit(head[2]) && question_counts_fit(counts);
}

enum name_step {
	NAME_MORE,
	NAME_DONE,
	NAME_BAD, /* too long, or compressed */
};

/* The first two are zeroed for a new name. The text has no final NUL. */
struct name_reader {
	__u8 length;
	__u8 label; /* bytes left of it */
	char text[256];
};

/* A byte that could pass for something else, such as a dot within a label, reads as "?". */
CLASSIFIER_INLINE enum name_step
name_take(struct name_reader *name, __u8 byte)
{
	if (name->label == 0) {
		if (byte == 0)
			return NAME_DONE;
		if (byte > QUESTION_LABEL_MAX ||
		    name->length + (name->length > 0) + byte > QUESTION_NAME_MAX)
			return NAME_BAD;
		name->label = byte;
		if (name->length > 0)
			name->text[name->length++] = '.';
		return NAME_MORE;
	}
	if (byte >= 'A' && byte <= 'Z')
		byte |= 0x20;
	else if (byte <= ' ' || byte > '~' || byte == '.')
		byte = '?';
	name->label--;
	name->text[name->length++] = (char)byte;
	return NAME_MORE;
}

#endif
