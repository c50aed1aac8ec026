#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "conf/http/syntax.h"
#include "conf/yaml/mark.h"
#include "privsep/clock.h"
#include "proxy/child/child.h"
#include "proxy/dialer/password.h"

#define KEEP_MS 1000

static char contents[PASSWORD_MAX + 1];
static struct slice kept;
static uint64_t kept_until;

void
password_forget(void)
{
	explicit_bzero(contents, sizeof(contents));
	kept_until = 0;
}

static const char *
load(void)
{
	int fd;
	int error = child_open(SLOT_PROXY_PASSWORD, NULL, &fd);

	if (error != 0)
		return strerror(-error);
	const ssize_t count = read(fd, contents, sizeof(contents));
	error = errno;
	close(fd);
	if (count < 0)
		return strerror(error);
	if (count > PASSWORD_MAX)
		return "it is longer than 4,096 bytes";
	kept = mark_skip((struct slice){ contents, (size_t)count });
	while (kept.length > 0 && isspace((uint8_t)kept.data[kept.length - 1]))
		kept.length--;
	if (memchr(kept.data, '\n', kept.length) != NULL)
		return "it has more than one line";
	return kept.length == 0 ? "it is empty" : NULL;
}

const char *
password_get(struct slice *password)
{
	if (clock_ms() >= kept_until) {
		password_forget();
		const char *fault = load();

		if (fault != NULL)
			return fault;
		kept_until = clock_ms() + KEEP_MS;
	}
	*password = kept;
	return NULL;
}
