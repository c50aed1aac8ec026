#include "proxy/keeper/sign_request.h"
#include "proxy/child/peers.h"

int
sign_request_get(struct message *message, struct sign_request *request)
{
	message_get_u64(message, &request->tag);
	message_get_u32(message, &request->id);
	message_get_u64(message, &request->serial);
	message_get_bytes(message, &request->digest);
	return message_end(message);
}

void
sign_request_answer(const struct sign_request *request, const uint8_t *signature, size_t length,
    struct message *reply)
{
	message_start(reply, PEER_SIGNATURE);
	message_put_number(reply, request->tag);
	message_put_bytes(reply, signature, length);
}
