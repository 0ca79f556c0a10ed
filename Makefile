# `make run` and `make test` do all set-up themselves. To build against a site's own libraries, set
# MPICC and HDF5_DIR, FFTW_DIR or LIBTORCH; to leave libtorch out, set TORCH=0. See docs/install.md.

PYTHON ?= python3
VENV := .toolchain/venv
CARGO_FLAGS := --release --locked $(if $(filter 0,$(TORCH)),--no-default-features)
SETTINGS := $(CURDIR) $(MPICC) $(HDF5_DIR) $(FFTW_DIR) $(LIBTORCH) $(LIBCLANG_PATH) $(TORCH)
# One node, with more ranks than cores if need be.
MPIRUN := .toolchain/bin/mpirun --oversubscribe --bind-to none --mca btl ^tcp
ifeq ($(shell id -u),0)
MPIRUN += --allow-run-as-root
endif

.PHONY: build run test lint bench toolchain

build: toolchain
	cargo build $(CARGO_FLAGS)

run: build
	$(MPIRUN) -n 4 target/release/proudman run input/demo.toml --out runs/demo
	$(VENV)/bin/python -m postproc runs/demo
	$(MPIRUN) -n 4 target/release/proudman run input/demo.toml --out runs/demo-ce1 --set recovery.method=ce1
	$(VENV)/bin/python -m postproc runs/demo-ce1

# cargo test leaves the binary that pytest runs.
test: toolchain $(VENV)/dev
	cargo test $(CARGO_FLAGS) --no-fail-fast
	$(VENV)/bin/python -m pytest

lint: toolchain $(VENV)/dev
	cargo fmt --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

bench: build
	$(VENV)/bin/python benches/cpu.py $(BENCH)

# Made again whenever the script or a setting changes.
toolchain: $(VENV)/base
	@stamp="$$(echo "$(SETTINGS)" | cat - tools/toolchain.py | cksum)"; \
	if [ ! -f .cargo/config.toml ] || [ "$$stamp" != "$$(cat .toolchain/stamp 2>/dev/null)" ]; then \
		$(VENV)/bin/python tools/toolchain.py && echo "$$stamp" > .toolchain/stamp; \
	fi

$(VENV)/base: tools/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(VENV)/dev: tools/requirements-dev.txt $(VENV)/base
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
