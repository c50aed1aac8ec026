/* Starts QEMU and nova-vsock. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "privsep/launch.h"
#include "relay/vmm/vmm.h"

#define WORDS_MAX 96
#define TSC_SAMPLE_MS 20
#define TSC_TRIES 16
#define GUEST LAUNCH_VMM_HELPERS "/guest"
#define SHARE "local,security_model=none,multidevs=remap"
/* Where each child finds the two descriptors that it is given. */
#define FIRST_FD "3"
#define SECOND_FD "4"

/* A panic ends QEMU. The self-tests and the other security modules would only slow the boot. */
#define KERNEL_ARGUMENTS \
	"console=ttyS0 quiet loglevel=3 panic=-1 reboot=t pci=off cryptomgr.notests " \
	"lsm=landlock,yama,bpf"

/* Emulated string instructions and five-level paging are slower than doing without. */
#define EMULATED_CPU "max,la57=off,erms=off,fsrm=off"

static char *words[WORDS_MAX];
static size_t word_count;

PRINTF_LIKE(1, 2)
static void
add(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	REQUIRE(
	    word_count < WORDS_MAX - 1 && vasprintf(&words[word_count++], format, arguments) >= 0,
	    "describe the machine");
	va_end(arguments);
}

#define OPTION(name, ...) (add(name), add(__VA_ARGS__))

/* The guest is for x86-64 hosts alone, but the tree builds on others. */
static uint64_t
read_tsc(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return 0;
#endif
}

/* Reads the time stamp counter and the clock as nearly together as a few tries allow. */
static void
sample_tsc(uint64_t *ticks, uint64_t *nanoseconds)
{
	uint64_t best = UINT64_MAX;

	for (int i = 0; i < TSC_TRIES; i++) {
		const uint64_t before = read_tsc();
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC, &now);
		const uint64_t spread = read_tsc() - before;
		if (spread < best) {
			best = spread;
			*ticks = before + spread / 2;
			*nanoseconds = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
		}
	}
}

/* An emulated guest reads the host's counter, and often hangs if left to measure its rate. */
static uint32_t
tsc_kilohertz(void)
{
	uint64_t ticks[2] = { 0 }, nanoseconds[2] = { 0 };

	sample_tsc(&ticks[0], &nanoseconds[0]);
	poll(NULL, 0, TSC_SAMPLE_MS);
	sample_tsc(&ticks[1], &nanoseconds[1]);
	return (uint32_t)((ticks[1] - ticks[0]) * 1000000 / (nanoseconds[1] - nanoseconds[0]));
}

static void
describe_processor(const struct settings *settings, bool with_kvm)
{
	OPTION("-accel", "%s", with_kvm ? "kvm" : "tcg,tb-size=128");
	OPTION("-cpu", "%s", with_kvm ? "host,vmx=off,svm=off" : EMULATED_CPU);
	OPTION("-smp", "%u", settings->cpus);
	if (with_kvm)
		OPTION("-append", KERNEL_ARGUMENTS);
	else
		OPTION("-append", KERNEL_ARGUMENTS " tsc_early_khz=%u tsc=reliable no_timer_check",
		    tsc_kilohertz());
}

static void
describe_devices(const struct settings *settings)
{
	OPTION("-global", "virtio-mmio.force-legacy=false");
	OPTION("-chardev", "stdio,id=console,signal=off");
	OPTION("-serial", "chardev:console");
	OPTION("-device", "virtio-rng-device");
	OPTION("-chardev", "socket,id=trunk,fd=" FIRST_FD);
	OPTION("-device", "virtio-serial-device,max_ports=2");
	OPTION("-device", "virtserialport,chardev=trunk");
	OPTION("-fsdev", SHARE ",id=system,readonly=on,path=" LAUNCH_SHARED_SYSTEM);
	OPTION("-device", "virtio-9p-device,fsdev=system,mount_tag=system");
	OPTION("-fsdev", SHARE ",id=volumes,path=" LAUNCH_SHARED_VOLUMES);
	OPTION("-device", "virtio-9p-device,fsdev=volumes,mount_tag=volumes");
	if (settings->cid != 0) {
		OPTION(
		    "-device", "vhost-vsock-device,guest-cid=%u,vhostfd=" SECOND_FD, settings->cid);
	} else {
		OPTION("-chardev", "socket,id=vsock,fd=" SECOND_FD);
		OPTION("-device", "vhost-user-vsock-device,chardev=vsock");
	}
}

static _Noreturn void
run_qemu(const struct settings *settings, bool with_kvm)
{
	add("%s", settings->qemu);
	add("-nodefaults");
	add("-no-user-config");
	add("-no-reboot");
	OPTION("-nic", "none");
	OPTION("-display", "none");
	OPTION(
	    "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
	OPTION("-M", "microvm,rtc=on,memory-backend=ram");
	OPTION("-m", "%uM", settings->memory);
	OPTION("-object", "memory-backend-memfd,id=ram,size=%uM,share=on", settings->memory);
	OPTION("-kernel", GUEST "/vmlinux");
	OPTION("-initrd", GUEST "/initrd");
	describe_processor(settings, with_kvm);
	describe_devices(settings);
	umask(0); /* the guest has applied the app's */
	vmm_confine_qemu();
	execv(words[0], words);
	log_fatal("cannot run %s: %s", words[0], strerror(errno));
}

static _Noreturn void
run_back_end(void)
{
	add(LAUNCH_VMM_HELPERS "/nova-vsock");
	REQUIRE(chdir(LAUNCH_VMM_POD) == 0, "enter the pod's folder");
	execv(words[0], words);
	log_fatal("cannot run nova-vsock: %s", strerror(errno));
}

/* Returns a pidfd; or -1 in the child, which has the console for output, and the two at 3 and 4. */
static int
branch(int console, int first, int second)
{
	const pid_t process = fork();

	REQUIRE(process >= 0, "start the machine");
	if (process > 0) {
		const int fd = pidfd_open(process, 0);

		REQUIRE(fd >= 0, "watch the machine");
		return fd;
	}
	int fds[] = { open("/dev/null", O_RDONLY), console, console, first, second };
	for (size_t i = 0; i < COUNT(fds); i++)
		fds[i] = fcntl(fds[i], F_DUPFD, (int)COUNT(fds));
	for (size_t i = 0; i < COUNT(fds); i++)
		REQUIRE(dup2(fds[i], (int)i) >= 0, "start the machine");
	closefrom((int)COUNT(fds));
	return -1;
}

void
machine_start(struct machine *machine, const struct settings *settings, bool with_kvm)
{
	int console[2], trunk[2], vhost[2] = { -1, -1 };

	REQUIRE(pipe2(console, O_NONBLOCK) == 0 &&
	        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, trunk) == 0,
	    "connect the machine");
	*machine = (struct machine){ .back_end = -1, .trunk = trunk[0], .console = console[0] };
	if (settings->cid == 0) {
		REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, vhost) == 0, "connect the machine");
		machine->back_end = branch(console[1], vhost[1], settings->vsock);
		if (machine->back_end < 0)
			run_back_end();
		close(vhost[1]);
	}
	machine->vhost = vhost[0];
	machine->qemu = branch(console[1], trunk[1], vhost[0] >= 0 ? vhost[0] : settings->vsock);
	if (machine->qemu < 0)
		run_qemu(settings, with_kvm);
	close(console[1]);
	close(trunk[1]);
}

void
machine_discard(struct machine *machine)
{
	const int fds[] = { machine->qemu, machine->back_end, machine->trunk, machine->console,
		machine->vhost };

	pidfd_send_signal(machine->qemu, SIGKILL, NULL, 0);
	pidfd_send_signal(machine->back_end, SIGKILL, NULL, 0);
	while (wait(NULL) > 0)
		continue;
	for (size_t i = 0; i < COUNT(fds); i++)
		close(fds[i]);
}
