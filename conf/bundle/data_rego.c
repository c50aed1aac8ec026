#include "conf/bundle/data.h"

/* The assembler looks for the file from the top of the tree, where make runs. */
__asm__(".pushsection .rodata.rego, \"a\"\n"
        ".global data_rego_text\n"
        "data_rego_text: .incbin \"conf/bundle/authz.rego\"\n"
        ".byte 0\n"
        ".popsection");

extern const char data_rego_text[];

struct slice
data_rego(void)
{
	return (struct slice){ data_rego_text, strlen(data_rego_text) };
}
