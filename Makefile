# Programs are kept outside the checkout, where Go's os.UserCacheDir looks for them.
ifeq ($(shell uname),Darwin)
USER_CACHE := $(HOME)/Library/Caches
else
USER_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
endif
export EKSAPPLY_CACHE ?= $(USER_CACHE)/eksapply

.PHONY: help tools demo programs test test-race test-helm test-upgrade cdk-handler test-cdk-handler vet lint bench

help:
	@echo 'make demo         run the function against a local cluster; needs no AWS account'
	@echo 'make test         run every test'
	@echo 'make test-race    the same with the race detector; needs a C compiler'
	@echo 'make test-helm    hold releases against the helm 3 and 4 commands; needs micromamba'
	@echo 'make test-upgrade carry on with sets that the released function made; needs git history'
	@echo "make test-cdk-handler  send the same events to CDK's kubectl handler and to the function"
	@echo 'make lint         run golangci-lint'
	@echo 'make vet          run go vet'
	@echo 'make bench        time the function beside kubectl, Flux, helm, helmfile and the handler of CDK; BENCH_FLAGS=-h lists the options'
	@echo 'make package      build the zips to deploy'
	@echo 'make cdk          build the packages for CDK, for npm and Python; docs/testing.md lists their checks'
	@echo 'make release      write a release into dist/release; TARGETS="linux/arm64 darwin/arm64" chooses among its systems'
	@echo 'make check-release  unpack the release for this machine elsewhere, and run a chart through each part'
	@echo 'make check-infra  check the templates and state machines'
	@echo 'make tools        fetch or build the local cluster; demo, test and bench do so themselves'
	@echo 'EKSAPPLY_KUBERNETES=1.30 chooses the version of that cluster, for any target'

tools:
	@infra/tools/fetch.sh cluster

demo: tools
	@go run ./internal/testbed/demo

# Compiling Helm takes minutes, and so comes first: beside the tests it would starve those that wait.
programs:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags lambda.norpc ./cmd/... ./lambda/...

# The slowest start first. Go cannot see what a cached result depended on, hence -count=1.
ALL_TESTS := -count=1 -timeout 45m ./pkg/applier ./pkg/handler ./internal/testbed/e2e/... ./...

# On Linux, a process that wakes then waits for its turn. That saves a tenth of the time where servers and tests share the cores.
AS_BATCH = $(shell chrt --batch 0 echo chrt --batch 0 2>/dev/null)

# Built like the programs, the tests share what Go has compiled. More run at once than there are cores, since many wait.
test: tools programs
	CGO_ENABLED=0 $(AS_BATCH) go test -trimpath -p 3 -parallel 12 $(ALL_TESTS)

test-race: tools programs
	CGO_ENABLED=1 go build -race ./...
	CGO_ENABLED=1 $(AS_BATCH) go test -race -parallel 8 $(ALL_TESTS)

test-helm: tools
	@infra/tools/fetch.sh helm
	go test -tags helmcommand -count=1 -parallel 8 -run '^TestHelmCommand' ./pkg/applier ./internal/source/render/helm

# Its interrupted sets each wait out a lease, so many run at once.
test-upgrade: tools
	@infra/release/function.sh
	go test -tags upgrade -count=1 -parallel 16 -timeout 30m -run '^TestUpgrade' ./internal/testbed/e2e

cdk-handler: cdk-deps
	@infra/tools/cdk-handler.sh

test-cdk-handler: tools cdk-handler
	go test -tags cdkhandler -count=1 -parallel 3 -timeout 30m ./internal/testbed/e2e/cdkhandler

vet:
	go vet -tags cdkapp,cdkhandler,helmcommand,policies,release,statemachine,upgrade ./...
	cd infra/tools && go vet ./...

lint:
	@infra/tools/fetch.sh lint
	"$(EKSAPPLY_CACHE)/bin/golangci-lint" run
	cd infra/tools && "$(EKSAPPLY_CACHE)/bin/golangci-lint" run

bench: tools
	@! command -v micromamba >/dev/null || { infra/tools/fetch.sh helm && infra/tools/fetch.sh helmfile; }
	-@$(MAKE) --no-print-directory cdk-handler
	@go run ./internal/testbed/bench $(BENCH_FLAGS)

include infra/deploy.mk
include infra/cdk.mk
include infra/release.mk
