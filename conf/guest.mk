# make guest: the kernel and the first files of a microVM. See nova-vm(7).

# Where the kernel is unpacked. Remove the folder to take up a newer one.
KERNEL_CACHE ?= build/kernel
KERNEL_PACKAGE ?=
export KERNEL_CACHE

GUEST_IMAGE = $(LIBEXEC)/guest/vmlinux $(LIBEXEC)/guest/initrd
GUEST_PROGRAMS = $(GUEST_INIT) $(GUEST_ENFORCER) $(addprefix $(LIBEXEC)/nova-,launch relay shim)

.PHONY: guest kernel
guest: $(GUEST_IMAGE)
kernel: $(KERNEL_CACHE)/release

$(KERNEL_CACHE)/release:
	@sh regress/packages.sh guest
	@sh relay/guest/kernel.sh "$(KERNEL_CACHE)" "$(KERNEL_PACKAGE)"

$(LIBEXEC)/guest/vmlinux: $(KERNEL_CACHE)/release
	@install -d -m 755 $(@D)
	@install -m 644 "$(KERNEL_CACHE)/vmlinux" $@

$(LIBEXEC)/guest/initrd: relay/guest/image.sh $(KERNEL_CACHE)/release $(GUEST_PROGRAMS)
	@sh regress/packages.sh guest
	@install -d -m 755 $(@D)
	@sh relay/guest/image.sh $@ "$(KERNEL_CACHE)" $(GUEST_PROGRAMS)
