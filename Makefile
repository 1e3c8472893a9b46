PYTHON ?= python3
BIN := .venv/bin
# The PyTorch release that this project is tested with.
TORCH := torch==2.13.0
# Lava is archived and declares Python 3.10, so it cannot be an extra. This is the documented command.
LAVA := --no-deps --ignore-requires-python lava-nc==0.10.0 lava-dl==0.6.0 "asteval<0.10" networkx
# A second Loihi emulator for the tests. It is kept apart, since Nengo's plugin crashes pytest 9.
NENGO := --no-deps --upgrade --target .venv/nengo nengo==4.1.0 nengo-loihi==1.1.0
# Norse reads NIR files in the tests. It declares torchvision, which it does not need for that.
NORSE := --no-deps norse==1.1.0
# Imports are tested against these. They declare an old nir, chip drivers and data sets.
SOURCES := --no-deps sinabs==3.1.3 pbr neurobench==2.3.0

.PHONY: demo test lint docs bench

demo: .venv/demo.installed
	mkdir -p output
	$(BIN)/srm demo --picture output/raster.png --force

# Numba does not notice edits to a kernel's helpers in other files, so tests get a new cache.
test: .venv/dev.installed lint
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	NUMBA_CACHE_DIR=$$cache $(BIN)/pytest -q -n 2 $(TESTS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev.installed
	$(BIN)/mkdocs build --strict --quiet

BENCHMARKS ?= layers converted imported recurrent emulator energy regions learning features busy
bench: .venv/dev.installed
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit 1; done

.venv/%.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q $(TORCH)
	$(BIN)/pip install -q -e ".[$*]"
	test $* != dev || $(BIN)/pip install -q $(LAVA)
	test $* != dev || $(BIN)/pip install -q $(NENGO)
	test $* != dev || $(BIN)/pip install -q $(NORSE)
	test $* != dev || $(BIN)/pip install -q $(SOURCES)
	touch $@
