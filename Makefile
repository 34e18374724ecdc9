# Every target works in a fresh clone: what it needs is found, installed or named first.
# One profile serves them all, so that the dependencies are compiled once.
CARGO ?= cargo
EVERYTHING := --release --workspace
# Unit tests compile our crates a second time, which is quick without optimisation. Dependencies stay as they are.
WITH_OWN_LEVEL := $(shell sed -n 's/^\(toolhost[a-z-]*\)\.opt-level.*/package.\1./p' Cargo.toml)
UNOPTIMISED := --config profile.release.opt-level=0 $(WITH_OWN_LEVEL:%=--config profile.release.%opt-level=0)
# This variable replaces the flags that scripts/configure writes.
ifneq ($(origin RUSTFLAGS),undefined)
override RUSTFLAGS += -Cembed-bitcode=yes
export RUSTFLAGS
endif
ifeq ($(shell uname -sm),Linux x86_64)
ORDERING_LINKER := -C "linker=$(CURDIR)/packaging/order_functions.py"
endif
TOOLHOST := target/release/toolhost
NPM_BIN := runtime-js/node_modules/.bin

.PHONY: build optimised demo test conformance clients replicas soak fuzz lint cross portable bench dist packages configure

build: configure
	$(CARGO) build $(EVERYTHING)

# The binary that is released. Optimising the whole program at once makes it smaller and faster, but takes minutes.
optimised: configure
ifdef ORDERING_LINKER
	@scripts/require python3 readelf=binutils
endif
	$(CARGO) rustc --release --package toolhost-cli --bin toolhost -- -C lto=fat -C codegen-units=1 $(ORDERING_LINKER)

demo: build
	@scripts/demo $(TOOLHOST)

# ARGS goes to cargo, as in `make test ARGS="--test blackbox reload"`.
test: configure tests/.venv tests/node_modules runtime-js/node_modules
	@scripts/require git script=bsdutils python3 chromium openssl /usr/lib/postgresql=postgresql dbus-daemon gnome-keyring-daemon=gnome-keyring
ifdef ARGS
	$(CARGO) test $(EVERYTHING) $(ARGS)
else
	$(CARGO) test $(EVERYTHING) $(UNOPTIMISED) --lib --bins
	$(CARGO) test $(EVERYTHING) --test '*'
	$(CARGO) test $(EVERYTHING) --doc
endif

# 200,000 calls with 500 reloads and 200 killed sandboxes. SOAK_CALLS changes the size.
soak: configure
	$(CARGO) test $(EVERYTHING) --test blackbox soak -- --ignored --nocapture

# The parsers' property tests, with far more cases than `make test` gives them.
FUZZ_CASES ?= 20000
fuzz: configure
	PROPTEST_CASES=$(FUZZ_CASES) $(CARGO) test $(EVERYTHING) $(UNOPTIMISED) --lib fuzz_

# The official MCP conformance suite. ARGS names revisions, as in `make conformance ARGS=2026-07-28`.
conformance: build tests/node_modules
	@tests/conformance/run $(TOOLHOST) $(ARGS)
	@tests/conformance/run-client $(TOOLHOST)

# The real Claude Code, Codex, opencode and Gemini CLI, against a scripted model. ARGS names some, as in ARGS=codex.
clients: build tests/node_modules tests/clients/node_modules
	@PATH=$$PATH:/usr/sbin scripts/require git unshare=util-linux script=bsdutils ip=iproute2
	@tests/clients/run $(TOOLHOST) $(ARGS)

# Two replicas behind nginx, each drained and restarted under load.
replicas: build tests/node_modules
	@PATH=$$PATH:/usr/sbin scripts/require nginx=nginx-light
	@node tests/replicas/run.mjs $(TOOLHOST)

lint: configure runtime-js/node_modules crates/console/node_modules
	cargo fmt --all --check
	$(NPM_BIN)/oxlint --deny-warnings
	$(NPM_BIN)/tsc --project runtime-js
	$(NPM_BIN)/tsc --project bench
	$(NPM_BIN)/tsc --project tests/clients
	$(NPM_BIN)/tsc --project crates/console/ui
	$(CARGO) clippy $(EVERYTHING) --all-targets -- -D warnings

# The black-box tests against the code that systems other than Linux use. The usual binary is put back afterwards.
portable: configure tests/.venv tests/node_modules runtime-js/node_modules
	$(CARGO) test $(EVERYTHING) $(UNOPTIMISED) --features portable --test blackbox; status=$$?; $(MAKE) build; exit $$status

# Type-checks the workspace for macOS, from Linux.
cross: configure runtime-js/node_modules crates/console/node_modules
	@scripts/cross

# ARGS names rows, as in `make bench ARGS="--quick list pipelined"`. ARGS=--help lists them.
bench: optimised tests/node_modules
	tests/node_modules/.bin/bun bench/main.ts $(ARGS)

dist: optimised runtime-js/node_modules crates/console/node_modules tests/node_modules
	@scripts/dist $(TOOLHOST)

# The archive, wrapped for npm and PyPI. Both are then installed from those files and run.
packages: optimised runtime-js/node_modules tests/node_modules
	@scripts/require python3
	archive=$$(scripts/dist $(TOOLHOST)) && python3 packaging/build.py $$archive
	packaging/check $$($(TOOLHOST) --version | cut -d ' ' -f 2)

configure:
	@scripts/configure

tests/.venv: tests/requirements.txt
	@scripts/require python3
	python3 -m venv --clear $@ || { scripts/require /usr/share/doc/python3-venv=python3-venv && python3 -m venv --clear $@; }
	$@/bin/pip install --quiet --only-binary :all: --requirement $< || { rm -r $@; exit 1; }
	@touch $@

# Bun and Deno put their binaries in place with an install script. No other package gets to run one.
tests/node_modules: SCRIPTED := bun deno
%/node_modules: %/package.json %/package-lock.json
	@scripts/require node=nodejs npm
	cd $* && npm ci --ignore-scripts $(if $(SCRIPTED),&& npm rebuild $(SCRIPTED))
	@touch $@
