#include <seccomp.h>

#include "conf/profile/oci.h"

const struct oci_machine *
oci_machine(void)
{
	static const struct oci_machine machines[] = {
		{ SCMP_ARCH_X86_64, "amd64", "SCMP_ARCH_X86_64" },
		{ SCMP_ARCH_AARCH64, "arm64", "SCMP_ARCH_AARCH64" },
		{ SCMP_ARCH_RISCV64, "riscv64", "SCMP_ARCH_RISCV64" },
		{ 0, "", "" },
	};
	const struct oci_machine *machine = machines;

	while (machine->token != 0 && machine->token != seccomp_arch_native())
		machine++;
	return machine;
}
