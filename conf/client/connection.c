/* Which director to call, as whom, and whom to believe: all from the environment. */
#include <stdlib.h>
#include <strings.h>

#include "conf/client/client.h"
#include "conf/novactl/files.h"
#include "conf/yaml/mark.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define DIRECTORS_MAX 16
#define TOKEN_FILE_MAX 4096
#define CONNECT_SECONDS 5L
#define BLANKS " \t\r\n"

static char *urls[DIRECTORS_MAX];
static size_t url_count, turn;

static const char *
setting(const char *name)
{
	const char *value = getenv(name);

	return value != NULL && value[0] != '\0' ? value : NULL;
}

static void
add_url(struct slice url)
{
	const struct slice suffix = SLICE("/graphql");

	if (strncasecmp(url.data, "https://", strlen("https://")) != 0)
		log_fatal("NOVA_DIRECTOR must be https://HOST:PORT, or several between commas");
	if (memchr(url.data, '@', url.length) != NULL)
		log_fatal("NOVA_DIRECTOR takes no user; put the token in NOVA_TOKEN_FILE");
	if (url_count == DIRECTORS_MAX)
		log_fatal("NOVA_DIRECTOR names more than %d directors", DIRECTORS_MAX);
	while (url.data[url.length - 1] == '/')
		url.length--;
	if (url.length > suffix.length + strlen("https://") &&
	    slice_equal(slice_after(url, url.length - suffix.length), suffix))
		url.length -= suffix.length;
	if ((urls[url_count++] = strndup(url.data, url.length)) == NULL)
		log_fatal("out of memory");
}

size_t
connection_count(void)
{
	const char *rest = setting("NOVA_DIRECTOR");

	if (url_count > 0)
		return url_count;
	while (rest != NULL && *(rest += strspn(rest, "," BLANKS)) != '\0') {
		const struct slice url = { rest, strcspn(rest, "," BLANKS) };

		add_url(url);
		rest += url.length;
	}
	if (url_count == 0)
		log_fatal("set NOVA_DIRECTOR to the director's URL, such as https://HOST:7443");
	return url_count;
}

const char *
connection_url(void)
{
	return urls[turn % connection_count()];
}

void
connection_rotate(void)
{
	turn++;
}

const char *
connection_authorization(void)
{
	static struct buffer line;
	const char *path = setting("NOVA_TOKEN_FILE");
	struct buffer file = { 0 };

	if (buffer_length(&line) > 0)
		return buffer_slice(&line).data;
	if (path == NULL)
		log_fatal("set NOVA_TOKEN_FILE to the file that holds your token");
	if (files_read(path, TOKEN_FILE_MAX, &file) != 0 || buffer_append(&file, "", 1) != 0)
		exit(1);
	const char *token = mark_skip(buffer_slice(&file)).data;

	token += strspn(token, BLANKS);
	const size_t length = strspn(token, WORD_ALPHANUMERIC "-._~+/=");

	if (length == 0 || token[length + strspn(token + length, BLANKS)] != '\0')
		log_fatal("%s should hold a token, and nothing else", path);
	if (buffer_printf(&line, "Authorization: Bearer %.*s", (int)length, token) != 0)
		log_fatal("out of memory");
	buffer_free(&file);
	return buffer_slice(&line).data;
}

CURL *
connection_open(const char *path)
{
	const char *roots = setting("NOVA_CA_FILE");
	struct buffer url = { 0 };
	CURL *transfer = curl_easy_init();

	if (transfer == NULL || buffer_printf(&url, "%s%s", connection_url(), path) != 0)
		log_fatal("out of memory");
	curl_easy_setopt(transfer, CURLOPT_URL, buffer_slice(&url).data);
	curl_easy_setopt(transfer, CURLOPT_PROTOCOLS_STR, "https");
	curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	curl_easy_setopt(transfer, CURLOPT_USERAGENT, "novactl/" NOVA_VERSION);
	if (roots != NULL) {
		/* These alone, and not beside the system's. */
		curl_easy_setopt(transfer, CURLOPT_CAINFO, roots);
		curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
	}
	buffer_free(&url);
	return transfer;
}
