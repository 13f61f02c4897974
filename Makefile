export PREFIX ?= /usr/local
PROFILE ?= release
TARGET := $(or $(CARGO_TARGET_DIR),target)
BUILD := $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
TOOLS := $(TARGET)/venv/bin

.PHONY: build demo test test-long test-arm bench lint format install uninstall deb
.PHONY: setup-deb setup-build setup-demo setup-test setup-bench
.NOTPARALLEL:

build: setup-build
	cargo build --locked --profile $(PROFILE)

demo: setup-demo
	cargo build --locked --profile demo --no-default-features
	$(TARGET)/demo/almacl demo

test: lint
	cargo build --locked
	cargo test --locked --no-fail-fast
	cargo test --locked -p almacl --lib --no-default-features --features shuttle interleavings
	cargo test --locked -p almacl-device --features shuttle --test interleavings
	$(TOOLS)/python -m pytest -q

test-long:
	scripts/test-long.sh $(PART)

test-arm:
	scripts/test-arm.sh

bench: setup-bench build
	PYTHONPATH=tests/python $(TOOLS)/python benches/runtime.py $(BUILD)
	PYTHONPATH=tests/python $(TOOLS)/python benches/patterns.py $(BUILD)
	PYTHONPATH=tests/python $(TOOLS)/python benches/sweep.py $(BUILD)
	PYTHONPATH=tests/python $(TOOLS)/python benches/contention.py $(BUILD)
	PYTHONPATH=tests/python $(TOOLS)/python benches/compiled.py $(BUILD)
	PYTHONPATH=tests/python $(TOOLS)/python benches/database.py $(BUILD)
	PYTHONPATH=tests/python $(TOOLS)/python benches/hardware.py $(BUILD)
	$(TOOLS)/python tests/python/layer_figures.py $(BUILD)
	cargo run --release --manifest-path benches/numerics/Cargo.toml --target-dir $(BUILD)/numerics
	PYTHONPATH=tests/python $(TOOLS)/python benches/memory.py $(BUILD)
	PYTHONPATH=tests/python $(TOOLS)/python benches/route.py $(BUILD) add

lint: setup-test
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked -p almacl -p almacl-device --all-targets --features shuttle -- -D warnings
	$(CC) -std=gnu17 -Wall -Wextra -Werror -fsyntax-only benches/*.c
	$(TOOLS)/ruff check .
	$(TOOLS)/ruff format --check .
	$(TOOLS)/mypy examples/python examples/tutorial benches almaif-rtl/starter/model.py tests/python/guest.py
	$(TOOLS)/mypy almaif-rtl/flows/litex tests/twins/litex
	shellcheck .ci/run icd/*.sh scripts/*.sh tests/long/*.sh tests/xdma-card/*.sh almaif-rtl/flows/*/*.sh

format: setup-test
	cargo fmt --all
	$(TOOLS)/ruff format .

# Under sudo, root may have no cargo and should leave no files here, so it installs what is built.
install: $(if $(SUDO_USER),,build)
	@icd/install.sh install "$(BUILD)"

uninstall:
	@icd/install.sh uninstall

deb: setup-deb
	icd/portable.sh $(PROFILE)
	@icd/deb.sh "$(TARGET)/portable" "$(TARGET)"

setup-deb setup-build setup-demo setup-test setup-bench:
	@scripts/setup.sh $(@:setup-%=%)
