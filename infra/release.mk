# The files of a release, whose users need no Go. Its version is the one in infra/cdk/package.json.

.PHONY: release check-release cross-compile

# Each takes minutes to compile the first time. A Linux one brings the function's zip, and that of CDK_ARCH the npm package.
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
PACK_RELEASE = go run ./infra/pack -release "$(TARGETS)" -arch $(CDK_ARCH) -dir

release: infra/cdk/.jsii
	rm -rf dist/release
	$(PACK_RELEASE) dist/release

# What this machine can run, which must be Linux: built twice to the same bytes, unpacked elsewhere, and used.
check-release: CDK_ARCH = $(shell go env GOARCH)
check-release: TARGETS = linux/$(CDK_ARCH)
check-release: infra/cdk/.jsii vet-cdk tools infra-checkers
	rm -rf dist/check
	$(PACK_RELEASE) dist/check/first
	umask 077 && TZ=Asia/Tokyo $(PACK_RELEASE) dist/check/second
	cd dist/check/second && sha256sum --check --strict ../first/SHA256SUMS
	@$(INFRA_ENV); $(CFN_LINT) dist/check/first/*.yaml && echo "cfn-lint passed the release's templates"
	EKSAPPLY_RELEASE="$$PWD/dist/check/first" infra/cdk/test/installed.sh dist/check/first/eksapply-cdk-*.tgz \
		go test -tags release -count=1 ./internal/testbed/e2e/released

# With the flags of a release, which then finds it all compiled.
cross-compile:
	for target in $(TARGETS); do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} go build -trimpath -buildvcs=false -tags lambda.norpc ./cmd/... ./lambda/... || exit; \
	done
