/* What the kernel would make of a seccomp filter. */
#ifndef REGRESS_UNIT_FILTERS_H
#define REGRESS_UNIT_FILTERS_H

#include <linux/seccomp.h>

#include "regress/unit/unit.h"
#include "relay/shim/confine.h"

/* Runs the few instructions that filter.c emits. */
static inline uint32_t
run(const struct filter *filter, const struct syscall_call *call, uint32_t arch)
{
	struct seccomp_data data = { .nr = call->number, .arch = arch };
	uint32_t value = 0;

	memcpy(data.args, call->arguments, sizeof(data.args));
	for (uint32_t i = 0; i < filter->length; i++) {
		const struct sock_filter *step = &filter->code[i];

		if (step->code == (BPF_RET | BPF_K))
			return step->k;
		if (step->code == (BPF_LD | BPF_W | BPF_ABS))
			memcpy(&value, (const char *)&data + step->k, sizeof(value));
		else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
			value &= step->k;
		else if (BPF_OP(step->code) == BPF_JEQ)
			i += value == step->k ? step->jt : step->jf;
		else if (BPF_OP(step->code) == BPF_JGT)
			i += value > step->k ? step->jt : step->jf;
		else
			i += value >= step->k ? step->jt : step->jf;
	}
	ck_abort_msg("the filter ran off its end");
}

#endif
