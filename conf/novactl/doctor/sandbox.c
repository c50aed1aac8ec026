/* What microVMs need, and what namespace sandboxes need beyond the kernel's basics. */
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "conf/novactl/doctor/doctor.h"
#include "privsep/place.h"

static void
check_qemu(enum weight weight)
{
	static const char *const folders[] = { "/usr/bin", "/usr/local/bin", NULL };
	const char *const arguments[] = { host_find(folders, PLACE_QEMU), "--version", NULL };
	const char *said = "there is no " PLACE_QEMU " in /usr/bin or /usr/local/bin";
	struct utsname system = { 0 };

	uname(&system);
	if (strcmp(system.machine, "x86_64") != 0) {
		doctor_lack(weight, "qemu",
		    doctor_text("microVMs need x86_64, and this host is %s", system.machine),
		    "use an x86-64 host, or set \"sandbox: namespace\"");
		return;
	}
	const bool runs = arguments[0] != NULL && host_run(arguments, &said);

	said = doctor_text("%.*s", (int)strcspn(said, "\n"), said);
	if (runs && host_version_reaches(said, 7, 2))
		doctor_pass("qemu", said);
	else
		doctor_lack(weight, "qemu", said, "apt-get install qemu-system-x86 (7.2 or later)");
}

static void
check_image(enum weight weight)
{
	static const char *const files[] = { "guest/vmlinux", "guest/initrd" };
	struct stat status;

	for (size_t i = 0; i < COUNT(files); i++) {
		const char *path = host_helper(files[i]);
		const bool found = stat(path, &status) == 0;

		if (!found || status.st_size == 0) {
			doctor_lack(weight, "guest-image",
			    doctor_text("%s: %s", path, found ? "it is empty" : strerror(errno)),
			    "install the package nova-runtime-guest, or run \"make "
			    "install-guest\"");
			return;
		}
	}
	doctor_pass("guest-image", host_helper("guest"));
}

/* It is never opened: that alone may load a module. */
static void
check_device(enum weight weight, const char *check, const char *path, const char *consequence,
    const char *fix)
{
	struct stat status;

	if (stat(path, &status) == 0 && S_ISCHR(status.st_mode))
		doctor_pass(check, doctor_text("%s is there", path));
	else
		doctor_lack(weight, check, doctor_text("there is no %s%s", path, consequence), fix);
}

static void
check_kvm(const struct patient *patient)
{
	const enum config_accel accel = patient->config.vm.accel;

	if (accel == ACCEL_TCG)
		doctor_lack(weight_at_most(patient->vm, WEIGHT_WARNING), "kvm",
		    "vm.accel is tcg, and emulation is no security boundary",
		    "set \"vm: { accel: kvm }\", on a host with /dev/kvm");
	else
		check_device(weight_at_most(
		                 patient->vm, accel == ACCEL_KVM ? WEIGHT_MISSING : WEIGHT_WARNING),
		    "kvm", "/dev/kvm",
		    accel == ACCEL_KVM ? ", and vm.accel is kvm"
		                       : ", so guests are emulated, which is no security boundary",
		    "turn on virtualisation in the firmware, or nesting in the hypervisor; then "
		    "modprobe kvm_intel or kvm_amd");
}

static void
check_ptrace(const struct patient *patient)
{
	const int64_t scope = host_sysctl("kernel.yama.ptrace_scope");
	const struct config *config = &patient->config;
	enum weight weight = WEIGHT_UNUSED;

	/* Under a director they are enabled, though no tenant may ever have one. */
	if (config->director.server_count > 0 && !config->profiles.require)
		weight = weight_at_most(patient->namespace, WEIGHT_WARNING);
	else if (config->profiles.enabled)
		weight = patient->namespace;
	if (scope <= 1)
		doctor_pass("ptrace", "syscall profiles can read what a pod executes");
	else
		doctor_lack(weight, "ptrace",
		    doctor_text("kernel.yama.ptrace_scope is %jd, so syscall profiles refuse every "
		                "exec in a namespace sandbox",
		        (intmax_t)scope),
		    "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d; from 3, that takes a reboot");
}

void
check_sandboxes(const struct patient *patient)
{
	static const struct kernel_feature capture[] = { { "NF_TABLES", "nf_tables" },
		{ "NFT_LOG", "nft_log" }, { "NFT_TPROXY", "nft_tproxy" },
		{ "NETFILTER_NETLINK_LOG", "nfnetlink_log" }, { 0 } };
	const bool vhost = patient->config.vm.vsock == VSOCK_VHOST;

	check_qemu(patient->vm);
	check_image(patient->vm);
	check_kvm(patient);
	check_device(vhost ? patient->vm : WEIGHT_UNUSED, "vhost-vsock", "/dev/vhost-vsock",
	    vhost ? ", and vm.vsock is vhost" : "; microVMs use hybrid vsock",
	    "modprobe vhost_vsock");
	check_features(weight_at_most(patient->namespace, WEIGHT_WARNING), "capture",
	    "names, UDP and ping in namespace sandboxes", capture);
	check_ptrace(patient);
}
