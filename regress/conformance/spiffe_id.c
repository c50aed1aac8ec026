/*
 * Runs a table of SPIFFE IDs through the parser. After a heading, each line holds an ID, "valid" or
 * "invalid", and the rule that it tests, parted by tabs. No field is trimmed.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/http/syntax.h"
#include "proxy/protocol/spiffe.h"

static bool
run_case(const char *path, size_t number, struct slice line)
{
	struct slice text, label, rule;
	struct spiffe_id id;

	syntax_cut(&line, '\t', &text);
	syntax_cut(&line, '\t', &label);
	syntax_cut(&line, '\n', &rule);

	const char *verdict = spiffe_parse(text, &id) == 0 ? "valid" : "invalid";
	if (slice_equal(label, slice_of(verdict)))
		return true;
	printf("%s:%zu: read as %s, but labelled \"%.*s\" (%.*s)\n", path, number, verdict,
	    (int)label.length, label.data, (int)rule.length, rule.data);
	return false;
}

int
main(int argc, char *argv[])
{
	size_t size = 0, passed = 0, failed = 0;
	char *line = NULL;
	ssize_t length;

	if (argc != 2)
		errx(2, "usage: spiffe_id FILE");

	FILE *file = fopen(argv[1], "re");
	if (file == NULL)
		err(1, "%s", argv[1]);
	for (size_t number = 1; (length = getline(&line, &size, file)) > 0; number++) {
		if (number == 1)
			continue;
		if (run_case(argv[1], number, (struct slice){ line, (size_t)length }))
			passed++;
		else
			failed++;
	}
	if (ferror(file))
		err(1, "%s", argv[1]);
	fclose(file);
	free(line);
	printf("%zu passed, %zu failed\n", passed, failed);
	return passed > 0 && failed == 0 ? 0 : 1;
}
