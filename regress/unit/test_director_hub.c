/* The hub, a store in memory and the signer, with nodes on socket pairs in the same loop. */
#include <signal.h>

#include "conf/director/controller/controller.h"
#include "conf/director/hub/hub.h"
#include "conf/director/hub/peer.h"
#include "conf/director/model/model.h"
#include "privsep/clock.h"
#include "regress/unit/signers.h"

#define PATIENCE_MS 60000
#define CONFIG "nodes: { heartbeat: 20ms, lease: 10m }\n"

#define RUN_UNTIL(condition) \
	for (const uint64_t since = clock_ms(); !(condition); turn()) \
	ck_assert_msg(clock_ms() - since < PATIENCE_MS, "never: %s", #condition)

struct client {
	struct line line;
	const char *name;
	EVP_PKEY *key;
	X509 *certificate;
	char heard[4096]; /* a word for each directive, SYNCED and lease */
	uint64_t revision, stamp;
	uint32_t lease_ms, refusal, answers;
	bool certified;
};

/* What the store has of one directive. */
struct standing {
	uint32_t count;
	enum directive_state state;
	uint64_t revision, applied;
	char why[64], report[64];
};

static SSL_CTX *serving, *calling;
static struct client one, two;

static void
turn(void)
{
	event_base_loop(director.base, EVLOOP_NONBLOCK);
	usleep(200);
}

static void
hear(struct client *client, const char *sign, const char *word)
{
	const size_t length = strlen(client->heard);

	snprintf(client->heard + length, sizeof(client->heard) - length, "%s%s ", sign, word);
}

static void
on_frame(struct line *line, struct message *message)
{
	struct client *client = CONTAINER_OF(line, struct client, line);
	struct session_directive directive;
	struct session_certified certified;
	struct session_refused refused;
	struct session_lease lease;

	if (message->type == SESSION_DIRECTIVE && session_get_directive(message, &directive) == 0) {
		hear(client, directive.withdrawn ? "-" : "", directive.name);
		client->revision = directive.revision;
	} else if (message->type == SESSION_SYNCED) {
		hear(client, "", "SYNCED");
	} else if (message->type == SESSION_LEASE && session_get_lease(message, &lease) == 0) {
		hear(client, "", "LEASE");
		client->stamp = lease.stamp;
		client->lease_ms = lease.lease_ms;
	} else if (message->type == SESSION_REFUSED &&
	    session_get_refused(message, &refused) == 0) {
		client->refusal = refused.code;
	} else if (message->type == SESSION_CERTIFIED &&
	    session_get_certified(message, &certified) == 0) {
		client->certified = certified.certificate.length > 0;
		client->answers++;
	}
}

static void
on_closed(struct line *line, const char *why)
{
}

static void
forget(struct client *client)
{
	line_close(&client->line);
	EVP_PKEY_free(client->key);
	X509_free(client->certificate);
	*client = (struct client){ 0 };
}

static void
join(struct client *client, const char *name)
{
	struct model_call call = { .store = director.store, .caller = &caller_system };
	struct buffer der = { 0 }, issued = { 0 };
	struct session_refused refused;
	struct session_join request = { 0 };
	char subject[SUBJECT_SIZE], joined[NAME_SIZE];

	snprintf(subject, sizeof(subject), "node:%s", name);
	json_t *token = model_create_token(&call, subject, 0);

	ck_assert_ptr_nonnull(token);
	strcpy(request.token, json_string_value(json_object_get(token, "secret")));
	*client = (struct client){ .name = name, .key = certificate_make_key() };
	request.key = signers_public(client->key, &der);
	store_begin(director.store);
	ck_assert_int_eq(
	    store_end(director.store, member_join(director.store, &request, joined, &refused)), 0);
	ck_assert_int_eq(signer_issue_node(joined, request.key, 3600, &issued), 0);
	client->certificate = signers_certificate(buffer_slice(&issued));
	buffer_free(&der);
	buffer_free(&issued);
	json_decref(token);
	model_call_end(&call);
}

/* Waits for the snapshot, or a refusal. */
static void
call_in(struct client *client, const char *subnet)
{
	static const struct line_kind kind = { on_frame, NULL, on_closed };
	json_t *description = json_pack("{ss}", "subnet", subnet);
	SSL *server = SSL_new(serving), *tls = SSL_new(calling);
	struct message hello;
	int pair[2];

	line_close(&client->line);
	client->heard[0] = '\0';
	client->refusal = 0;
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	SSL_set_fd(server, pair[0]);
	SSL_set_fd(tls, pair[1]);
	SSL_set_connect_state(tls);
	SSL_use_cert_and_key(tls, client->certificate, client->key, NULL, 1);
	ck_assert_int_eq(line_open(&client->line, director.base, tls, &kind), 0);
	client->line.frame_max = SESSION_DOWN_MAX;
	session_put_node(&hello, SESSION_HELLO, description);
	line_send(&client->line, &hello);
	json_decref(description);
	RUN_UNTIL(SSL_accept(server) == 1);
	hub_accept(pair[0], server, &(struct address){ 0 });
	RUN_UNTIL(strstr(client->heard, "SYNCED") != NULL || client->refusal != 0);
}

static void
send_heartbeat(struct client *client, uint64_t stamp)
{
	struct message message;

	message_start(&message, SESSION_HEARTBEAT);
	message_put_number(&message, stamp);
	line_send(&client->line, &message);
}

/* Afterwards, all that it sent before is in the store. */
static void
beat(struct client *client)
{
	const uint64_t stamp = client->stamp + 1;

	send_heartbeat(client, stamp);
	RUN_UNTIL(client->stamp == stamp || client->refusal != 0);
}

static void
answer(struct client *client, uint64_t revision, enum session_result result)
{
	const struct session_outcome outcome = { DIRECTIVE_POD, "pod", revision, result,
		"no room" };
	struct message message;

	session_put_outcome(&message, &outcome);
	line_send(&client->line, &message);
	beat(client);
}

static void
report(struct client *client, const char *address)
{
	const struct session_report state = { DIRECTIVE_POD, "pod",
		json_pack("{ss}", "address", address) };
	struct message message;

	session_put_report(&message, &state);
	json_decref(state.state);
	line_send(&client->line, &message);
	beat(client);
}

static bool
certify(struct client *client, const char *tenant, const char *address)
{
	struct session_certify request = { .workload = "api", .seconds = 60 };
	const uint32_t answers = client->answers;
	struct buffer der = { 0 };
	struct message message;

	strcpy(request.tenant, tenant);
	address_parse(slice_of(address), &request.address);
	request.key = signers_public(client->key, &der);
	session_put_certify(&message, &request);
	line_send(&client->line, &message);
	buffer_free(&der);
	RUN_UNTIL(client->answers > answers);
	return client->certified;
}

static void
put(enum directive_kind kind, const char *name, size_t size)
{
	static char body[4 << 20];
	const struct directive_order order = { "one", kind, name, .body = { body, size },
		.tenant = kind == DIRECTIVE_POD ? "web.acme" : NULL, .workload = "api" };

	ck_assert_int_eq(directive_put(director.store, &order), 0);
}

static void
withdraw(const char *name)
{
	ck_assert_int_eq(directive_withdraw(director.store, "one", DIRECTIVE_POD, name), 0);
}

static int
copy_directive(const struct directive *directive, void *context)
{
	struct standing *found = context;

	*found = (struct standing){ found->count + 1, directive->state, directive->revision,
		directive->applied, "", "" };
	snprintf(found->why, sizeof(found->why), "%s", directive->why);
	snprintf(found->report, sizeof(found->report), "%.*s", (int)directive->report.length,
	    directive->report.data);
	return 0;
}

static struct standing
pod(void)
{
	struct standing found = { 0 };

	ck_assert_int_eq(
	    directive_each(director.store, "one", DIRECTIVE_POD, "pod", copy_directive, &found), 0);
	return found;
}

static uint32_t
count_news(uint64_t *cursor)
{
	struct standing found = { 0 };

	ck_assert_int_eq(directive_news(director.store, cursor, copy_directive, &found), 0);
	return found.count;
}

static int
copy_presence(const struct presence *presence, void *context)
{
	*(struct presence *)context = *presence;
	return 1;
}

static struct presence
presence_of_one(void)
{
	struct presence found;

	ck_assert_int_eq(presence_each(director.store, "one", copy_presence, &found), 1);
	return found;
}

static void
set_up(void)
{
	struct report faults = { 0 };
	struct buffer why = { 0 };

	signal(SIGPIPE, SIG_IGN);
	ck_assert_int_eq(director_config_read(&director.config, "test", SLICE(CONFIG), &faults), 0);
	signers_start(DIRECTOR_SERVER);
	director.base = event_base_new();
	ck_assert_int_eq(store_open(":memory:", PATIENCE_MS, &director.store, &why), 0);
	ck_assert_int_eq(store_migrate(director.store), 0);
	serving = SSL_CTX_new(TLS_server_method());
	calling = SSL_CTX_new(TLS_client_method());
	ck_assert_int_eq(signer_serve(serving), 0);
	SSL_CTX_set_verify(serving, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_num_tickets(serving, 0);
	hub_start();
	join(&one, "one");
	call_in(&one, "10.1.0.0/24");
}

static void
tear_down(void)
{
	hub_stop();
	forget(&one);
	forget(&two);
	SSL_CTX_free(serving);
	SSL_CTX_free(calling);
	store_close(director.store);
	event_base_free(director.base);
	signers_stop();
}

START_TEST(a_snapshot_goes_by_kind_and_repeats_a_withdrawal_until_it_is_complete)
{
	put(DIRECTIVE_POD, "pod", 1);
	put(DIRECTIVE_POD, "other", 1);
	put(DIRECTIVE_BUNDLE, "bundle", 1);
	put(DIRECTIVE_PROFILE, "profile", 0);
	withdraw("pod");
	withdraw("pod");
	withdraw("none");
	call_in(&one, "10.1.0.0/24");
	ck_assert_str_eq(one.heard, "trust profile bundle other -pod SYNCED ");
	answer(&one, pod().revision - 1, OUTCOME_REMOVED);
	ck_assert_int_eq(pod().state, DIRECTIVE_WITHDRAWING);
	answer(&one, pod().revision, OUTCOME_REMOVED);
	ck_assert_int_eq(pod().state, DIRECTIVE_REMOVED);
	call_in(&one, "10.1.0.0/24");
	ck_assert_str_eq(one.heard, "trust profile bundle other SYNCED ");
}
END_TEST

START_TEST(an_outcome_counts_for_its_revision_and_is_news_once)
{
	uint64_t cursor = 0;

	put(DIRECTIVE_POD, "pod", 1);
	const uint64_t first = pod().revision;

	put(DIRECTIVE_POD, "pod", 2);
	const uint64_t second = pod().revision;

	ck_assert_uint_gt(second, first);
	answer(&one, second + 1, OUTCOME_APPLIED);
	answer(&one, first, OUTCOME_FAILED);
	answer(&one, second, OUTCOME_REMOVED);
	ck_assert_uint_eq(count_news(&cursor), 0);
	answer(&one, first, OUTCOME_APPLIED);
	ck_assert(pod().state == DIRECTIVE_PENDING && pod().applied == first);
	answer(&one, second, OUTCOME_FAILED);
	ck_assert(pod().state == DIRECTIVE_FAILED && strcmp(pod().why, "no room") == 0);
	answer(&one, second, OUTCOME_APPLIED);
	ck_assert(pod().state == DIRECTIVE_APPLIED && pod().applied == second && pod().why[0] == 0);
	ck_assert_uint_eq(count_news(&cursor), 1);
	answer(&one, second, OUTCOME_APPLIED);
	ck_assert_uint_eq(count_news(&cursor), 0);
	ck_assert_int_eq(
	    directive_put(director.store,
	        &(struct directive_order){ "one", DIRECTIVE_POD, "pod", .revision = second }),
	    -ESTALE);
}
END_TEST

START_TEST(a_node_speaks_only_of_its_own_pods_and_addresses)
{
	put(DIRECTIVE_POD, "pod", 1);
	join(&two, "two");
	call_in(&two, "10.2.0.0/24");
	answer(&two, pod().revision, OUTCOME_APPLIED);
	report(&two, "10.2.0.5");
	report(&one, "10.2.0.5");
	ck_assert(pod().state == DIRECTIVE_PENDING && pod().report[0] == '\0');
	ck_assert_ptr_null(strstr(two.heard, "pod"));
	report(&one, "10.1.0.5");
	ck_assert_str_eq(pod().report, "{\"address\":\"10.1.0.5\"}");
	call_in(&one, "10.1.0.0/24");
	ck_assert_str_ne(pod().report, "");
	call_in(&one, "10.3.0.0/24");
	ck_assert_str_eq(pod().report, "");
}
END_TEST

START_TEST(certificates_are_for_pods_that_are_placed_there)
{
	join(&two, "two");
	call_in(&two, "10.2.0.0/24");
	ck_assert(!certify(&one, "web.acme", "10.1.0.5"));
	put(DIRECTIVE_POD, "pod", 1);
	ck_assert(certify(&one, "web.acme", "10.1.0.5"));
	ck_assert(!certify(&one, "web.other", "10.1.0.5"));
	ck_assert(!certify(&one, "web.acme", "10.2.0.5"));
	ck_assert(!certify(&two, "web.acme", "10.2.0.5"));
	withdraw("pod");
	ck_assert(!certify(&one, "web.acme", "10.1.0.5"));
}
END_TEST

START_TEST(a_new_session_brings_no_new_allowance_of_certificates)
{
	director.config.nodes_certificate_rate = 1;
	put(DIRECTIVE_POD, "pod", 1);
	ck_assert(certify(&one, "web.acme", "10.1.0.5"));
	peer_find(SLICE("one"))->account->certificates_paid += (uint64_t)PATIENCE_MS * 10000;
	ck_assert(!certify(&one, "web.acme", "10.1.0.5"));
	call_in(&one, "10.1.0.0/24");
	ck_assert(!certify(&one, "web.acme", "10.1.0.5"));
}
END_TEST

START_TEST(a_flood_is_read_no_further)
{
	const struct peer *peer = peer_find(SLICE("one"));

	director.config.nodes_frame_rate = 1;
	for (uint64_t stamp = 1; stamp <= 1000; stamp++)
		send_heartbeat(&one, stamp);
	RUN_UNTIL(peer->line.paused && one.stamp > 0);
	ck_assert_uint_lt(peer->stamp, 100);
	join(&two, "two");
	call_in(&two, "10.2.0.0/24");
	beat(&two);
	ck_assert_uint_eq(two.refusal, 0);
}
END_TEST

START_TEST(a_slow_node_skips_revisions_and_no_lease_overtakes_a_withdrawal)
{
	const struct peer *peer = peer_find(SLICE("one"));

	put(DIRECTIVE_POD, "pod", 1);
	beat(&one);
	one.heard[0] = '\0';
	line_pause(&one.line, true);
	put(DIRECTIVE_BUNDLE, "bundle", 4 << 20);
	ck_assert_int_eq(deliver_survey(), 0);
	RUN_UNTIL(buffer_length(&peer->line.output) > 0);
	for (uint64_t stamp = 2; stamp < 6; stamp++) {
		put(DIRECTIVE_BUNDLE, "bundle", 4 << 20);
		withdraw("pod");
		send_heartbeat(&one, stamp);
		RUN_UNTIL(peer->lease.stamp == stamp);
	}
	ck_assert_uint_lt(buffer_length(&peer->line.output), 5 << 20);
	line_pause(&one.line, false);
	RUN_UNTIL(one.stamp == 5);
	ck_assert_str_eq(one.heard, "bundle bundle -pod LEASE ");
}
END_TEST

START_TEST(a_node_that_reads_nothing_is_queued_only_so_much)
{
	static const char bytes[SESSION_CONSOLE_MAX];
	struct peer *peer = peer_find(SLICE("one"));
	const struct session_console console = { 1, { bytes, sizeof(bytes) } };
	struct message message;
	int error = 0;

	for (size_t i = 0; error == 0 && i < 1024; i++)
		error = hub_send_console("one", console.id, console.bytes);
	ck_assert(error == -ENOBUFS && peer->state == PEER_LIVE);
	for (size_t i = 0; i < 1024; i++) {
		session_put_console(&message, &console);
		peer_answer(peer, &message);
	}
	ck_assert_uint_lt(buffer_length(&peer->line.output), 5 << 20);
	ck_assert_int_eq(hub_send_console("one", console.id, console.bytes), -ENOTCONN);
}
END_TEST

START_TEST(strangers_displace_only_each_other_and_sessions_are_counted)
{
	int oldest = -1;
	char byte;

	for (size_t i = 0; i <= 512; i++) {
		SSL *tls = SSL_new(serving);
		int pair[2];

		ck_assert(i == 0 || (read(oldest, &byte, 1) < 0 && errno == EAGAIN));
		ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
		SSL_set_fd(tls, pair[0]);
		SSL_set_accept_state(tls);
		hub_accept(pair[0], tls, &(struct address){ 0 });
		if (i == 0)
			oldest = pair[1];
		else
			close(pair[1]);
	}
	ck_assert_int_eq(read(oldest, &byte, 1), 0);
	close(oldest);
	director.config.nodes_sessions = 1;
	join(&two, "two");
	call_in(&two, "10.2.0.0/24");
	ck_assert_uint_eq(two.refusal, REFUSED_UNAVAILABLE);
	beat(&one);
	call_in(&one, "10.1.0.0/24");
	ck_assert_uint_eq(one.refusal, 0);
}
END_TEST

START_TEST(a_lease_is_on_record_first_and_outlasts_its_node)
{
	const int64_t before = store_now(director.store);
	struct presence none;

	beat(&one);
	ck_assert_uint_eq(one.lease_ms, 600000);
	const int64_t overdue = presence_of_one().overdue_ms;

	ck_assert_int_ge(store_now(director.store) - overdue, before + one.lease_ms);
	put(DIRECTIVE_POD, "pod", 1);
	store_begin(director.store);
	ck_assert_int_eq(store_end(director.store, member_revoke(director.store, "one")), 0);
	beat(&one);
	ck_assert_uint_eq(one.refusal, REFUSED_REVOKED);
	ck_assert_uint_eq(pod().count, 0);
	ck_assert(!presence_of_one().connected && presence_of_one().overdue_ms < 0);
	ck_assert_int_eq(presence_each(director.store, NULL, copy_presence, &none), 0);

	/* Another machine takes the name. */
	join(&two, "one");
	call_in(&two, "10.1.0.0/24");
	beat(&two);
	ck_assert_uint_eq(two.lease_ms, 0);
	store_execute(director.store, "UPDATE nodes SET barred = barred - 601000");
	beat(&two);
	ck_assert_uint_eq(two.lease_ms, 600000);
}
END_TEST

START_TEST(the_controller_ends_silent_sessions_and_prunes)
{
	struct controller_turn turn = { director.store, store_now(director.store),
		.everything = true };
	const struct directive_order orphan = { "deleted", DIRECTIVE_BUNDLE, .name = "bundle" };
	struct standing left = { 0 };
	struct store_object placed;

	put(DIRECTIVE_BUNDLE, "bundle", 1);
	put(DIRECTIVE_POD, "pod", 1);
	withdraw("pod");
	answer(&one, pod().revision, OUTCOME_REMOVED);
	ck_assert_int_eq(directive_put(director.store, &orphan), 0);
	ck_assert_int_eq(presence_reconcile(&turn), 0);
	ck_assert(presence_of_one().connected && pod().count == 1);
	store_execute(director.store, "UPDATE nodes SET heard = heard - 600001");
	turn.now += 2 * 3600000;
	ck_assert_int_eq(store_object_init(&placed, "Pod", "acme/prod", "pod"), 0);
	snprintf(placed.owner, sizeof(placed.owner), "%s", one.name);
	ck_assert_int_eq(store_put(director.store, &placed), 0);
	store_object_free(&placed);
	ck_assert_int_eq(presence_reconcile(&turn), 0);
	ck_assert_msg(pod().count == 1, "placement has yet to hear of the pod's end");
	ck_assert_int_eq(store_delete(director.store, "Pod", "acme/prod", "pod"), 0);
	ck_assert_int_eq(presence_reconcile(&turn), 0);
	ck_assert_int_eq(directive_each(director.store, NULL, 0, NULL, copy_directive, &left), 0);
	ck_assert(left.count == 1 && pod().count == 0);
	beat(&one);
	ck_assert_uint_eq(one.refusal, REFUSED_UNAVAILABLE);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(
	    tests, a_snapshot_goes_by_kind_and_repeats_a_withdrawal_until_it_is_complete);
	tcase_add_test(tests, an_outcome_counts_for_its_revision_and_is_news_once);
	tcase_add_test(tests, a_node_speaks_only_of_its_own_pods_and_addresses);
	tcase_add_test(tests, certificates_are_for_pods_that_are_placed_there);
	tcase_add_test(tests, a_new_session_brings_no_new_allowance_of_certificates);
	tcase_add_test(tests, a_flood_is_read_no_further);
	tcase_add_test(tests, a_slow_node_skips_revisions_and_no_lease_overtakes_a_withdrawal);
	tcase_add_test(tests, a_node_that_reads_nothing_is_queued_only_so_much);
	tcase_add_test(tests, strangers_displace_only_each_other_and_sessions_are_counted);
	tcase_add_test(tests, a_lease_is_on_record_first_and_outlasts_its_node);
	tcase_add_test(tests, the_controller_ends_silent_sessions_and_prunes);
}
