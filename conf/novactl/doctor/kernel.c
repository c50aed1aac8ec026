/* What every node needs of its kernel, whatever the config. */
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/capability.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "conf/novactl/doctor/doctor.h"

#define FILTERED "if this is a container, let its seccomp profile allow the call"

void
check_features(
    enum weight weight, const char *check, const char *use, const struct kernel_feature *features)
{
	const char *absent = "", *unknown = "";

	for (const struct kernel_feature *each = features; each->option != NULL; each++) {
		const enum presence presence = host_kernel_has(each->option, each->module);

		if (presence == HOST_NO)
			absent = doctor_text("%s CONFIG_%s", absent, each->option);
		else if (presence == HOST_UNKNOWN)
			unknown = doctor_text("%s CONFIG_%s", unknown, each->option);
	}
	if (absent[0] != '\0')
		doctor_lack(weight, check, doctor_text("the kernel lacks%s, for %s", absent, use),
		    "boot a kernel that has them, such as Debian's, with its modules installed");
	else if (unknown[0] != '\0')
		doctor_lack(weight_at_most(weight, WEIGHT_WARNING), check,
		    doctor_text("cannot tell whether the kernel has%s, for %s", unknown, use),
		    "load their modules, or put the kernel's config in /boot");
	else
		doctor_pass(check, doctor_text("for %s", use));
}

static void
check_release(void)
{
	struct utsname system = { 0 };

	uname(&system);
	const char *detail = doctor_text("Linux %s on %s", system.release, system.machine);

	if (host_version_reaches(system.release, 5, 13))
		doctor_pass("kernel", detail);
	else
		doctor_lack(WEIGHT_MISSING, "kernel", detail, "boot Linux 5.13 or later");
}

static void
check_landlock(void)
{
	const long abi =
	    syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	if (abi >= 1)
		doctor_pass("landlock", doctor_text("ABI %ld", abi));
	else if (errno == EOPNOTSUPP)
		doctor_lack(WEIGHT_MISSING, "landlock", "the kernel has it, but it is turned off",
		    "add landlock" TO_LSM_LIST "; then reboot");
	else
		doctor_lack(WEIGHT_MISSING, "landlock",
		    doctor_text("landlock_create_ruleset(2): %s", strerror(errno)),
		    "boot a kernel with CONFIG_SECURITY_LANDLOCK; " FILTERED);
}

static void
check_seccomp(void)
{
	/* The later of the two actions that we use. */
	const uint32_t action = SECCOMP_RET_USER_NOTIF;

	if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0)
		doctor_pass("seccomp", "filters, with notification");
	else
		doctor_lack(WEIGHT_MISSING, "seccomp",
		    doctor_text("seccomp(2): %s", strerror(errno)),
		    "boot a kernel with CONFIG_SECCOMP_FILTER; " FILTERED);
}

static void
check_namespaces(void)
{
	static const char *const kinds[] = { "user", "mnt", "pid", "ipc", "net", "uts", "cgroup" };
	const char *absent = "", *closed = "", *opened = "";

	for (size_t i = 0; i < COUNT(kinds); i++) {
		const char *limit = doctor_text("user.max_%s_namespaces", kinds[i]);

		if (access(doctor_text("/proc/self/ns/%s", kinds[i]), F_OK) != 0) {
			absent = doctor_text("%s %s", absent, kinds[i]);
		} else if (host_sysctl(limit) == 0) {
			closed = doctor_text("%s %s", closed, limit);
			opened = doctor_text("%s %s=16384", opened, limit);
		}
	}
	if (absent[0] != '\0')
		doctor_lack(WEIGHT_MISSING, "namespaces",
		    doctor_text("the kernel has none of these kinds:%s", absent),
		    "mount /proc, or boot a kernel with every kind, such as Debian's");
	else if (closed[0] != '\0')
		doctor_lack(WEIGHT_MISSING, "namespaces",
		    doctor_text("no pod can start while these are 0:%s", closed),
		    doctor_text("sysctl -w%s, and keep that in /etc/sysctl.d", opened));
	else
		doctor_pass("namespaces", "user, mount, PID, IPC, network, UTS and cgroup");
}

/* The bounding set is what root would have here, whoever asks. */
static void
check_capabilities(void)
{
	static const cap_value_t needed[] = { CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH,
		CAP_KILL, CAP_SETGID, CAP_SETUID, CAP_SETPCAP, CAP_NET_BIND_SERVICE, CAP_NET_ADMIN,
		CAP_NET_RAW, CAP_SYS_CHROOT, CAP_SYS_ADMIN };
	const char *absent = "";

	for (size_t i = 0; i < COUNT(needed); i++) {
		char *name = cap_to_name(needed[i]);

		if (cap_get_bound(needed[i]) != 1)
			absent = doctor_text("%s %s", absent, name != NULL ? name : "?");
		cap_free(name);
	}
	if (absent[0] == '\0')
		doctor_pass("capabilities", "root has those that jails and sandboxes need");
	else
		doctor_lack(WEIGHT_MISSING, "capabilities",
		    doctor_text("root here lacks%s", absent),
		    "run on the host itself, or give the container these capabilities");
}

void
check_kernel(void)
{
	check_release();
	check_landlock();
	check_seccomp();
	check_namespaces();
	check_capabilities();
}
