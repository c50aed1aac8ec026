/* The engine may be compromised. Only the bounds, and what ca.crt vouches for, are believed. */
#include <fcntl.h>
#include <unistd.h>

#include "conf/novactl/placed/warden.h"
#include "conf/session/trust.h"
#include "privsep/file.h"

static int
read_authority(struct warrant *warrant)
{
	const int fd = open(warrant->bounds.director_ca, O_RDONLY | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	const int error = file_read(fd, SIGN_KEY_FILE_MAX, &warrant->authority);

	close(fd);
	return error;
}

static const char *
verify(struct warrant *warrant, struct message *directive)
{
	struct director_trust trust = { 0 };
	struct buffer body = { 0 };
	struct slice text, statement;

	if (file_read_sealed(PLACE_FD_DIRECTIVE, &directive->bytes) != 0 ||
	    message_open(directive) != 0 || message_get_bytes(directive, &text) != 0 ||
	    message_get_bytes(directive, &statement) != 0)
		return "its directive is malformed";
	if (read_authority(warrant) != 0)
		return "the file of director.ca cannot be read";
	const char *fault = director_trust_read(buffer_slice(&warrant->authority), text, &trust);

	if (fault == NULL)
		fault = director_trust_verify(&trust, STATEMENT_POD, statement, &body);
	if (fault == NULL)
		fault = placed_spec_read(buffer_slice(&body), &warrant->spec);
	director_trust_free(&trust);
	buffer_free(&body);
	return fault;
}

static const char *
check(const struct warrant *warrant, const char *pod)
{
	const struct placed_spec *spec = &warrant->spec;
	const struct bounds *bounds = &warrant->bounds;

	if (strcmp(spec->node, bounds->node) != 0)
		return "it is signed for another node";
	if (strcmp(spec->pod, pod) != 0)
		return "it is signed for another pod";
	if (spec->needs_vm && bounds->placed_namespace)
		return "it asks for a microVM, and director.sandbox is namespace";
	if (strcmp(spec->image, PLACE_IMAGE_HOST) == 0 && !bounds->host_image)
		return "it asks for the host's folders, and director.host_image is not set";
	return NULL;
}

const char *
warrant_obtain(const char *pod, struct warrant *warrant)
{
	struct message directive = { .fd = -1 };
	const char *fault = verify(warrant, &directive);

	message_free(&directive);
	close(PLACE_FD_DIRECTIVE);
	if (fault == NULL)
		fault = check(warrant, pod);
	if (fault != NULL)
		placed_spec_free(&warrant->spec);
	return fault;
}
