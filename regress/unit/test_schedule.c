/* The scheduler, on a fleet that does at once what it is told. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/place/schedule.h"
#include "regress/unit/unit.h"

#define NODES_MAX 8
#define WORKLOADS_MAX 6
#define PODS_MAX 256

static struct fleet {
	struct schedule_node nodes[NODES_MAX];
	struct schedule_workload workloads[WORKLOADS_MAX];
	struct pod_template templates[WORKLOADS_MAX];
	struct schedule_pod pods[WORKLOADS_MAX][PODS_MAX];
	enum schedule_lack lacks[WORKLOADS_MAX];
	size_t node_count, workload_count, starts_max;
	char done[4096]; /* the last step, such as "+a -b !c": started, stopped, forgotten */
} fleet;

static json_t *
parse(const char *text)
{
	static json_t *kept;
	json_t *json = json_loads(text, 0, NULL);

	ck_assert_msg(json != NULL, "%s", text);
	kept = kept != NULL ? kept : json_array();
	json_array_append_new(kept, json);
	return json;
}

/* They are named a, b, c and so on, and each has room for so many pods of the usual size. */
static void
add_nodes(size_t count, int64_t room)
{
	static const char *const names[NODES_MAX] = { "a", "b", "c", "d", "e", "f", "g", "h" };

	for (; count > 0; count--, fleet.node_count++)
		fleet.nodes[fleet.node_count] = (struct schedule_node){
			.name = names[fleet.node_count],
			.reserved = "",
			.open = true,
			.capable = true,
			.has_vm = true,
			.capacity = { room * 1000, room * 640, 100 },
			.overhead = 128,
			.images = parse("{\"web\": true}"),
		};
}

static void
revise(size_t index, const char *spec)
{
	struct schedule_workload *workload = &fleet.workloads[index];
	struct pod_template *wanted = &fleet.templates[index], old = *wanted;

	ck_assert_msg(template_load(parse(spec), wanted), "%s", spec);
	for (size_t i = 0; i < workload->pod_count; i++)
		fleet.pods[index][i].current &= strcmp(old.digest, wanted->digest) == 0;
	template_free(&old);
	workload->pod_template = wanted;
	workload->replicas = wanted->replicas;
}

static size_t
add_workload(const char *organization, const char *spec)
{
	fleet.workloads[fleet.workload_count].organization = organization;
	revise(fleet.workload_count, spec);
	return fleet.workload_count++;
}

static void
take_action(const struct schedule_action *action, struct schedule_pod *flat, bool *forgotten)
{
	struct schedule_workload *workload = &fleet.workloads[action->workload];
	const struct placed_spec *run = &fleet.templates[action->workload].run;
	const bool starts = action->verb == SCHEDULE_START;
	const size_t node = starts ? action->subject : flat[action->subject].node;

	sprintf(fleet.done + strlen(fleet.done), "%s%c%s", fleet.done[0] != '\0' ? " " : "",
	    "+-!"[action->verb], node != SCHEDULE_NONE ? fleet.nodes[node].name : "?");
	if (starts)
		fleet.pods[action->workload][workload->pod_count++] =
		    (struct schedule_pod){ .node = node,
			    .cpus = run->cpus,
			    .memory = run->memory,
			    .current = true,
			    .fenced = run->fenced };
	else if (action->verb == SCHEDULE_STOP)
		fleet.pods[action->workload][action->subject - workload->first_pod].stopping = true;
	else
		forgotten[action->subject] = true;
}

static const char *
step(void)
{
	static struct schedule_pod flat[WORKLOADS_MAX * PODS_MAX];
	bool forgotten[COUNT(flat)] = { 0 };
	size_t count = 0, before[WORKLOADS_MAX] = { 0 };
	struct arena arena = { 0 };

	for (size_t i = 0; i < fleet.workload_count; i++) {
		fleet.workloads[i].first_pod = count;
		before[i] = fleet.workloads[i].pod_count;
		memcpy(flat + count, fleet.pods[i], before[i] * sizeof(*flat));
		count += before[i];
	}
	const struct schedule plan = schedule_make(
	    &(struct schedule_input){ fleet.nodes, fleet.workloads, flat, fleet.node_count,
	        fleet.workload_count, fleet.starts_max != 0 ? fleet.starts_max : 100 },
	    &arena);

	fleet.done[0] = '\0';
	for (size_t i = 0; i < plan.action_count; i++)
		take_action(&plan.actions[i], flat, forgotten);
	for (size_t i = 0; i < fleet.workload_count; i++) {
		struct schedule_workload *workload = &fleet.workloads[i];
		size_t kept = 0;

		for (size_t j = 0; j < workload->pod_count; j++) {
			if (j >= before[i] || !forgotten[workload->first_pod + j])
				fleet.pods[i][kept++] = fleet.pods[i][j];
		}
		workload->pod_count = kept;
		fleet.lacks[i] = plan.lacks[i];
	}
	arena_free(&arena);
	return fleet.done;
}

/* Every pod becomes ready, or ends. */
static void
obey(void)
{
	for (size_t i = 0; i < fleet.workload_count; i++) {
		for (struct schedule_pod *pod = fleet.pods[i];
		     pod < fleet.pods[i] + fleet.workloads[i].pod_count; pod++) {
			pod->ready = !pod->stopping;
			pod->ended = pod->stopping && !pod->lost;
		}
	}
}

static const char *
next(void)
{
	obey();
	return step();
}

static void
set_lost(size_t node, bool lost)
{
	fleet.nodes[node].open = !lost;
	for (size_t i = 0; i < fleet.workload_count; i++) {
		for (size_t j = 0; j < fleet.workloads[i].pod_count; j++) {
			if (fleet.pods[i][j].node == node)
				fleet.pods[i][j].lost = lost;
		}
	}
}

#define WEB(more) "{\"image\": \"web\"" more "}"
#define REPLICAS(count) ", \"replicas\": " #count
#define NEWER ", \"command\": [\"newer\"]"
#define FENCED ", \"fencing\": true"

START_TEST(replicas_spread_over_three_nodes_and_leave_the_rest_to_others)
{
	add_nodes(5, 4);
	add_workload("acme", WEB(REPLICAS(5)));
	ck_assert_str_eq(step(), "+a +b +c +a +b");
	ck_assert_str_eq(next(), "");
	revise(0, WEB(REPLICAS(13)));
	ck_assert_str_eq(next(), "+c +a +b +c +a +b +c +d");
}
END_TEST

START_TEST(a_node_runs_one_organisation_until_its_last_pod_has_ended)
{
	add_nodes(2, 4);
	add_workload("acme", WEB());
	add_workload("acme", WEB());
	add_workload("bolt", WEB());
	add_workload("cole", WEB());
	ck_assert_str_eq(step(), "+a +a +b");
	ck_assert_int_eq(fleet.lacks[3], LACK_ROOM);
	fleet.workloads[2].replicas = 0;
	ck_assert_str_eq(next(), "-b");
	ck_assert_str_eq(step(), "");
	ck_assert_str_eq(next(), "!b +b");
}
END_TEST

START_TEST(a_reserved_node_is_its_organisations_alone_and_is_used_first)
{
	add_nodes(2, 4);
	fleet.nodes[1].reserved = "acme";
	add_workload("acme", WEB());
	add_workload("bolt", WEB(REPLICAS(2)));
	ck_assert_str_eq(step(), "+b +a +a");
}
END_TEST

START_TEST(overhead_counts_only_for_microvms)
{
	add_nodes(1, 8);
	fleet.nodes[0].capacity.memory = 3 * 512;
	add_workload("acme", WEB(REPLICAS(3)));
	ck_assert_str_eq(step(), "+a +a");
	ck_assert_int_eq(fleet.lacks[0], LACK_ROOM);
	fleet.nodes[0].has_vm = false;
	ck_assert_str_eq(next(), "+a");
}
END_TEST

START_TEST(processors_and_the_count_of_pods_are_room_too)
{
	add_nodes(1, 8);
	fleet.nodes[0].capacity = (struct schedule_room){ 5000, 1 << 20, 3 };
	add_workload("acme", WEB(REPLICAS(4) ", \"size\": {\"cpus\": 2}"));
	ck_assert_str_eq(step(), "+a +a");
	fleet.nodes[0].capacity.cpu_millis = 64000;
	ck_assert_str_eq(next(), "+a");
}
END_TEST

START_TEST(the_lack_is_that_of_the_node_that_came_nearest)
{
	struct schedule_node *node = &fleet.nodes[0];

	add_workload("acme",
	    "{\"image\": \"app:v1\", \"sandbox\": \"vm\", \"nodeSelector\": {\"zone\": \"x\"},"
	    " \"vpc\": {\"name\": \"prod\"}}");
	add_nodes(2, 0);
	fleet.nodes[1].open = node->capable = node->has_vm = false;
	node->requires_profiles = true;
	node->images = parse("{\"bolt/app\": true}");
	for (enum schedule_lack lack = LACK_NODE; lack < LACKS; lack++) {
		ck_assert_str_eq(step(), "");
		ck_assert_int_eq(fleet.lacks[0], lack);
		node->capable = true;
		node->labels = lack >= LACK_MATCH ? parse("{\"zone\": \"x\"}") : NULL;
		node->has_vm = lack >= LACK_VM;
		node->has_vpc = lack >= LACK_VPC;
		node->images = lack >= LACK_IMAGE ? parse("{\"acme/app\": true}") : node->images;
		fleet.workloads[0].has_profile = lack >= LACK_PROFILE;
		if (lack >= LACK_ROOM)
			node->capacity = (struct schedule_room){ 1000, 640, 1 };
	}
	fleet.workloads[0].addresses = 1;
	ck_assert_str_eq(step(), "+a");
	ck_assert_int_eq(fleet.lacks[0], LACK_NONE);
}
END_TEST

START_TEST(names_and_a_fixed_address_choose_the_node)
{
	add_nodes(3, 4);
	prefix_parse(slice_of("10.0.1.0/24"), &fleet.nodes[1].subnet);
	add_workload("acme", WEB(", \"nodes\": [\"C\"]"));
	add_workload("acme", WEB(", \"ip\": \"10.0.1.9\""));
	ck_assert_str_eq(step(), "+c +b");
	revise(1, WEB(NEWER ", \"ip\": \"10.0.1.9\""));
	ck_assert_str_eq(next(), "-b");
	ck_assert_str_eq(next(), "!b +b");
}
END_TEST

START_TEST(scaling_down_takes_the_unready_and_then_the_crowded)
{
	add_nodes(3, 4);
	add_workload("acme", WEB(REPLICAS(4)));
	ck_assert_str_eq(step(), "+a +b +c +a");
	obey();
	fleet.pods[0][1].ready = false;
	revise(0, WEB(REPLICAS(2)));
	ck_assert_str_eq(step(), "-b -a");
}
END_TEST

START_TEST(an_update_stops_an_old_pod_only_when_a_new_one_serves)
{
	add_nodes(2, 4);
	add_workload("acme", WEB(REPLICAS(2)));
	step();
	revise(0, WEB(REPLICAS(2) NEWER));
	ck_assert_str_eq(next(), "+a");
	ck_assert_str_eq(step(), "");
	ck_assert_str_eq(next(), "-a +b");
	ck_assert_str_eq(next(), "!a -b");
	ck_assert_str_eq(next(), "!b");
	ck_assert_str_eq(next(), "");
}
END_TEST

START_TEST(an_update_that_fails_can_be_taken_back_without_touching_the_old_pods)
{
	add_nodes(2, 4);
	add_workload("acme", WEB(REPLICAS(2)));
	step();
	revise(0, WEB(REPLICAS(2) NEWER));
	ck_assert_str_eq(next(), "+a");
	revise(0, WEB(REPLICAS(2)));
	fleet.pods[0][0].current = fleet.pods[0][1].current = true;
	ck_assert_str_eq(step(), "-a");
	ck_assert(fleet.pods[0][2].stopping);
}
END_TEST

START_TEST(on_a_full_node_an_update_goes_one_pod_at_a_time)
{
	add_nodes(1, 2);
	add_workload("acme", WEB(REPLICAS(2)));
	step();
	revise(0, WEB(REPLICAS(2) NEWER));
	ck_assert_str_eq(next(), "-a");
	ck_assert_str_eq(step(), "");
	ck_assert_str_eq(next(), "!a +a");
	ck_assert_str_eq(step(), "");
	ck_assert_int_eq(fleet.lacks[0], LACK_NONE);
	ck_assert_str_eq(next(), "-a");
}
END_TEST

#define IN_VPC(subnet) ", \"vpc\": {\"name\": \"prod\", \"subnet\": \"" subnet "\"}"

START_TEST(a_pod_in_a_vpc_needs_a_node_with_vpcs_and_an_address)
{
	add_nodes(2, 8);
	add_workload("acme", WEB(REPLICAS(3) IN_VPC("a")));
	fleet.workloads[0].addresses = 2;
	ck_assert_str_eq(step(), "");
	ck_assert_int_eq(fleet.lacks[0], LACK_VPC);
	fleet.nodes[1].has_vpc = true;
	ck_assert_str_eq(step(), "+b +b");
	ck_assert_int_eq(fleet.lacks[0], LACK_ADDRESS);
}
END_TEST

START_TEST(in_a_full_subnet_an_old_pod_goes_first_only_if_that_frees_an_address)
{
	add_nodes(1, 8);
	fleet.nodes[0].has_vpc = true;
	add_workload("acme", WEB(IN_VPC("a")));
	fleet.workloads[0].addresses = 1;
	step();
	fleet.workloads[0].addresses = 0;
	revise(0, WEB(IN_VPC("b")));
	ck_assert_str_eq(next(), "");
	ck_assert_int_eq(fleet.lacks[0], LACK_ADDRESS);
	revise(0, WEB(IN_VPC("a") NEWER));
	fleet.pods[0][0].frees_address = true;
	ck_assert_str_eq(next(), "-a");
}
END_TEST

START_TEST(an_update_that_fits_nowhere_stops_nothing)
{
	add_nodes(1, 2);
	add_workload("acme", WEB(FENCED));
	step();
	revise(0, "{\"image\": \"missing\"" FENCED "}");
	ck_assert_str_eq(next(), "");
	ck_assert_int_eq(fleet.lacks[0], LACK_IMAGE);
	revise(0, WEB(", \"size\": {\"cpus\": 3}"));
	ck_assert_str_eq(next(), "");
	ck_assert_int_eq(fleet.lacks[0], LACK_ROOM);
}
END_TEST

START_TEST(a_fenced_pod_ends_before_its_successor_starts)
{
	add_nodes(2, 4);
	add_workload("acme", WEB(FENCED));
	step();
	/* The pod's own fence holds, though the new spec has none. */
	revise(0, WEB());
	ck_assert_str_eq(next(), "-a");
	ck_assert_str_eq(step(), "");
	ck_assert_str_eq(next(), "!a +a");
}
END_TEST

START_TEST(a_lost_fenced_pod_is_not_kept_if_its_return_would_make_one_too_many)
{
	add_nodes(2, 1);
	add_workload("acme", WEB(FENCED REPLICAS(2)));
	ck_assert_str_eq(step(), "+a +b");
	set_lost(0, true);
	ck_assert_str_eq(next(), "");
	fleet.pods[0][1].stopping = true;
	add_nodes(1, 1);
	ck_assert_str_eq(step(), "+c !a");
}
END_TEST

START_TEST(a_fenced_pod_on_a_deleted_node_is_waited_for)
{
	add_nodes(2, 4);
	add_workload("acme", WEB(FENCED));
	step();
	fleet.pods[0][0].node = SCHEDULE_NONE;
	ck_assert_str_eq(step(), "");
	fleet.pods[0][0].lost = true;
	ck_assert_str_eq(step(), "+a !?");
}
END_TEST

START_TEST(a_drained_node_keeps_its_pods_until_they_have_somewhere_to_go)
{
	add_nodes(1, 4);
	add_workload("acme", WEB());
	step();
	fleet.nodes[0].draining = true;
	ck_assert_str_eq(next(), "");
	ck_assert_int_eq(fleet.lacks[0], LACK_NODE);
	add_nodes(1, 4);
	ck_assert_str_eq(next(), "+b");
	ck_assert_str_eq(next(), "-a");
}
END_TEST

START_TEST(a_lost_pod_is_given_up_only_for_another)
{
	add_nodes(1, 4);
	add_workload("acme", WEB(REPLICAS(2)));
	step();
	set_lost(0, true);
	ck_assert_str_eq(next(), "");
	set_lost(0, false);
	ck_assert_str_eq(next(), "");
	set_lost(0, true);
	add_nodes(1, 1);
	ck_assert_str_eq(next(), "+b !a");
	fleet.workloads[0].replicas = 0;
	ck_assert_str_eq(next(), "-b !a");
}
END_TEST

START_TEST(a_step_starts_no_more_than_it_may)
{
	fleet.starts_max = 2;
	add_nodes(1, 8);
	add_workload("acme", WEB(REPLICAS(3)));
	ck_assert_str_eq(step(), "+a +a");
	ck_assert_int_eq(fleet.lacks[0], LACK_NONE);
	ck_assert_str_eq(step(), "+a");
}
END_TEST

START_TEST(a_lack_that_is_known_is_not_looked_into)
{
	add_nodes(1, 4);
	add_workload("acme", WEB());
	fleet.workloads[0].known_lack = LACK_IMAGE;
	ck_assert_str_eq(step(), "");
	ck_assert_int_eq(fleet.lacks[0], LACK_IMAGE);
}
END_TEST

static void
check_nodes(void)
{
	for (size_t node = 0; node < fleet.node_count; node++) {
		const char *organization = NULL;
		int64_t cpus = 0;

		for (size_t i = 0; i < fleet.workload_count; i++) {
			for (size_t j = 0; j < fleet.workloads[i].pod_count; j++) {
				if (fleet.pods[i][j].node != node)
					continue;
				ck_assert(organization == NULL ||
				    organization == fleet.workloads[i].organization);
				organization = fleet.workloads[i].organization;
				cpus += fleet.pods[i][j].cpus;
			}
		}
		ck_assert_int_le(cpus * 1000, fleet.nodes[node].capacity.cpu_millis);
	}
}

static void
disturb(unsigned *seed)
{
	const size_t node = rand_r(seed) % fleet.node_count;
	const size_t index = rand_r(seed) % fleet.workload_count;
	char spec[200];

	/* The first workload is fenced, and always wants one. */
	sprintf(spec, WEB(", \"replicas\": %d, \"command\": [\"%d\"], \"fencing\": %s"),
	    index == 0 ? 1 : rand_r(seed) % 4, rand_r(seed) % 2, index == 0 ? "true" : "false");
	switch (rand_r(seed) % 6) {
	case 0:
		set_lost(node, fleet.nodes[node].open);
		break;
	case 1:
		fleet.nodes[node].draining ^= true;
		break;
	case 2:
		revise(index, spec);
		break;
	default:
		obey();
	}
}

START_TEST(whatever_happens_no_rule_is_broken_and_the_fleet_comes_to_rest)
{
	unsigned seed = _i;
	int steps = 0;

	add_nodes(8, 4);
	add_workload("acme", WEB(FENCED));
	add_workload("acme", WEB(REPLICAS(3)));
	add_workload("bolt", WEB(REPLICAS(2)));
	for (int i = 0; i < 400; i++) {
		disturb(&seed);
		step();
		check_nodes();
		ck_assert_uint_le(fleet.workloads[0].pod_count, 1);
	}
	for (size_t node = 0; node < fleet.node_count; node++) {
		set_lost(node, false);
		fleet.nodes[node].draining = false;
	}
	while (next()[0] != '\0')
		ck_assert_int_lt(++steps, 20);
	for (size_t i = 0; i < fleet.workload_count; i++) {
		ck_assert_uint_eq(fleet.workloads[i].pod_count, fleet.workloads[i].replicas);
		for (size_t j = 0; j < fleet.workloads[i].pod_count; j++)
			ck_assert(fleet.pods[i][j].current);
	}
}
END_TEST

static void
clear_fleet(void)
{
	for (size_t i = 0; i < fleet.workload_count; i++)
		template_free(&fleet.templates[i]);
	memset(&fleet, 0, sizeof(fleet));
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, clear_fleet);
	tcase_add_test(tests, replicas_spread_over_three_nodes_and_leave_the_rest_to_others);
	tcase_add_test(tests, a_node_runs_one_organisation_until_its_last_pod_has_ended);
	tcase_add_test(tests, a_reserved_node_is_its_organisations_alone_and_is_used_first);
	tcase_add_test(tests, overhead_counts_only_for_microvms);
	tcase_add_test(tests, processors_and_the_count_of_pods_are_room_too);
	tcase_add_test(tests, the_lack_is_that_of_the_node_that_came_nearest);
	tcase_add_test(tests, names_and_a_fixed_address_choose_the_node);
	tcase_add_test(tests, scaling_down_takes_the_unready_and_then_the_crowded);
	tcase_add_test(tests, an_update_stops_an_old_pod_only_when_a_new_one_serves);
	tcase_add_test(tests, an_update_that_fails_can_be_taken_back_without_touching_the_old_pods);
	tcase_add_test(tests, on_a_full_node_an_update_goes_one_pod_at_a_time);
	tcase_add_test(tests, a_pod_in_a_vpc_needs_a_node_with_vpcs_and_an_address);
	tcase_add_test(tests, in_a_full_subnet_an_old_pod_goes_first_only_if_that_frees_an_address);
	tcase_add_test(tests, an_update_that_fits_nowhere_stops_nothing);
	tcase_add_test(tests, a_fenced_pod_ends_before_its_successor_starts);
	tcase_add_test(tests, a_lost_fenced_pod_is_not_kept_if_its_return_would_make_one_too_many);
	tcase_add_test(tests, a_fenced_pod_on_a_deleted_node_is_waited_for);
	tcase_add_test(tests, a_drained_node_keeps_its_pods_until_they_have_somewhere_to_go);
	tcase_add_test(tests, a_lost_pod_is_given_up_only_for_another);
	tcase_add_test(tests, a_step_starts_no_more_than_it_may);
	tcase_add_test(tests, a_lack_that_is_known_is_not_looked_into);
	tcase_add_loop_test(
	    tests, whatever_happens_no_rule_is_broken_and_the_fleet_comes_to_rest, 0, 20);
}
