# make demo    set up, then run a kernel from C and from Python
# make test    set up, lint, and run the tests
# make stress  the stress and property tests, twenty times as long
# make bench   set up, and compare speeds with wgpu and, if they are installed, PyTorch and CuPy

PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip --quiet --disable-pip-version-check
WARNINGS = -Wall -Wextra -Werror

.PHONY: setup demo lint test stress bench clean

$(VENV)/installed: pyproject.toml build_ffi.py build_tools.py hatch_build.py $(wildcard csrc/* csrc/*/* include/* include/*/*)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	CFLAGS=-Werror EMCOMPUTE_REQUIRE_LIBRARY=1 $(PIP) install -e '.[dev,examples,cluster]'
	touch $@

setup: $(VENV)/installed
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute vulkan

demo: setup
	mkdir -p build
	$(CC) -std=c99 $(WARNINGS) c_examples/vector_add.c -o build/vector_add \
		$(shell $(BIN)/emcompute config --cflags --libs)
	build/vector_add
	$(BIN)/python examples/vector_add.py

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: setup lint
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute opengl
	$(BIN)/python -m pytest -q -m alone
	$(BIN)/python -m pytest -q -m "not alone" -n auto

stress: setup
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute opengl
	EMCOMPUTE_STRESS=20 $(BIN)/python -m pytest -q --timeout 3000 tests/stress tests/wgsl/test_fuzz.py \
		tests/wgsl/test_programs.py tests/capi/test_expressions.py tests/ops/test_random_graphs.py \
		tests/runtime/test_interruptions.py

bench: setup
	$(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf build $(VENV) src/emcompute/webgpu/_binding.py
