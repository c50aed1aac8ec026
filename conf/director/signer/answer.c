/* What the signer signs, and for whom. */
#include <ifaddrs.h>
#include <stdio.h>

#include <openssl/err.h>

#include "conf/director/signer/keyring.h"
#include "conf/director/signer/protocol.h"
#include "conf/director/signer/signer.h"
#include "conf/yaml/word.h"
#include "privsep/base64.h"
#include "privsep/log.h"

#define BACKDATE 300 /* seconds, for machines whose clocks are behind */
#define NAMES_MAX (DIRECTOR_NAMES_MAX + 8)
#define URI_SIZE 512
#define KEY_DER_SIZE 91
#define SIGNATURE_DER_MAX 72
#define FROM_SERVER (1U << DIRECTOR_SERVER)
#define FROM_CONTROLLER (1U << DIRECTOR_CONTROLLER)

_Static_assert(KEYRING_SEAL_SIZE == DIRECTOR_SEAL_SIZE, "the parent's seal is the ring's");

static struct {
	struct keyring ring;
	EVP_PKEY *server_key; /* lives only as long as this process */
	struct buffer trust;
	char texts[NAMES_MAX][HOST_SIZE];
	const char *names[NAMES_MAX + 1];
	size_t name_count;
} signer;

static void
add_name(const char *name)
{
	for (size_t i = 0; i < signer.name_count; i++) {
		if (strcmp(signer.names[i], name) == 0)
			return;
	}
	if (signer.name_count == NAMES_MAX || !word_made_of(name, WORD_ALPHANUMERIC "-.:*") ||
	    name[0] == '\0')
		return;
	snprintf(signer.texts[signer.name_count], HOST_SIZE, "%s", name);
	signer.names[signer.name_count] = signer.texts[signer.name_count];
	signer.name_count++;
}

static void
add_own_addresses(void)
{
	char text[ADDRESS_TEXT_SIZE];
	struct ifaddrs *all;

	if (getifaddrs(&all) != 0)
		return;
	for (const struct ifaddrs *each = all; each != NULL; each = each->ifa_next) {
		const sa_family_t family = each->ifa_addr != NULL ? each->ifa_addr->sa_family : 0;
		struct sockaddr_storage storage = { 0 };
		struct address address;
		uint16_t port;

		if (family != AF_INET && family != AF_INET6)
			continue;
		memcpy(&storage, each->ifa_addr,
		    family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
		if (address_from_socket(&storage, &address, &port) == 0)
			add_name(address_format(&address, text));
	}
	freeifaddrs(all);
}

void
answer_prepare(void)
{
	char listen[ADDRESS_TEXT_SIZE];

	for (uint32_t i = 0; i < director.config.name_count; i++)
		add_name(director.config.names[i]);
	add_name(director.host);
	add_name("localhost");
	add_name("127.0.0.1");
	add_name("::1");
	address_format(&director.config.listen, listen);
	if (strcmp(listen, "0.0.0.0") != 0 && strcmp(listen, "::") != 0)
		add_name(listen);
	else if (director.config.name_count == 0)
		add_own_addresses();
}

static int
append_token(const char *key_id, struct slice payload, struct buffer *token)
{
	const struct sign_key key = { .key = signer.ring.keys[KEYRING_SIGNING] };

	return sign_token(&key, key_id, payload, token);
}

static int
write_trust(void)
{
	struct buffer payload = { 0 };

	buffer_printf(&payload, STATEMENT_TRUST "%s\n", director.config.trust_domain);
	int error = certificate_append_pem(&payload, signer.ring.certificates[KEYRING_WORKLOADS]);

	if (error == 0)
		error = certificate_append_pem(
		    &signer.trust, signer.ring.certificates[KEYRING_SIGNING]);
	if (error == 0)
		error = append_token(NULL, buffer_slice(&payload), &signer.trust);
	buffer_free(&payload);
	return error;
}

int
answer_open(struct slice seal, struct slice kept, struct buffer *keep, struct buffer *root)
{
	const char *domain = director.config.trust_domain;
	const bool sealing = kept.length > 0 && seal.length > 0 && !keyring_is_sealed(kept);
	const char *fault = kept.length == 0 ? keyring_make(&signer.ring, domain)
	                                     : keyring_read(&signer.ring, seal, kept, domain);

	if (fault == NULL && (kept.length == 0 || sealing))
		fault = keyring_write(&signer.ring, seal, keep);
	if (fault == NULL &&
	    ((signer.server_key = certificate_make_key()) == NULL || write_trust() != 0 ||
	        certificate_append_pem(root, signer.ring.certificates[KEYRING_ROOT]) != 0))
		fault = certificate_failure();
	if (fault != NULL) {
		log_warn("cannot use the fleet's keys: %s", fault);
		return -EINVAL;
	}
	if (kept.length == 0)
		log_info("made the keys of %s", domain);
	else if (sealing)
		log_warn("sealed the keys; older backups of the database still hold them unsealed");
	return 0;
}

void
answer_close(void)
{
	keyring_free(&signer.ring);
	EVP_PKEY_free(signer.server_key);
	buffer_free(&signer.trust);
	memset(&signer, 0, sizeof(signer));
}

/* In its one usual spelling, so that a digest of what was sent names the key. Or NULL. */
static EVP_PKEY *
read_key(struct slice der)
{
	static const char start[] = "\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08"
	                            "\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00\x04";
	const uint8_t *next = (const uint8_t *)der.data;

	if (der.length != KEY_DER_SIZE || memcmp(der.data, start, sizeof(start) - 1) != 0)
		return NULL;
	return d2i_PUBKEY(NULL, &next, KEY_DER_SIZE);
}

static int
issue(struct certificate_order *order, enum keyring_use issuer, uint64_t seconds,
    struct buffer *answer)
{
	order->not_before = time(NULL) - BACKDATE;
	order->not_after = time(NULL) + (time_t)seconds;
	X509 *certificate =
	    certificate_make(order, signer.ring.certificates[issuer], signer.ring.keys[issuer]);
	const int error = certificate_append_der(answer, certificate);

	X509_free(certificate);
	return error;
}

static int
issue_for_key(struct certificate_order *order, struct slice key, enum keyring_use issuer,
    uint64_t seconds, struct buffer *answer)
{
	order->key = read_key(key);
	const int error = order->key != NULL ? issue(order, issuer, seconds, answer) : -EINVAL;

	EVP_PKEY_free(order->key);
	return error;
}

static uint64_t
seconds_within(uint32_t wanted, uint64_t most_ms)
{
	return wanted < most_ms / 1000 ? wanted : most_ms / 1000;
}

static int
answer_root(enum director_role asker, struct message *request, struct buffer *answer)
{
	if (message_end(request) != 0)
		return -EBADMSG;
	return certificate_append_pem(answer, signer.ring.certificates[KEYRING_ROOT]);
}

static int
answer_trust(enum director_role asker, struct message *request, struct buffer *answer)
{
	if (message_end(request) != 0)
		return -EBADMSG;
	return buffer_append_slice(answer, buffer_slice(&signer.trust));
}

/* Each reader of a token knows it by how its payload starts. */
static bool
may_state(enum director_role asker, struct slice payload)
{
	static const struct {
		enum director_role asker;
		const char *start;
	} starts[] = {
		{ DIRECTOR_SERVER, STATEMENT_CONSOLE },
		{ DIRECTOR_CONTROLLER, STATEMENT_POD },
		{ DIRECTOR_CONTROLLER, STATEMENT_NETWORK },
		{ DIRECTOR_CONTROLLER, "{\"files\":[" }, /* a bundle */
		{ DIRECTOR_CONTROLLER, "nova-profile 1 " },
	};

	for (size_t i = 0; i < COUNT(starts); i++) {
		const size_t length = strlen(starts[i].start);

		if (starts[i].asker == asker && payload.length >= length &&
		    memcmp(payload.data, starts[i].start, length) == 0)
			return true;
	}
	return false;
}

static int
answer_token(enum director_role asker, struct message *request, struct buffer *answer)
{
	struct buffer token = { 0 };
	struct slice payload;
	char key_id[NAME_SIZE];

	message_get_string(request, key_id, sizeof(key_id));
	message_get_bytes(request, &payload);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (!may_state(asker, payload))
		return -EPERM;
	int error = append_token(key_id[0] != '\0' ? key_id : NULL, payload, &token);

	if (error == 0) {
		const struct slice text = buffer_slice(&token);
		const char *dot = memrchr(text.data, '.', text.length);

		error = base64_decode_url(answer, slice_after(text, (size_t)(dot + 1 - text.data)));
	}
	buffer_free(&token);
	return error;
}

static int
answer_server(enum director_role asker, struct message *request, struct buffer *answer)
{
	struct certificate_order order = { .use = CERTIFICATE_SERVER,
		.key = signer.server_key,
		.common_name = "nova director",
		.names = signer.names };

	if (message_end(request) != 0)
		return -EBADMSG;
	return issue(&order, KEYRING_ROOT, SIGNER_SERVER_SECONDS, answer);
}

static int
answer_handshake(enum director_role asker, struct message *request, struct buffer *answer)
{
	uint8_t signature[SIGNATURE_DER_MAX];
	size_t length = sizeof(signature);
	struct slice digest;

	message_get_bytes(request, &digest);
	if (message_end(request) != 0 || digest.length > EVP_MAX_MD_SIZE)
		return -EBADMSG;
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(signer.server_key, NULL);
	const bool done = context != NULL && EVP_PKEY_sign_init(context) == 1 &&
	    EVP_PKEY_sign(
	        context, signature, &length, (const uint8_t *)digest.data, digest.length) == 1;

	EVP_PKEY_CTX_free(context);
	return done ? buffer_append(answer, signature, length) : -EIO;
}

static int
answer_node(enum director_role asker, struct message *request, struct buffer *answer)
{
	char name[NAME_SIZE];
	struct certificate_order order = { .use = CERTIFICATE_CALLER, .common_name = name };
	struct slice key;
	uint32_t seconds;

	message_get_string(request, name, sizeof(name));
	message_get_u32(request, &seconds);
	message_get_bytes(request, &key);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (!session_is_node_name(name))
		return -EINVAL;
	return issue_for_key(&order, key, KEYRING_ROOT,
	    seconds_within(seconds, director.config.nodes_certificate_lifetime), answer);
}

/* One segment of a SPIFFE ID's path. */
static bool
is_segment(const char *text)
{
	return text[0] != '\0' && text[0] != '.' && word_made_of(text, WORD_ALPHANUMERIC "-_.");
}

/* In the shape that a node's own CA gives. */
static int
answer_pod(enum director_role asker, struct message *request, struct buffer *answer)
{
	char tenant[TENANT_SIZE], workload[NAME_SIZE];
	char uri[URI_SIZE], host[HOST_SIZE], text[ADDRESS_TEXT_SIZE];
	struct address address;
	struct slice key;
	uint32_t seconds;

	message_get_string(request, tenant, sizeof(tenant));
	message_get_string(request, workload, sizeof(workload));
	message_get_address(request, &address);
	message_get_u32(request, &seconds);
	message_get_bytes(request, &key);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (!is_segment(tenant) || !is_segment(workload))
		return -EINVAL;
	snprintf(uri, sizeof(uri), "spiffe://%s/t/%s/w/%s", director.config.trust_domain, tenant,
	    workload);
	snprintf(host, sizeof(host), "%s.%s.nova", workload, tenant);
	struct certificate_order order = { .use = CERTIFICATE_POD,
		.common_name = workload,
		.uri = uri,
		.hosts = { host, workload },
		.address = address_format(&address, text) };

	return issue_for_key(&order, key, KEYRING_WORKLOADS,
	    seconds_within(seconds, director.config.nodes_pod_certificate_lifetime), answer);
}

static const struct {
	enum signer_message type;
	uint32_t askers;
	int (*answer)(enum director_role asker, struct message *request, struct buffer *answer);
} requests[] = {
	{ SIGNER_ROOT, FROM_SERVER | FROM_CONTROLLER, answer_root },
	{ SIGNER_TRUST, FROM_SERVER | FROM_CONTROLLER, answer_trust },
	{ SIGNER_TOKEN, FROM_SERVER | FROM_CONTROLLER, answer_token },
	{ SIGNER_SERVER, FROM_SERVER, answer_server },
	{ SIGNER_HANDSHAKE, FROM_SERVER, answer_handshake },
	{ SIGNER_NODE, FROM_SERVER, answer_node },
	{ SIGNER_POD, FROM_SERVER, answer_pod },
};

int
answer_request(enum director_role asker, struct message *request, struct message *reply)
{
	struct buffer answer = { 0 };
	uint64_t tag;
	int error = -EPERM;

	if (message_get_u64(request, &tag) != 0)
		return -EBADMSG;
	for (size_t i = 0; i < COUNT(requests); i++) {
		if (requests[i].type == request->type && (requests[i].askers & 1U << asker) != 0)
			error = requests[i].answer(asker, request, &answer);
	}
	ERR_clear_error();
	if (error == -EPERM)
		log_warn("refused request %u, which the %s may not make", request->type,
		    asker == DIRECTOR_SERVER ? "server" : "controller");
	if (error != -EBADMSG) {
		message_start(reply, SIGNER_ANSWER);
		message_put_number(reply, tag);
		message_put_number(reply, (uint64_t)-error);
		message_put_bytes(
		    reply, buffer_slice(&answer).data, error == 0 ? buffer_length(&answer) : 0);
	}
	buffer_free(&answer);
	return error == -EBADMSG ? error : 0;
}
