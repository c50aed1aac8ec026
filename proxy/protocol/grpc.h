/* What a proxy needs of gRPC: to know a call by its Content-Type, and to end one with a status. */
#ifndef PROXY_PROTOCOL_GRPC_H
#define PROXY_PROTOCOL_GRPC_H

#include "conf/http/http.h"
#include "privsep/buffer.h"

#define GRPC_STATUS_FIELDS 2
#define GRPC_MESSAGE_MAX 2048 /* once escaped; clients refuse more than 8 KiB of trailers */

/* gRPC-Web is not gRPC: it has its status in the body, and needs no HTTP/2. */
bool grpc_is_content_type(struct slice value);
/* Fills in grpc-status, as befits the HTTP status, and grpc-message, which borrows "storage". */
void grpc_status_fields(uint16_t status, const char *message,
    struct http_field fields[GRPC_STATUS_FIELDS], struct buffer *storage);

#endif
