# Each target first installs what it lacks: system packages (through sudo), and Python packages into .venv.
#
#   make            build the library, the command and the Python package; `. .venv/bin/activate` gives the last two
#   make demo       run a small network at several sizes
#   make test       the tests that need no PyTorch
#   make test-full  those, and the tests that need PyTorch
#   make test-hub   tests on models downloaded from a model hub
#   make sanitize   the C++ tests under ASan and UBSan
#   make lint       clang-format, clang-tidy, ruff and mypy
#   make bench      time anysize beside other runtimes; ARGS="craft --sizes 6" narrows it

PYTHON ?= python3
JOBS ?= $(shell nproc)

PACKAGES := g++ cmake ninja-build ccache python3-dev python3-venv libcli11-dev libfmt-dev libgtest-dev libhwy-dev \
  libjpeg-dev libpng-dev libprotozero-dev librapidcheck-dev libxxhash-dev libzip-dev nlohmann-json3-dev
BIN := $(CURDIR)/.venv/bin
PYTEST := OMP_NUM_THREADS=1 "$(BIN)/python" -m pytest -q -n $(JOBS) --dist worksteal
CTEST := ctest --output-on-failure --no-tests=error -j $(JOBS) --test-dir
CPP_FILES = $(shell find benchmarks cli examples include python src tests -name '*.h' -o -name '*.cpp')

.PHONY: all packages lint-packages configure demo test test-full test-heavy test-hub sanitize lint tidy style bench clean
.NOTPARALLEL:

all: configure
	cmake --build build -j $(JOBS) --target anysize_cli anysize_shared _core fma_peak

demo: all .venv/has-demo
	@PATH="$(BIN):$$PATH" python examples/demo.py build/demo

test: configure .venv/has-test
	cmake --build build -j $(JOBS)
	$(CTEST) build
	$(PYTEST) tests/python

test-full: test test-heavy

test-heavy: all .venv/has-test-full
	$(PYTEST) $(wildcard tests/architectures tests/packaging tests/torch)

test-hub: all .venv/has-test-full .venv/has-test-hub
	$(PYTEST) tests/hub

sanitize: packages
	cmake -S . -B build-sanitize -G Ninja -DANYSIZE_SANITIZE=ON -DANYSIZE_TESTS=ON -DANYSIZE_CLI=OFF -DANYSIZE_BENCHMARKS=OFF
	cmake --build build-sanitize -j $(JOBS)
	$(CTEST) build-sanitize

lint: style tidy

style: lint-packages .venv/has-test-full .venv/has-lint
	@clang-format --dry-run --Werror $(CPP_FILES)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

tidy: lint-packages configure
	"$(BIN)/python" scripts/tidy.py build $(JOBS)

bench: all .venv/has-test-full .venv/has-bench
	"$(BIN)/python" -m benchmarks.compare $(ARGS)

clean:
	rm -rf build build-sanitize build-wheel

packages:
	@scripts/install-packages $(PACKAGES)

lint-packages:
	@scripts/install-packages clang-format clang-tidy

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

.venv/has-test-full: .venv/has-build
	$(call install,test test-full)

.venv/has-%: .venv/has-build
	$(call install,$*)

# Installs the named extras and groups of pyproject.toml, and keeps their list as the sign that it did.
define install
	@"$(BIN)/python" scripts/requirements.py $(1) > $@.txt
	"$(BIN)/python" -m pip install --quiet --no-compile -r $@.txt
	@mv $@.txt $@
endef
