# Installing and packaging. The programs are static, so all three ship the same files.

PREFIX ?= /usr/local
PROGRAMS := podrun kubelet-wrapper podrun-cri
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
ROOT = $(DESTDIR)$(PREFIX)
STAGE := $(CURDIR)/target/debian/root

.PHONY: install dist deb

# It builds only what is missing, since `sudo make install` seldom has a compiler.
install: $(if $(wildcard $(RELEASE)/podrun),,build) ## Install what `make build` made; takes PREFIX and DESTDIR
	install -D -t '$(ROOT)/bin' $(addprefix $(RELEASE)/,$(PROGRAMS))
	install -d '$(ROOT)/lib/coreos' '$(ROOT)/lib/systemd/system'
	ln -sfn podrun '$(ROOT)/bin/rkt'
	for name in kubelet etcd flannel; do ln -sfn ../../bin/podrun '$(ROOT)'/lib/coreos/$$name-wrapper; done
	umask 022; for unit in packaging/podrun-*; do \
		sed 's|/usr/bin/podrun|$(PREFIX)/bin/podrun|' $$unit >'$(ROOT)'/lib/systemd/system/$${unit#*/}; \
	done
	umask 022; $(RELEASE)/podrun write-manuals '$(ROOT)/share'
	install -D -m 644 -t '$(ROOT)/share/doc/podrun' README.md LICENSE
	install -D -m 644 -t '$(ROOT)/share/doc/podrun/docs' docs/*
	install -D -m 644 -t '$(ROOT)/share/doc/podrun/examples' examples/*

dist: build ## Put static programs in dist/
	install -D -t dist $(addprefix $(RELEASE)/,$(PROGRAMS))

deb: build ## Make target/debian/podrun_VERSION_ARCH.deb
	rm -rf --one-file-system $(STAGE)
	$(MAKE) install DESTDIR=$(STAGE) PREFIX=/usr
	gzip -9n $(STAGE)/usr/share/man/man8/*
	mv $(STAGE)/usr/share/doc/podrun/{LICENSE,copyright}
	install -d $(STAGE)/DEBIAN
	sed "s/@VERSION@/$(VERSION)/; s/@ARCHITECTURE@/$$(dpkg --print-architecture)/" \
		packaging/control >$(STAGE)/DEBIAN/control
	dpkg-deb --root-owner-group -Zgzip --build $(STAGE) target/debian
