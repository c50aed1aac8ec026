/* What runtime policy needs of this kernel. Only novad's own trial proves that the hooks deny. */
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "conf/novactl/doctor/doctor.h"
#include "conf/novactl/run/plan.h"

#define BTF "/sys/kernel/btf/vmlinux"

static void
check_cgroups(const struct patient *patient)
{
	char *hierarchy = cgroup_find_hierarchy();

	if (hierarchy != NULL)
		doctor_pass("cgroup2", doctor_text("mounted on %s", hierarchy));
	else
		doctor_lack(patient->config.runtime.cgroup_root[0] != '\0' ? WEIGHT_MISSING
		                                                           : patient->hooks,
		    "cgroup2",
		    "it is not mounted, so runtime policy can bind no pod in this kernel",
		    "boot with systemd.unified_cgroup_hierarchy=1; or, if /sys/fs/cgroup is empty, "
		    "mount -t cgroup2 none /sys/fs/cgroup");
	free(hierarchy);
}

static void
check_btf(enum weight weight)
{
	struct utsname system = { 0 };

	uname(&system);
	if (!host_version_reaches(system.release, 5, 17))
		doctor_lack(weight, "bpf", "the kernel is too old for runtime policy",
		    "boot Linux 6.1 or later");
	else if (access(BTF, F_OK) != 0)
		doctor_lack(weight, "bpf", "there is no " BTF ", for runtime policy",
		    "boot a kernel with CONFIG_DEBUG_INFO_BTF, such as Debian's");
	else
		doctor_pass("bpf", "the kernel has BTF");
}

static enum presence
find_lsm(void)
{
	const char *list = host_read("/sys/kernel/security/lsm");

	if (list == NULL) {
		/* With no securityfs, go by what the kernel was built and booted with. */
		const enum presence built = host_kernel_has("BPF_LSM", NULL);
		const char *line = host_read("/proc/cmdline");

		if (built != HOST_YES || line == NULL)
			return built == HOST_NO ? HOST_NO : HOST_UNKNOWN;
		const char *given = strstr(doctor_text(" %s", line), " lsm=");

		list = given != NULL ? given + strlen(" lsm=") : host_kernel_option("LSM");
		list += list[0] == '"';
		list = doctor_text("%.*s", (int)strcspn(list, " \""), list);
	}
	return host_lists(list, "bpf") ? HOST_YES : HOST_NO;
}

static void
check_hooks(const struct patient *patient)
{
	const enum config_hooks wanted = patient->config.runtime.hooks;
	const enum presence lsm = wanted == CONFIG_HOOKS_FMOD_RET ? HOST_NO : find_lsm();
	const enum presence tracing = wanted == CONFIG_HOOKS_LSM
	    ? HOST_NO
	    : host_kernel_has("DYNAMIC_FTRACE_WITH_DIRECT_CALLS", NULL);

	if (wanted == CONFIG_HOOKS_NONE)
		doctor_lack(patient->hooks, "hooks",
		    "runtime.hooks is none, so only microVMs have their opens and execs judged",
		    "set \"runtime: { hooks: auto }\", and restart novad");
	else if (lsm == HOST_YES)
		doctor_pass("hooks", "BPF LSM is on");
	else if (tracing == HOST_YES)
		doctor_pass("hooks", "the kernel has fmod_ret");
	else if (lsm == HOST_UNKNOWN || tracing == HOST_UNKNOWN)
		doctor_lack(weight_at_most(patient->hooks, WEIGHT_WARNING), "hooks",
		    "cannot tell whether this kernel can judge opens and execs",
		    "mount -t securityfs none /sys/kernel/security, and see that its lsm lists "
		    "bpf");
	else if (wanted == CONFIG_HOOKS_FMOD_RET)
		doctor_lack(patient->hooks, "hooks", "the kernel has no fmod_ret",
		    "boot one with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS, such as Debian's");
	else
		doctor_lack(patient->hooks, "hooks", "BPF LSM is off, so no open or exec is judged",
		    "boot a kernel with CONFIG_BPF_LSM, and add bpf" TO_LSM_LIST);
}

void
check_runtime(const struct patient *patient)
{
	check_cgroups(patient);
	check_btf(patient->hooks);
	check_hooks(patient);
}
