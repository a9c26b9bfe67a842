# Installing and packaging. The programs are static, so every package ships the same files.

PREFIX ?= /usr/local
PROGRAMS := podrun kubelet-wrapper podrun-cri
ROOT = $(DESTDIR)$(PREFIX)
NATIVE := $(shell uname -m)
ARCHITECTURES ?= $(sort $(NATIVE) aarch64)
CROSS := $(filter-out $(NATIVE),$(ARCHITECTURES))
# make/pack sets this to what can run another architecture's podrun.
EMULATOR :=

.PHONY: install dist deb release test-packages

# It builds only what is missing, since `sudo make install` seldom has a compiler.
install: $(if $(wildcard $(RELEASE)/podrun),,build) ## Install what `make build` made; takes PREFIX and DESTDIR
	install -D -t '$(ROOT)/bin' $(addprefix $(RELEASE)/,$(PROGRAMS))
	install -d '$(ROOT)/lib/coreos' '$(ROOT)/lib/systemd/system'
	ln -sfn podrun '$(ROOT)/bin/rkt'
	for name in kubelet etcd flannel; do ln -sfn ../../bin/podrun '$(ROOT)'/lib/coreos/$$name-wrapper; done
	umask 022; for unit in packaging/podrun-*; do \
		sed 's|/usr/bin/podrun|$(PREFIX)/bin/podrun|' $$unit >'$(ROOT)'/lib/systemd/system/$${unit#*/}; \
	done
	umask 022; $(EMULATOR) $(RELEASE)/podrun write-manuals '$(ROOT)/share'
	install -D -m 644 -t '$(ROOT)/share/doc/podrun' README.md LICENSE
	install -D -m 644 -t '$(ROOT)/share/doc/podrun/docs' docs/*
	cp -R examples '$(ROOT)/share/doc/podrun/'
	chmod -R u=rwX,go=rX '$(ROOT)/share/doc/podrun/examples'

dist: build ## Put static programs in dist/
	install -D -t dist $(addprefix $(RELEASE)/,$(PROGRAMS))

deb: build ## Make target/debian/podrun_VERSION_ARCH.deb
	make/pack $(RELEASE) target/debian deb

# A cross-build comes first, so that what it lacks is told at once.
release: needs-build needs-release $(if $(CROSS),needs-cross) ## Put the packages in dist/; takes ARCHITECTURES
	rm -f dist/podrun[-_][0-9]* dist/SHA256SUMS
	for architecture in $(CROSS); do \
		programs=$$(make/release-programs $$architecture); \
		make/pack "$$programs" dist tar; \
	done
ifneq ($(filter $(NATIVE),$(ARCHITECTURES)),)
	programs=$$(make/release-programs); \
		make/pack "$$programs" dist tar deb rpm sysext
endif
	make/licences $(ARCHITECTURES) >dist/LICENCES.txt
	cd dist && LC_ALL=C && sha256sum LICENCES.txt podrun[-_][0-9]* >SHA256SUMS

test-packages: release guest-image guest-image-next $(if $(CROSS),guest-image-arm64) ## Install each package in a guest, and run a kubelet's unit
	$(SUDO) integration/hosts/packages dist
