#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/findings/write.h"
#include "conf/novactl/findings_table.h"
#include "conf/runtime/set.h"
#include "privsep/log.h"

/* The target, which can be long, follows these. */
static const char *const titles[FINDINGS_COLUMNS] = { "LAST SEEN", "COUNT", "VERDICT", "TENANT",
	"POD", "POLICY", "BEHAVIOR" };

struct row {
	const struct finding *finding;
	size_t place;
};

struct cells {
	char time[FINDING_TIME_SIZE], count[24];
	const char *texts[FINDINGS_COLUMNS];
};

static int
oldest_first(const void *one, const void *other)
{
	const struct row *first = one, *second = other;
	const uint64_t before = finding_facts(first->finding)->last_ms,
	               after = finding_facts(second->finding)->last_ms;

	if (before != after)
		return before < after ? -1 : 1;
	return first->place < second->place ? -1 : 1;
}

static void
fill(struct cells *cells, const struct finding *finding)
{
	const struct finding_facts *facts = finding_facts(finding);
	const char *const texts[FINDINGS_COLUMNS] = { finding_format_time(
		                                          facts->last_ms, cells->time),
		cells->count, finding_verdict(finding), finding_text(finding, FINDING_TENANT),
		finding_text(finding, FINDING_POD), finding_text(finding, FINDING_POLICY),
		runtime_behavior_name(facts->behavior) };

	snprintf(cells->count, sizeof(cells->count), "%" PRIu64, facts->count);
	for (size_t i = 0; i < FINDINGS_COLUMNS; i++)
		cells->texts[i] = texts[i][0] != '\0' ? texts[i] : "-";
}

static void
widen(struct findings_table *table, const char *const *texts)
{
	for (size_t i = 0; i < FINDINGS_COLUMNS; i++) {
		if (strlen(texts[i]) > table->widths[i])
			table->widths[i] = strlen(texts[i]);
	}
}

static void
print_cells(const struct findings_table *table, const char *const *texts)
{
	for (size_t i = 0; i < FINDINGS_COLUMNS; i++)
		printf("%-*s  ", (int)table->widths[i], texts[i]);
}

static void
print_target(const struct finding *finding)
{
	const struct finding_facts *facts = finding_facts(finding);
	const char *target = finding_text(finding, FINDING_TARGET);
	const char *host = finding_text(finding, FINDING_HOST);
	const char *arguments = finding_text(finding, FINDING_ARGUMENTS);
	const char *command = finding_text(finding, FINDING_COMMAND);
	const char *transport = finding_text(finding, FINDING_TRANSPORT);

	fputs(target[0] != '\0' ? target : "(unreadable)", stdout);
	if (facts->behavior == BEHAVIOR_PROTOCOL)
		printf(" to %s", host[0] != '\0' ? host : finding_text(finding, FINDING_ADDRESS));
	if (facts->port != 0)
		printf(" port %u", facts->port);
	if (transport[0] != '\0')
		printf(" (%s)", transport);
	if (arguments[0] != '\0')
		printf(" (%s)", arguments);
	else if (command[0] != '\0')
		printf(" (by %s)", command);
	putchar('\n');
}

static void
print_table(struct findings_table *table, const struct row *rows, size_t count)
{
	struct cells cells;

	widen(table, titles);
	for (size_t i = 0; i < count; i++) {
		fill(&cells, rows[i].finding);
		widen(table, cells.texts);
	}
	if (!table->headed && (count > 0 || !table->endless)) {
		print_cells(table, titles);
		puts("TARGET");
		table->headed = true;
	}
	for (size_t i = 0; i < count; i++) {
		fill(&cells, rows[i].finding);
		print_cells(table, cells.texts);
		print_target(rows[i].finding);
	}
}

static void
print_json(const struct findings_table *table, const struct row *rows, size_t count)
{
	if (!table->endless)
		fputs(count > 0 ? "[\n" : "[", stdout);
	for (size_t i = 0; i < count; i++) {
		struct buffer line = { 0 };

		finding_write_line(&line, rows[i].finding);
		if (buffer_printf(&line, "%s\n", !table->endless && i + 1 < count ? "," : "") != 0)
			log_fatal("out of memory");
		fwrite(buffer_slice(&line).data, 1, buffer_length(&line), stdout);
		buffer_free(&line);
	}
	if (!table->endless)
		puts("]");
}

void
findings_table_print(struct findings_table *table, const struct pile *findings)
{
	struct row *rows = calloc(findings->entries.count + 1, sizeof(*rows));
	size_t count = 0;

	if (rows == NULL)
		log_fatal("out of memory");
	PILE_FOREACH (entry, findings) {
		rows[count] = (struct row){ entry->finding, count };
		count++;
	}
	qsort(rows, count, sizeof(*rows), oldest_first);
	if (table->json)
		print_json(table, rows, count);
	else
		print_table(table, rows, count);
	free(rows);
}
