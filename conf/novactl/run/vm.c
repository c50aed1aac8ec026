#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/novactl/run/vm.h"
#include "privsep/place.h"

#define QEMU PLACE_QEMU
#define KVM "/dev/kvm"
#define JAIL_START_MS 30000

/* The channel of the host's launcher. The jail lasts while it is open. */
static struct channel jail = { .fd = -1 };
static struct message guest_steps;
static const char *token = "";

static const char *
find_qemu(void)
{
	static const char *const paths[] = { "/usr/bin/" QEMU, "/usr/local/bin/" QEMU };

	for (size_t i = 0; i < COUNT(paths); i++) {
		if (access(paths[i], X_OK) == 0)
			return paths[i];
	}
	run_fail("the vm sandbox needs " QEMU " in /usr/bin or /usr/local/bin; install "
	         "qemu-system-x86, or use --sandbox namespace");
}

/* Returns the folder of the helpers, which holds the guest's image. */
static char *
find_image(void)
{
	static const char *const files[] = { "guest/vmlinux", "guest/initrd" };
	char *wanted = launcher_helper(""), *folder = realpath(wanted, NULL);

	if (folder == NULL)
		run_fail("cannot find %s: %s", wanted, strerror(errno));
	free(wanted);
	for (size_t i = 0; i < COUNT(files); i++) {
		char *path = run_format("%s/%s", folder, files[i]);

		if (access(path, R_OK) != 0)
			run_fail(
			    "the vm sandbox has no guest image: %s: %s; \"make guest\" builds it "
			    "and \"make install\" installs it, or use --sandbox namespace",
			    path, strerror(errno));
		free(path);
	}
	return folder;
}

/* Whether it works is for QEMU to find out. */
static bool
tries_kvm(const struct run_pod *pod)
{
	struct stat status;

	if (pod->vm.accel == ACCEL_TCG)
		return false;
	const bool present = stat(KVM, &status) == 0 && S_ISCHR(status.st_mode);
	if (!present && pod->vm.accel == ACCEL_KVM)
		run_fail("novad.yaml asks for KVM, and this host has no " KVM
		         "; \"vm: { accel: tcg }\" emulates a machine");
	return present;
}

static int
seal_jail(const struct run_options *options, const struct run_pod *pod)
{
	char *helpers = find_image(), *folder = realpath(pod->folder, NULL);
	struct message spec, steps;
	struct layout layout = { .message = &spec };

	if (folder == NULL)
		run_fail("cannot find the pod's folder %s: %s", pod->folder, strerror(errno));
	message_start(&spec, LAUNCH_SPEC);
	message_put_string(&spec, folder);
	message_put_string(&spec, pod->name);
	message_put_address(&spec, &(struct address){ { [10] = 0xff, 0xff, 127, 0, 0, 2 } });
	message_put_string(&spec, "/");
	message_put_number(&spec, 1);
	message_put_string(&spec, LAUNCH_VMM_HELPERS "/nova-vmm");
	message_put_number(&spec, 0);
	layout_put_programs(&spec, pod);
	layout_add(&layout, STEP_SYSTEM, LAUNCH_VMM_HELPERS, helpers);
	layout_add(&layout, STEP_SYSTEM, LAUNCH_VMM_POD, folder);
	layout_add(&layout, STEP_DEVICE, "/dev/null", "/dev/null");
	layout_add(&layout, STEP_DEVICE, "/dev/urandom", "/dev/urandom");
	if (tries_kvm(pod))
		layout_add(&layout, STEP_NODE, KVM, KVM);
	message_start(&steps, LAUNCH_SPEC);
	message_start(&guest_steps, LAUNCH_SPEC);
	layout_put(&steps, options, pod);
	vm_divide_steps(&steps, options, &spec, &guest_steps);
	message_free(&steps);
	free(helpers);
	free(folder);
	return launcher_seal(&spec);
}

pid_t
vm_start(int bridged, int log, const struct run_options *options, const struct run_pod *pod)
{
	const int streams[] = { bridged, open("/dev/null", O_WRONLY | O_CLOEXEC), log };
	const int spec = seal_jail(options, pod);
	struct message message;
	int pair[2];

	if (streams[1] < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		run_fail("cannot make a channel: %s", strerror(errno));
	/* nova-vmm opens it again, as it does the app's pipes. */
	fchmod(log, S_IRUSR | S_IWUSR | S_IWOTH);
	const pid_t process = launcher_spawn(pair[1], log, NULL);
	close(pair[1]);
	channel_init(&jail, pair[0]);
	for (size_t i = 0; i < COUNT(streams); i++) {
		message_start(&message, LAUNCH_STREAM);
		message_put_number(&message, i);
		launcher_send(&jail, &message, fcntl(streams[i], F_DUPFD_CLOEXEC, 0));
	}
	close(streams[1]);
	message_start(&message, LAUNCH_SPEC);
	launcher_send(&jail, &message, spec);
	if (channel_wait(&jail, &message, JAIL_START_MS) == -ETIMEDOUT)
		run_fail(
		    "the sandbox did not start in %d s: does a volume hang?", JAIL_START_MS / 1000);
	message_free(&message);
	/* If it has failed, it has said why, and the bridged channel has ended. */
	message_start(&message, LAUNCH_START);
	channel_send(&jail, &message);
	return process;
}

void
vm_describe(struct channel *channel, const struct run_options *options, const struct run_pod *pod)
{
	struct message message;
	uint32_t cid = 0;
	/* It stays open until this process exits, so that no other VM can take the CID. */
	const int vhost = pod->vm.vsock == VSOCK_HYBRID ? -1 : vhost_claim(&cid);

	if (vhost < 0 && pod->vm.vsock == VSOCK_VHOST)
		run_fail("novad.yaml asks for vhost-vsock: /dev/vhost-vsock: %s; load the module "
		         "vhost_vsock, or set \"vm: { vsock: hybrid }\"",
		    strerror(-vhost));
	if (vhost >= 0)
		token = lease_give_cid(cid);
	message_start(&message, LAUNCH_MACHINE);
	message_put_string(&message, find_qemu());
	message_put_number(&message, tries_kvm(pod));
	message_put_number(&message, pod->vm.accel != ACCEL_KVM);
	message_put_number(&message, options->memory != 0 ? options->memory : pod->vm.memory);
	message_put_number(&message, options->cpus != 0 ? options->cpus : pod->vm.cpus);
	message_put_number(&message, vhost >= 0 ? cid : 0);
	launcher_send(channel, &message,
	    vhost >= 0 ? fcntl(vhost, F_DUPFD_CLOEXEC, 0) : launcher_listen(pod->folder));
}

void
vm_put_steps(struct message *spec)
{
	vm_copy_steps(&guest_steps, spec);
	message_free(&guest_steps);
}

const char *
vm_token(void)
{
	return token;
}
