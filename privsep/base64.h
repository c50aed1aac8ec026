/* Base64 (RFC 4648). Each function appends to its buffer. */
#ifndef PRIVSEP_BASE64_H
#define PRIVSEP_BASE64_H

#include "privsep/buffer.h"

void base64_encode(struct buffer *text, struct slice bytes);
/* The padding may be missing. On failure, some bytes may have been appended. */
int base64_decode(struct buffer *bytes, struct slice text);
/* The same for the URL's alphabet (RFC 4648, 5), with no padding. */
void base64_encode_url(struct buffer *text, struct slice bytes);
int base64_decode_url(struct buffer *bytes, struct slice text);

#endif
