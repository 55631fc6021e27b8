# Each target first installs what it lacks: system packages (through sudo), and Python packages into .venv.
#
#   make            build the library, the command and the Python package; `. .venv/bin/activate` gives the last two
#   make demo       a fixed-size model fails, is checked and repaired, and runs pictures of three sizes, whole and tiled
#   make cuda       also the GPU kernels and their tests; `make` builds the kernels where there are nvcc and a GPU
#   make provider   also the plugin for ONNX Runtime; ONNXRUNTIME_HEADERS=DIR spares fetching its headers
#   make test       the tests that need no PyTorch
#   make test-full  those, and the tests that need PyTorch, Ray, Triton, Zarr, HDF5, Chromium or pip
#   make test-cuda  the GPU back end, on an emulated card
#   make test-hub   tests on models downloaded from a model hub
#   make test-load  Triton under eight clients for a minute
#   make test-torch-newest  the PyTorch front end on the newest release that it claims; test-full has the oldest
#   make torch-survey  other people's PyTorch models, through anysize and through PyTorch's own exporters
#   make sanitize   the C++ tests under ASan and UBSan, and the executor under TSan
#   make lint       clang-format, clang-tidy, ruff and mypy, and a check of #includes
#   make wheel      a wheel in dist/, for other machines
#   make wheel-abi3 the wheel for Python 3.12 and later, with the GPU kernels, even where python3 is 3.11
#   make gpu-bundle an archive in dist/ that tests and times the GPU back end on another machine
#   make bench      time anysize beside other runtimes; ARGS="craft --sizes 6" narrows it

PYTHON ?= python3
JOBS ?= $(shell nproc)

PACKAGES := g++ cmake ninja-build ccache pkg-config python3-dev python3-venv libcli11-dev libcsv-dev libfmt-dev libgtest-dev \
  libhwy-dev libjpeg-dev libpng-dev libprotozero-dev librapidcheck-dev libtiff-dev libwebp-dev libxxhash-dev \
  libyaml-cpp-dev libzip-dev nlohmann-json3-dev
BIN := $(CURDIR)/.venv/bin
PYTEST := OMP_NUM_THREADS=1 "$(BIN)/python" -m pytest -q -n $(JOBS) --dist worksteal
CTEST := ctest --output-on-failure --no-tests=error -j $(JOBS) --test-dir
CPP_FILES = $(shell find benchmarks cli examples include plugins python src tests -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu*')
HAS_GPU := $(shell command -v nvcc >/dev/null && nvidia-smi -L 2>/dev/null | grep -m1 -o ^GPU)

# A Python of 3.12 or later, on the PATH or among pyenv's.
ABI3_PYTHON ?= $(shell for python in $(PYTHON) python3.12 python3.13 python3.14 $$HOME/.pyenv/versions/3.*/bin/python3; do \
  $$python -c 'import sys; sys.version_info < (3, 12) or print(sys.executable)' 2>/dev/null | grep . && break; done)

.PHONY: all cpu kernels cuda provider provider-headers packages lint-packages heavy-packages configure demo test test-full test-heavy test-cuda test-hub \
  test-load test-torch-newest torch-survey sanitize lint configure-lint includes tidy style bench wheel wheel-abi3 gpu-bundle clean
.NOTPARALLEL:

all: $(if $(HAS_GPU),kernels,cpu)

cpu: configure
	cmake --build build -j $(JOBS) --target anysize_cli anysize_shared _core plugins fma_peak

kernels: cpu .venv/has-cuda
	cmake -S . -B build -DANYSIZE_CUDA=ON
	cmake --build build -j $(JOBS) --target anysize_cuda_kernels

cuda: kernels .venv/has-test
	cmake --build build -j $(JOBS) --target anysize_tests emulated_driver

provider: provider-headers all
	@"$(BIN)/python" -c 'import anysize; print(anysize.provider.get_library_path())'

# Where they cannot be had, this says so and succeeds, and the plugin is left out.
provider-headers: .venv/has-build
	@scripts/fetch-onnxruntime-headers .venv/onnxruntime-headers "$(ONNXRUNTIME_HEADERS)"

demo: all .venv/has-demo
	@PATH="$(BIN):$$PATH" python examples/demo.py build/demo

test: configure .venv/has-test
	cmake --build build -j $(JOBS)
	$(CTEST) build
	$(PYTEST) tests/python

test-full: test test-heavy

test-heavy: heavy-packages provider-headers all .venv/has-test-full .venv/has-test-clients .venv/has-test-triton \
  .venv/has-oldest-onnxruntime
	$(PYTEST) $(wildcard tests/packaging tests/integration tests/architectures tests/torch)

test-cuda: cuda .venv/has-test-full .venv/has-test-clients .venv/has-test-hub
	"$(BIN)/python" tests/cuda/run build/gpu-report kernels models --emulated --precisions fp16 \
	  --models mobilenet_v2 resnet50 lraspp skip_unet craft ppocrv4_det_dynamic

test-hub: all .venv/has-test-full .venv/has-test-hub
	$(PYTEST) tests/hub

test-load: all .venv/has-test-full .venv/has-test-triton
	ANYSIZE_LOAD_SECONDS=60 "$(BIN)/python" -m pytest -qs tests/integration/test_triton.py -k eight_clients

test-torch-newest: all .venv-torch-newest/has-torch
	OMP_NUM_THREADS=1 .venv-torch-newest/bin/python -m pytest -q -n $(JOBS) \
	  $(patsubst %,tests/torch/test_%.py,backend branches detectors guards habits idioms interface internals resampling)

torch-survey: all .venv/has-test-full .venv/has-test-hub .venv/has-test-clients .venv/has-bench .venv/has-torch-survey
	"$(BIN)/python" -m benchmarks.torch_survey build/torch-survey.jsonl $(ARGS)

sanitize: packages
	cmake -S . -B build-sanitize -G Ninja -DANYSIZE_SANITIZE=ON -DANYSIZE_TESTS=ON -DANYSIZE_CLI=OFF -DANYSIZE_BENCHMARKS=OFF \
	  -DANYSIZE_PLUGINS=OFF
	cmake --build build-sanitize -j $(JOBS)
	$(CTEST) build-sanitize
	JOBS=$(JOBS) tests/fuzz/run executor

lint: style includes tidy

style: lint-packages .venv/has-test-full .venv/has-lint
	@clang-format --dry-run --Werror $(CPP_FILES)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

# Nothing is built there. It gives each file's flags, without batches or precompiled headers.
configure-lint: .venv/has-build
	cmake -S . -B build-lint -G Ninja --log-level=WARNING -DANYSIZE_BATCHES=OFF -DANYSIZE_PYTHON=ON -DANYSIZE_TESTS=ON \
	  -DANYSIZE_CUDA=$(if $(wildcard .venv/has-cuda),ON,OFF) -DPython_EXECUTABLE="$(BIN)/python"

includes: configure-lint
	"$(BIN)/python" scripts/includes.py build-lint $(JOBS)

tidy: lint-packages configure-lint
	"$(BIN)/python" scripts/tidy.py build-lint $(JOBS)

bench: provider-headers all .venv/has-test-triton .venv/has-test-full .venv/has-test-hub .venv/has-test-clients .venv/has-bench .venv/has-openvino
	"$(BIN)/python" -m benchmarks.compare $(ARGS)

wheel: .venv/has-wheel provider-headers $(if $(HAS_GPU),kernels)
	$(call build_wheel,"$(BIN)/python",build-wheel,$(HAS_GPU))

wheel-abi3: .venv/has-wheel provider-headers .venv-abi3/has-build kernels
	$(call build_wheel,.venv-abi3/bin/python,build-wheel-abi3,with-kernels)

# The archive brings its own pytest, and the package that defines YOLO, since the machine may have neither.
gpu-bundle: cuda wheel-abi3
	"$(BIN)/python" scripts/requirements.py test | grep '^hypothesis\|^pytest' > build-wheel-abi3/testing.txt
	.venv-abi3/bin/python -m pip download --quiet --only-binary :all: --python-version 3.12 \
	  -r build-wheel-abi3/testing.txt --dest build-wheel-abi3/audited
	.venv-abi3/bin/python -m pip download --quiet --only-binary :all: --no-deps --dest build-wheel-abi3/audited \
	  $$("$(BIN)/python" scripts/requirements.py test-clients | grep ^ultralytics)
	PATH="$(BIN):$$PATH" python scripts/gpu_bundle.py dist/anysize-gpu.tar.gz build-wheel-abi3/audited/*.whl

clean:
	rm -rf build build-lint build-sanitize build-threads build-wheel build-wheel-abi3 dist

packages:
	@scripts/install-packages $(PACKAGES)

lint-packages:
	@scripts/install-packages clang-format clang-tidy

# Ubuntu has Chromium only as a snap. Without a browser, the tests of check's page are skipped.
heavy-packages:
	@scripts/install-packages git iproute2 qemu-user
	@if grep -qx ID=debian /etc/os-release; then scripts/install-packages chromium fonts-dejavu-core; fi

configure: .venv/configured build/build.ninja

# The link and the .pth file make the environment use whatever was last built.
.venv/configured build/build.ninja &: .venv/has-build
	cmake -S . -B build -G Ninja -DANYSIZE_PYTHON=ON -DANYSIZE_TESTS=ON -DPython_EXECUTABLE="$(BIN)/python"
	@ln -sf ../../build/bin/anysize .venv/bin/anysize
	@echo "$(CURDIR)/build/python" > "$$(echo .venv/lib/python*/site-packages)/anysize.pth"
	@touch .venv/configured build/build.ninja

.venv/has-build: pyproject.toml | packages
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("anysize needs Python 3.11 or newer")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(call install)

.venv-abi3/has-build: pyproject.toml | .venv/has-build
	@test -n "$(ABI3_PYTHON)" || { echo 'This needs Python 3.12 or later: set ABI3_PYTHON to one.' >&2; exit 1; }
	test -x .venv-abi3/bin/pip || "$(ABI3_PYTHON)" -m venv .venv-abi3
	@"$(BIN)/python" scripts/requirements.py > $@.txt
	.venv-abi3/bin/python -m pip install --quiet --no-compile -r $@.txt
	@mv $@.txt $@

.venv-torch-newest/has-torch: pyproject.toml | .venv/has-build
	test -x .venv-torch-newest/bin/pip || $(PYTHON) -m venv .venv-torch-newest
	@echo "$(CURDIR)/build/python" > "$$(echo .venv-torch-newest/lib/python*/site-packages)/anysize.pth"
	@"$(BIN)/python" scripts/requirements.py test torch-newest > $@.txt
	.venv-torch-newest/bin/python -m pip install --quiet --no-compile -r $@.txt
	@mv $@.txt $@

.venv/has-test-full: .venv/has-build
	$(call install,test test-full)

# pyproject.toml says why these come without their requirements.
.venv/has-cuda .venv/has-openvino .venv/has-test-clients .venv/has-test-triton \
  .venv/has-torch-survey: .venv/has-%: .venv/has-build
	$(call install,$*,--no-deps)

.venv/has-oldest-onnxruntime: .venv/has-build
	"$(BIN)/python" scripts/requirements.py oldest-onnxruntime | grep ^onnxruntime > $@.txt
	"$(BIN)/python" -m pip install --quiet --no-compile --no-deps --upgrade --target .venv/oldest-onnxruntime -r $@.txt
	@mv $@.txt $@

.venv/has-%: .venv/has-build
	$(call install,$*)

# Takes a Python, a build folder, and any word if the wheel is to hold the GPU kernels. The wheel that pip builds is
# complete. auditwheel checks that and names the oldest systems that it runs on, but would copy some libraries again.
define build_wheel
	rm -rf $(2)/dist $(2)/audited
	CXX="$${CXX:-c++}" $(1) -m pip wheel --no-build-isolation --no-deps --config-settings=build-dir=$(2) \
	  --config-settings=cmake.define.ANYSIZE_CUDA_LIBRARY="$(if $(3),$(CURDIR)/build/lib/libanysize_cuda.so)" \
	  --wheel-dir $(2)/dist .
	PATH="$(BIN):$$PATH" auditwheel repair --wheel-dir $(2)/audited $(2)/dist/*.whl \
	  $$($(1) -m zipfile --list $(2)/dist/*.whl | sed -n 's|^anysize/lib/\([^ ]*\).*|--exclude \1|p')
	mkdir -p dist && cp $(2)/audited/*.whl dist
endef

# Installs the named extras and groups of pyproject.toml, and keeps their list as the sign that it did.
define install
	@"$(BIN)/python" scripts/requirements.py $(1) > $@.txt
	"$(BIN)/python" -m pip install --quiet --no-compile $(2) -r $@.txt
	@mv $@.txt $@
endef
