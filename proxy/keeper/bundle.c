#include <errno.h>

#include "conf/sign/certificate.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/keeper/bundle.h"

static struct buffer bundle;
static uint64_t revision = 1;

static int
append_as_pem(struct slice der, struct buffer *text)
{
	const uint8_t *next = (const uint8_t *)der.data, *const end = next + der.length;
	int error = 0;

	while (error == 0 && next < end) {
		X509 *root = d2i_X509(NULL, &next, end - next);

		error = certificate_append_pem(text, root);
		X509_free(root);
	}
	return error;
}

int
bundle_set(struct slice der)
{
	struct buffer text = { 0 };

	if (der.length > BUNDLE_MAX)
		return -EFBIG;
	if (slice_equal(der, bundle_der()))
		return 0;
	const int error = append_as_pem(der, &text);
	buffer_free(&text);
	if (error != 0)
		return -EINVAL;
	buffer_free(&bundle);
	if (buffer_append_slice(&bundle, der) != 0)
		log_fatal("out of memory");
	revision++;
	return 0;
}

struct slice
bundle_der(void)
{
	return buffer_slice(&bundle);
}

uint64_t
bundle_revision(void)
{
	return revision;
}

int
bundle_export(struct buffer *answer)
{
	if (buffer_length(&bundle) > 0)
		return append_as_pem(bundle_der(), answer);
	buffer_append_slice(answer, SLICE("the node has no trust bundle yet; try again"));
	return -EAGAIN;
}
