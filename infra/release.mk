# The files of a release, whose users need no Go. Its version is the one in infra/cdk/package.json.

.PHONY: release local-release check-release cross-compile

# Each takes minutes to compile the first time. A Linux one brings the function's zip, which CDK's packages carry too.
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

release: infra/cdk/dist/python
	rm -rf dist/release
	go run ./infra/pack -release "$(TARGETS)" -dir dist/release

# What the checks install and run. They need Linux on x86_64, as CDK's handler does.
LOCAL_RELEASE := dist/check/first
PACK_LOCAL_RELEASE := go run ./infra/pack -release linux/amd64 -dir

local-release: infra/cdk/dist/python
	rm -rf dist/check
	$(PACK_LOCAL_RELEASE) $(LOCAL_RELEASE)

# Built twice to the same bytes, unpacked elsewhere, and used.
check-release: local-release vet-cdk tools infra-checkers
	umask 077 && TZ=Asia/Tokyo $(PACK_LOCAL_RELEASE) dist/check/second
	cd dist/check/second && sha256sum --check --strict ../first/SHA256SUMS
	@$(INFRA_ENV); $(CFN_LINT) $(LOCAL_RELEASE)/*.yaml && echo "cfn-lint passed the release's templates"
	EKSAPPLY_RELEASE="$$PWD/$(LOCAL_RELEASE)" EKSAPPLY_PYTHON="$(INFRA_CACHE)/bin/python" \
		infra/cdk/test/installed.sh $(LOCAL_RELEASE) go test -tags release -count=1 ./internal/testbed/e2e/released

# Nothing that it makes is run, and without optimisation it takes a third less time.
cross-compile:
	for target in $(TARGETS); do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} go build -gcflags='all=-N -l -dwarf=false' -tags lambda.norpc ./cmd/... ./lambda/... || exit; \
	done
