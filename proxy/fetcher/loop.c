#include "proxy/fetcher/loop.h"
#include "privsep/log.h"
#include "proxy/child/child.h"

static CURLM *multi;
static struct event *timer;
static void (*on_finished)(CURL *easy, CURLcode code);

static void
on_ready(evutil_socket_t fd, short events, void *argument)
{
	const int ready =
	    (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0);
	const CURLMsg *news;
	int count;

	curl_multi_socket_action(multi, ready != 0 ? fd : CURL_SOCKET_TIMEOUT, ready, &count);
	while ((news = curl_multi_info_read(multi, &count)) != NULL) {
		if (news->msg == CURLMSG_DONE)
			on_finished(news->easy_handle, news->data.result);
	}
}

static int
watch(CURL *easy, curl_socket_t fd, int what, void *unused, void *earlier)
{
	const int events =
	    (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);

	if (earlier != NULL)
		event_free(earlier);
	if (what == CURL_POLL_REMOVE)
		return 0;
	curl_multi_assign(multi, fd, child_watch(fd, (short)events, on_ready, NULL));
	return 0;
}

static int
set_timer(CURLM *handle, long wait_ms, void *unused)
{
	if (wait_ms < 0)
		evtimer_del(timer);
	else
		child_timer_set(timer, (uint64_t)wait_ms);
	return 0;
}

void
loop_init(void (*finished)(CURL *easy, CURLcode code))
{
	on_finished = finished;
	timer = child_timer(on_ready, NULL);
	multi = curl_multi_init();
	if (multi == NULL || curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch) != CURLM_OK ||
	    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer) != CURLM_OK)
		log_fatal("cannot start libcurl");
}

void
loop_add(CURL *easy)
{
	if (curl_multi_add_handle(multi, easy) != CURLM_OK)
		log_fatal("out of memory");
}

void
loop_remove(CURL *easy)
{
	curl_multi_remove_handle(multi, easy);
}
