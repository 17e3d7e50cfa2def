SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

VERSION ?= dev
IMAGE ?= localhost/commandrun
ARCH ?= $(shell go env GOHOSTARCH)
ARCHES ?= amd64 arm64
PACKAGES ?= ./...
# Further flags for `go test` or the benchmark, such as ARGS='-ginkgo.focus=pool'.
ARGS ?=
# The race detector needs cgo, which Go switches off on a machine without a C compiler.
TEST_FLAGS ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race,$(warning no C compiler, so no race detector))

TOOLS := bin/tools
TAGS := e2e,chaos,load
LINUX_BIN := bin/linux_$(ARCH)
IMAGE_TAR ?= dist/image.tar
release_image = dist/release/image_$(VERSION)_$(1).tar
# With the same flags everywhere, the dependencies are compiled once, and once more for the race detector.
export GOFLAGS += -trimpath
verify lint generate e2e e2e-light chaos load: export CGO_ENABLED = 0
GO_BUILD := CGO_ENABLED=0 go build \
	-ldflags '-s -w -X github.com/commandrun/commandrun/internal/version.release=$(VERSION)'

.PHONY: help demo demo-down deploy-dev test test-oldest fresh e2e e2e-light bench chaos load load-small scale verify lint generate build plugin linux image images push dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: deploy-dev plugin ## Start a cluster, install the chart, and show a first run
	@hack/demo.sh

demo-down: ## Remove that cluster
	@hack/cluster.sh down

deploy-dev: ## Put the current code on that cluster, starting it if need be
	@hack/cluster.sh up
	@$(MAKE) image
	@hack/cluster.sh deploy

test: ## Run the unit and envtest suites; needs no root and no cluster
	@[[ -n $${KUBEBUILDER_ASSETS:-} ]] || hack/tools.sh envtest
	@hack/tools.sh node venv-test
	PATH="$$PATH:$(CURDIR)/$(TOOLS)" KUBEBUILDER_ASSETS="$${KUBEBUILDER_ASSETS:-$(CURDIR)/$(TOOLS)/envtest}" \
		go test $(TEST_FLAGS) -timeout 20m $(PACKAGES) $(ARGS)

test-oldest: ## Run those suites on the oldest API server that is supported
	@hack/tools.sh envtest-oldest
	KUBEBUILDER_ASSETS=$(CURDIR)/$(TOOLS)/envtest-oldest $(MAKE) test

fresh: ## Run `make test` and `make demo` from a clone of HEAD, as on a machine that has nothing installed
	hack/fresh.sh

E2E := go test -tags e2e -count 1 -p 1 -timeout 30m -v
e2e: image plugin ## Run the end-to-end suite on a full node, through the chart
	@[[ $$(uname) != Linux ]] || hack/tools.sh runsc weed
	@hack/tools.sh tmux venv-suites venv-relative-glob node_modules
	@hack/release.sh
	COMMANDRUN_CLUSTER=$${COMMANDRUN_CLUSTER:-e2e} COMMANDRUN_NODE=full hack/cluster.sh with $(E2E) ./test/e2e/... $(ARGS)

e2e-light: image plugin ## Run the part of it that differs on a node that enforces no NetworkPolicy
	hack/cluster.sh with $(E2E) ./test/e2e/platforms -ginkgo.label-filter any-node $(ARGS)

chaos load: image plugin
	@[[ $@ != load || $$(uname) != Linux ]] || hack/tools.sh weed
	COMMANDRUN_CLUSTER=$${COMMANDRUN_CLUSTER:-$@} hack/cluster.sh with go test -tags $@ -count 1 -timeout 2h -v ./test/$@ $(ARGS)
chaos: ## Inject faults while runs flow, on a cluster of its own
load: ## Load the manager, on a cluster of its own

load-small: ## Run small floods, and fail on wrong results and restarts but not on figures
	$(MAKE) load ARGS='-ginkgo.label-filter floods -scale 0.03 -samples 50 -targets=false'

scale: ## Connect the manager to 2,000 simulated agents, in envtest
	$(MAKE) test PACKAGES=./test/scale TEST_FLAGS='-tags load -count 1 -v'

bench: image ## Measure CommandRun beside its baselines; ARGS=-h lists the options
	@hack/tools.sh venv-suites
	GOOS=linux $(GO_BUILD) -o $(LINUX_BIN)/ ./test/bench
	hack/cluster.sh with sh -c 'go run ./test/images/large && hack/cluster.sh exec "$$@"' - $(LINUX_BIN)/bench $(ARGS)

verify: lint ## Lint everything, and check that generated files are current
	@hack/tools.sh actionlint shellcheck helm kubectl ruff venv-suites
	go vet -tags $(TAGS) ./...
	go mod tidy -diff
	$(TOOLS)/ruff check --no-cache .
	$(TOOLS)/ruff format --no-cache --check --quiet sdk test
	$(TOOLS)/venv-suites/bin/mypy $$(git ls-files '*.py' ':!sdk/python/tests' ':!test')
	@# depguard sees direct imports only.
	deps=$$(GOOS=linux go list -deps ./cmd/agent); ! grep k8s.io <<<"$$deps"
	hack/generate.sh --check
	$(TOOLS)/helm lint --strict --quiet --kube-version 1.31.0 charts/commandrun
	$(TOOLS)/kubectl kustomize config/default >/dev/null
	$(TOOLS)/shellcheck --check-sourced .ci/run hack/*.sh
	$(TOOLS)/actionlint -shellcheck $(TOOLS)/shellcheck

lint: ## Run golangci-lint alone, on PACKAGES
	@hack/tools.sh golangci-lint
	$(TOOLS)/golangci-lint run --build-tags $(TAGS) $(PACKAGES)

generate: ## Regenerate code, CRDs, RBAC, Kustomize bases and the API reference
	hack/generate.sh

build: plugin linux ## Build the plugin into bin/, and the image's programs into bin/linux_ARCH/
	@[[ $$(uname) != Linux ]] || ln -sf linux_$(ARCH)/{manager,agent} bin/

PLUGIN_DIR ?= bin
plugin:
	$(GO_BUILD) -o $(PLUGIN_DIR)/ ./cmd/kubectl-cmdrun

linux:
	@echo "==> building the manager, the agent and the plugin (minutes, the first time)"
	@GOOS=linux GOARCH=$(ARCH) $(GO_BUILD) -o $(LINUX_BIN)/ ./cmd/...

image: linux ## Write dist/image.tar, without Docker
	@mkdir -p $(dir $(IMAGE_TAR))
	@$(GO_BUILD) -o $(TOOLS)/ ./hack/image
	$(TOOLS)/image -tag $(IMAGE):$(VERSION) -arch $(ARCH) -out $(IMAGE_TAR) $(patsubst cmd/%,$(LINUX_BIN)/%,$(sort $(wildcard cmd/*)))

images:
	for arch in $(ARCHES); do $(MAKE) image ARCH=$$arch IMAGE_TAR=$(call release_image,$$arch); done

push: images ## Push IMAGE:VERSION, for every one of ARCHES, to your registry
	@hack/tools.sh crane
	for arch in $(ARCHES); do $(TOOLS)/crane push $(call release_image,$$arch) $(IMAGE):$(VERSION)-$$arch; done
	$(TOOLS)/crane index append --docker-empty-base --tag $(IMAGE):$(VERSION) $(addprefix --manifest $(IMAGE):$(VERSION)-,$(ARCHES))

dist: ## Build a release into dist/release; set VERSION, IMAGE and DOWNLOAD_URL
	VERSION=$(VERSION) IMAGE=$(IMAGE) hack/dist.sh

clean: ## Remove what was built
	rm -rf bin dist
