# The npm package in infra/cdk, and its checks. They need Node.js 20.19 or later, and npm.

.PHONY: cdk cdk-deps cdk-function cdk-tool lint-cdk vet-cdk test-cdk test-cdk-app check-cdk-package

IN_CDK := cd infra/cdk && export PATH="$$PWD/node_modules/.bin:$$PATH" &&

# The packages of a release, with both functions and this machine's tool.
cdk: TARGETS = linux/amd64 linux/arm64 $(shell go env GOOS)/$(shell go env GOARCH)
cdk: release
	cp dist/release/*.tgz dist/release/eksapply_cdk-* dist

cdk-deps: infra/cdk/node_modules/.package-lock.json

# npm writes this file last.
infra/cdk/node_modules/.package-lock.json: infra/cdk/package-lock.json
	cd infra/cdk && npm ci --ignore-scripts --no-audit --no-fund

# Unit tests find these two in the checkout.
cdk-function:
	rm -rf infra/cdk/function
	go run ./infra/pack -arch amd64 -zip infra/cdk/function/eksapply-amd64.zip

cdk-tool:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags lambda.norpc -ldflags='-s -w' -o infra/cdk/tool/ ./cmd/eksapply ./cmd/eksapply-helm

# `namespace` is a reserved word of C#, and the name that CDK's own constructs use.
# The tests need the newest CDK, so it is check-cdk-package that compiles against the oldest.
infra/cdk/.jsii: infra/cdk/node_modules/.package-lock.json infra/cdk/package.json infra/cdk/README.md infra/cdk/src $(wildcard infra/cdk/src/*.ts)
	@rm -rf infra/cdk/lib infra/cdk/.jsii
	$(IN_CDK) jsii --generate-tsconfig tsconfig.jsii.json --fail-on-warnings --silence-warnings reserved-word metadata/missing-dev-dependency

infra/cdk/dist/python: infra/cdk/.jsii
	@rm -rf $@
	$(IN_CDK) jsii-pacmak --code-only --no-fingerprint

# The tests import the package by its name, and so run what jsii compiled.
lint-cdk: infra/cdk/.jsii
	$(IN_CDK) oxlint --type-aware --deny-warnings src test && prettier --log-level warn --check '{src,test}/**/*.ts'

vet-cdk: infra/cdk/.jsii
	@rm -rf infra/cdk/build
	$(IN_CDK) tsc

test-cdk: vet-cdk cdk-function cdk-tool
	$(IN_CDK) node --test build/test/*.test.js

test-cdk-app: local-release vet-cdk tools
	infra/cdk/test/installed.sh $(LOCAL_RELEASE) go test -tags cdkapp -count=1 -timeout 20m ./internal/testbed/e2e/cdkapp

check-cdk-package: local-release vet-cdk infra-checkers
	infra/cdk/test/installed.sh $(LOCAL_RELEASE) infra/cdk/test/lint-templates.sh "$(INFRA_CACHE)/bin/python"
