# The long forms of what `make test` does briefly, and the check of the dependencies.

FUZZ_SECONDS ?= 600
FUZZ_TARGETS := fuzz_flags_and_volumes fuzz_units no_text_panics what_is_printed_parses fuzz_layers \
	noise_never_panics

.PHONY: crashes power-cut fuzz deny

crashes: ## Kill supervisors, launchers, gc and podrun-cri at 1,000 points each
	PODRUN_TEST_CRASHES=1000 PODRUN_TEST_ONLY='one_gc_mends a_server_killed' $(MAKE) test T=::

power-cut: programs guest-image ## Cut the guest's power during a pull and a run
	$(SUDO) integration/hosts/power-cut $(DEBUG)

fuzz: needs-build ## Run each parser on random input for FUZZ_SECONDS; a failure names its seed
	for target in $(FUZZ_TARGETS); do \
		end=$$((SECONDS + $(FUZZ_SECONDS))) seed=0; \
		while ((SECONDS < end)); do \
			seed=$$((seed + 1)); PROPTEST_RNG_SEED=$$((seed + 1)) PROPTEST_CASES=20000 $(CARGO) test -q --workspace --lib $$target >/dev/null || \
				{ echo "$$target fails with PROPTEST_RNG_SEED=$$((seed + 1))"; exit 1; }; \
		done; \
	done

deny: ## Check licences and duplicate crates; needs cargo-deny
	$(CARGO) deny check licenses bans
