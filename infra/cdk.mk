# The npm package in infra/cdk, and its checks. They need Node.js 20.19 or later, and npm.

.PHONY: cdk cdk-deps cdk-function cdk-tool lint-cdk vet-cdk test-cdk test-cdk-app check-cdk-package

# The package carries one function. amd64 is what CDK's handler runs on, in every region.
CDK_ARCH ?= amd64
CDK_TARBALL = dist/eksapply-cdk-$(shell node -p 'require("./infra/cdk/package.json").version').tgz
IN_CDK := cd infra/cdk && export PATH="$$PWD/node_modules/.bin:$$PATH" &&

cdk: cdk-function infra/cdk/.jsii
	@mkdir -p dist
	cd infra/cdk && npm pack --loglevel=warn --pack-destination ../../dist

cdk-deps: infra/cdk/node_modules/.package-lock.json

# npm writes this file last.
infra/cdk/node_modules/.package-lock.json: infra/cdk/package-lock.json
	cd infra/cdk && npm ci --ignore-scripts --no-audit --no-fund

cdk-function:
	rm -rf infra/cdk/function
	go run ./infra/pack -arch $(CDK_ARCH) -zip infra/cdk/function/eksapply-$(CDK_ARCH).zip

cdk-tool:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags lambda.norpc -ldflags='-s -w' -o infra/cdk/tool/ ./cmd/eksapply ./cmd/eksapply-helm

# `namespace` is a reserved word of C#, and the name that CDK's own constructs use.
# The tests need the newest CDK, so it is check-cdk-package that compiles against the oldest.
infra/cdk/.jsii: infra/cdk/node_modules/.package-lock.json infra/cdk/package.json infra/cdk/README.md infra/cdk/src $(wildcard infra/cdk/src/*.ts)
	@rm -rf infra/cdk/lib infra/cdk/.jsii
	$(IN_CDK) jsii --generate-tsconfig tsconfig.jsii.json --fail-on-warnings --silence-warnings reserved-word metadata/missing-dev-dependency

# The tests import the package by its name, and so run what jsii compiled.
lint-cdk: infra/cdk/.jsii
	$(IN_CDK) oxlint --type-aware --deny-warnings src test && prettier --log-level warn --check '{src,test}/**/*.ts'

vet-cdk: infra/cdk/.jsii
	@rm -rf infra/cdk/build
	$(IN_CDK) tsc

test-cdk: vet-cdk cdk-function cdk-tool
	$(IN_CDK) node --test build/test/*.test.js

# The function runs here, so it is built for this machine.
test-cdk-app: CDK_ARCH = $(shell go env GOARCH)
test-cdk-app: cdk vet-cdk tools
	infra/cdk/test/installed.sh $(CDK_TARBALL) go test -tags cdkapp -count=1 -timeout 20m ./internal/testbed/e2e/cdkapp

check-cdk-package: cdk vet-cdk infra-checkers
	infra/cdk/test/installed.sh $(CDK_TARBALL) infra/cdk/test/lint-templates.sh "$(INFRA_CACHE)/bin/python"
