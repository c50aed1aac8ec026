/* Writes the bounds that novad would give a helper, so that a test can start it without a node. */
#include <stdio.h>
#include <stdlib.h>

#include "privsep/bounds.h"

int
main(int argc, char **argv)
{
	static struct bounds bounds = { .version = BOUNDS_VERSION };

	if (argc == 4) {
		bounds.hooks = (uint32_t)strtoul(argv[2], NULL, 10);
		snprintf(bounds.cgroup_root, sizeof(bounds.cgroup_root), "%s", argv[3]);
	} else if (argc != 2 || fread(&bounds.vpc, sizeof(bounds.vpc), 1, stdin) != 1) {
		fprintf(stderr, "usage: bounds RUN-DIR (HOOKS-KIND CGROUP-ROOT | <VPC-SETTINGS)\n");
		return 2;
	}
	snprintf(bounds.run_dir, sizeof(bounds.run_dir), "%s", argv[1]);
	/* With no VPCs they are as an earlier novad's, under which the helpers must work too. */
	const size_t size = argc == 4 ? offsetof(struct bounds, vpc) : sizeof(bounds);

	return fwrite(&bounds, size, 1, stdout) == 1 ? 0 : 1;
}
