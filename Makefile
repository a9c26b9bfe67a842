# `make help` lists the targets. Plain `cargo build --release` needs only the packages that
# make/debian-packages lists for `build`.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c

CARGO ?= cargo
# Empty for root. Only what needs root is run with it, never the compiler.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo -E)
DEBUG := $(CURDIR)/target/debug
RELEASE := $(CURDIR)/target/release
ISOLATE := $(SUDO) $(DEBUG)/examples/isolate
AS_ROOT := $(if $(SUDO),--config 'target."cfg(unix)".runner="$(SUDO)"')
GUESTS ?= stable next
# The wrapper, a kubelet's unit, host paths, and whatever depends on the numbers of system calls.
ARM64_TESTS := rkt::wrappers an_old_kubelet_unit kube::volumes host_path_type security::filter \
	capabilities_and_filters a_seccomp_profile core::isolation an_index_yields a_container_runs_and

.PHONY: build programs demo demo-release cosign test test-guest test-arm64 guest-image bench lint help

build: needs-build ## Build the programs, into target/release
	$(CARGO) build --release --workspace --bins

# The debug programs, with the probe and the other helpers of the tests.
programs: needs-build
	$(CARGO) build --workspace --bins --examples

# It builds only what it runs, and no cache for later edits, since a new user waits for it.
demo: needs-build needs-demo ## Run a volume example and a hostPath pod on a throwaway host
	CARGO_INCREMENTAL=0 $(CARGO) build --workspace --bin podrun --example isolate
	$(ISOLATE) integration/demo $(DEBUG)

demo-release: build programs needs-demo ## Run the demo on the release programs
	$(ISOLATE) integration/demo $(RELEASE)

# The real cosign, for the tests of signatures.
cosign:
	@make/cosign

test: programs needs-test cosign ## Run the unit and integration tests; T=WORD picks by name
	PODRUN_TEST_PROGRAMS=$(DEBUG) $(CARGO) test --workspace --no-fail-fast $(AS_ROOT) -- $(T)

test-guest: needs-build $(GUESTS:%=guest-image-%) ## Run the integration tests under systemd and cgroup v2, emulated; takes GUESTS
	SUDO='$(SUDO)' GUESTS='$(GUESTS)' integration/hosts/test-guest $(T)

test-arm64: ## Cross-build, and run the wrapper's, volume and seccomp tests in an arm64 guest
	$(MAKE) test-guest GUESTS=arm64 PASSES=delegated ONLY='$(or $(ONLY),$(ARM64_TESTS))'

guest-image: needs-guest
	$(SUDO) integration/hosts/guest build $$(make/packages list guest-image)

guest-image-stable: guest-image ;
guest-image-arm64: needs-guest-arm64 needs-cross

guest-image-next guest-image-arm64: guest-image-%: needs-guest
	$(SUDO) integration/hosts/guest -k $* build $$(make/packages list guest-image; make/packages list $@)

bench: needs-build needs-bench ## Measure podrun beside its peers; ROWS=WORDS picks by name
	make/peers
	$(CARGO) build --release --workspace --bins --example bench --example probe
	PODRUN_TEST_PROGRAMS=$(RELEASE) $(SUDO) $(RELEASE)/examples/bench \
		$(or $(ROWS),--page docs/performance.md)

lint: needs-build needs-lint ## Check formatting, Clippy's lints and the shell scripts
	$(CARGO) fmt --all --check
	$(CARGO) check --workspace --all-targets --locked
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	git grep -lE '^#!(/usr/bin/env |/bin/)(ba)?sh' -- ':!*.rs' ':!*.md' | xargs shellcheck --external-sources

# `needs-GROUP` installs whatever that group of make/debian-packages lacks.
needs-%:
	@$(SUDO) make/packages install $*

help: ## List the targets
	@sed -nE 's/^([a-z0-9-]+):.* ## /\1\t/p' $(MAKEFILE_LIST) | expand -t 14

include $(wildcard make/*.mk)
