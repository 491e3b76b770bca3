# make demo          set up, then run a kernel from C and from Python
# make test          set up, lint, and run the tests
# make test-slow     what `make test` leaves out: operations on OpenGL, installing, bundles, exports, interruptions and other long tests
# make test-dawn     set up Dawn, with a newer Mesa if it needs one, and run the tests on it; QUICK=1 leaves out the slow ones,
#                    and runs those of operations with a third of their cases
# make test-models   the examples that download pretrained models
# make test-windows  set up Wine and mingw-w64, build for Windows, and test that
# make stress        the stress and property tests, twenty times as long
# make bench         set up, and compare speeds with wgpu and, if they are installed, PyTorch and CuPy
# make dist          build an sdist, a manylinux wheel and a Windows wheel in dist/, and test each

PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip --quiet --disable-pip-version-check
BUILD = EMCOMPUTE_REQUIRE_LIBRARY=1 $(BIN)/python -m build --no-isolation
WINDOWS = build/windows
FOR_WINDOWS = EMCOMPUTE_WINDOWS_PYTHON=$(WINDOWS)/python
WARNINGS = -Wall -Wextra -Werror
BUILD_INPUTS = pyproject.toml build_ffi.py build_tools.py hatch_build.py $(wildcard csrc/* csrc/*/* include/* include/*/*)
ON_DAWN = sh scripts/on-dawn.sh $(BIN)/emcompute build/mesa
# A worker that runs out of tests takes over some of another's.
IN_PARALLEL = -n auto --dist worksteal
# Mesa complains without one.
export XDG_RUNTIME_DIR ?= $(abspath $(VENV))

.PHONY: setup demo lint test test-slow test-dawn test-models browser wine test-windows stress bench dist clean

# A mark for each set of extras, so that the demo does not wait for what only tests need.
$(VENV)/installed: EXTRAS =
$(VENV)/developer: EXTRAS = [dev,examples,cluster]
$(VENV)/dawn: EXTRAS = [dev,examples,cluster,dawn]
$(VENV)/installed $(VENV)/developer $(VENV)/dawn: $(BUILD_INPUTS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	CFLAGS=-Werror EMCOMPUTE_REQUIRE_LIBRARY=1 $(PIP) install -e '.$(EXTRAS)'
	touch $@ $(VENV)/installed

setup: $(VENV)/developer
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute vulkan

demo: $(VENV)/installed
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute vulkan
	mkdir -p build
	$(CC) -std=c99 $(WARNINGS) c_examples/vector_add.c -o build/vector_add \
		$(shell $(BIN)/emcompute config --cflags --libs)
	build/vector_add
	$(BIN)/python examples/vector_add.py

lint: $(VENV)/developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: setup lint
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute opengl
	$(BIN)/python -m pytest -q -m alone
	$(BIN)/python -m pytest -q -m "not alone and not slow and not models" $(IN_PARALLEL)

test-slow: setup browser
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute opengl
	$(BIN)/python -m pytest -q -m slow $(IN_PARALLEL)

# Dawn emulates float64, and NVIDIA's driver takes minutes to compile some slow tests' kernels.
test-dawn: $(VENV)/dawn
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute vulkan
	$(ON_DAWN) $(BIN)/python -m pytest -q -m alone
	$(ON_DAWN) $(BIN)/python -m pytest -q -m "not alone and not models$(if $(QUICK), and not slow)" \
		$(if $(QUICK),--sample,--timeout 1800) --ignore tests/shipping $(IN_PARALLEL)

test-models: setup
	$(BIN)/python -m pytest -q -m models $(IN_PARALLEL)

browser:
	@command -v chromium >/dev/null || sh scripts/apt-install.sh chromium

wine: setup
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute opengl
	@sh scripts/ensure-wine.sh $(WINDOWS)

test-windows: wine
	rm -rf $(WINDOWS)/wheel
	CFLAGS=-Werror $(FOR_WINDOWS) $(BUILD) --wheel --outdir $(WINDOWS)/wheel
	xvfb-run -a $(BIN)/python -m pytest -q --timeout 1200 tests/windows

dist: wine
	rm -rf dist build/linux
	$(BUILD) --outdir build/linux
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/linux/*.whl
	mv build/linux/*.tar.gz dist
	$(FOR_WINDOWS) $(BUILD) --wheel --outdir dist
	xvfb-run -a $(BIN)/python -m pytest -q tests/distributions

stress: setup browser
	@sh scripts/ensure-adapter.sh $(BIN)/emcompute opengl
	EMCOMPUTE_STRESS=20 $(BIN)/python -m pytest -q --timeout 3000 tests/stress tests/compiler/wgsl/test_fuzz.py \
		tests/compiler/wgsl/test_programs.py tests/compiler/wgsl/test_specification.py \
		tests/capi/test_expressions.py tests/graph/test_random_graphs.py \
		tests/graph/test_deferral.py tests/graph/test_sharing.py tests/core/test_symbols.py \
		tests/runtime/test_interruptions.py tests/ops/test_indexing.py tests/arrays/test_wrong_arguments.py \
		tests/ops/test_fft.py tests/lang/test_random_kernels.py \
		tests/gradients/test_kernels.py tests/gradients/test_tape.py tests/onnx_models/test_conformance.py \
		tests/exporting/test_programs.py $(IN_PARALLEL)

bench: setup
	$(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf build dist $(VENV) src/emcompute/webgpu/_binding.py
