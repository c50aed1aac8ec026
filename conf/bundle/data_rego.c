/* A bundle's authz.rego is the modules of conf/bundle/rego, joined under the head of the first. */
#include "conf/bundle/data.h"
#include "privsep/slice.h"

#define HEAD_END "import rego.v1\n"

/* The assembler looks for the files from the top of the tree, where make runs. */
#define MODULE(name) ".incbin \"conf/bundle/rego/" name ".rego\"\n.byte 0\n"

/* clang-format off */
__asm__(".pushsection .rodata.rego, \"a\"\n"
        ".global data_rego_modules\n"
        "data_rego_modules:\n"
        MODULE("authz") MODULE("egress") MODULE("ingress")
        MODULE("verdict") MODULE("path") MODULE("address")
        ".byte 0\n"
        ".popsection");
/* clang-format on */

/* Strings, one after another, of which the last is empty. */
extern const char data_rego_modules[];

int
data_append_rego(struct buffer *text)
{
	const char *module = data_rego_modules;

	buffer_append_slice(text, slice_of(module));
	while (*(module += strlen(module) + 1) != '\0') {
		const char *head_end = strstr(module, HEAD_END);

		if (head_end == NULL)
			return -EINVAL;
		buffer_append_slice(text, slice_of(head_end + strlen(HEAD_END)));
	}
	return text->failed ? -ENOMEM : 0;
}
