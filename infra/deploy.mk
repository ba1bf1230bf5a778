# Packaging, the targets that `sam build` calls, and the checks of templates and state machines.

# Recipes read BUNDLE from the environment, so that any character in a path stays text.
# It has no default, which would be applied in place of a forgotten bundle, and prune it.
override BUNDLE := $(value BUNDLE)
export BUNDLE

.PHONY: package build-Function build-TenantFunction check-infra check-templates check-machines test-machines test-policies infra-checkers

package:
	go run ./infra/pack -bundle "$$BUNDLE" -arch arm64 -zip dist/eksapply-arm64.zip
	go run ./infra/pack -bundle "$$BUNDLE" -arch amd64 -zip dist/eksapply-amd64.zip

# SAM runs make in a copy of the checkout and names the original's Makefile. A relative
# BUNDLE starts from the original, since it may lead out of the checkout.
build-Function build-TenantFunction: export MAKEFILES_READ = $(strip $(MAKEFILE_LIST))
build-Function build-TenantFunction:
	@case "$$BUNDLE" in /*|"") ;; *) BUNDLE="$${MAKEFILES_READ%%Makefile *}$$BUNDLE" ;; esac; \
	go run ./infra/pack -bundle "$$BUNDLE" \
		-arch "$$(sed -n 's/^ *Architectures: *\[\(.*\)\].*/\1/p' template.yaml)" \
		-dir "$${ARTIFACTS_DIR:?sam build sets this to the folder to fill}"

# The interpreter needs Node.js 22 or later. The folder is named after what is pinned,
# so a new version is installed afresh.
INFRA_PACKAGES := python=3.13 cfn-lint=1.47.1 nodejs=24
INFRA_CACHE = $$EKSAPPLY_CACHE/infra-$$(echo $(INFRA_PACKAGES) | cat - infra/check/package-lock.json | cksum | cut -d' ' -f1)
INFRA_ENV = tools="$(INFRA_CACHE)"; export PATH="$$tools/bin:$$tools/node_modules/.bin:$$PATH" NODE_PATH="$$tools/node_modules"

TEMPLATES := template.yaml $(wildcard infra/*.yaml)
MACHINES := $(wildcard infra/statemachines/*.asl.yaml)

check-infra: check-templates check-machines test-machines

infra-checkers:
	@$(INFRA_ENV); test -f "$$tools/installed" && exit; \
	command -v micromamba >/dev/null || { echo "make check-infra needs micromamba on PATH, to install cfn-lint and Node.js" >&2; exit 1; }; \
	echo "Installing the checkers into $$tools"; \
	rm -rf "$$tools" && micromamba create -q -y -p "$$tools" -c conda-forge $(INFRA_PACKAGES) && \
	cp infra/check/package.json infra/check/package-lock.json "$$tools" && \
	cd "$$tools" && npm ci --ignore-scripts --no-audit --no-fund && touch installed

# The launcher in conda-forge's package imports a module that does not exist.
CFN_LINT := python -c 'from cfnlint.runner import main; main()' --template

check-templates: infra-checkers
	@$(INFRA_ENV); $(CFN_LINT) $(TEMPLATES)
	@echo "cfn-lint passed: $(TEMPLATES)"

check-machines: infra-checkers
	@$(INFRA_ENV); for machine in $(MACHINES); do asl-validator --yaml-path "$$machine" || exit; done

test-machines: infra-checkers tools
	@$(INFRA_ENV); go test -tags statemachine -count=1 -run '^TestMachine' ./internal/testbed/e2e

test-policies: infra-checkers tools vet-cdk cdk-function cdk-tool
	@$(INFRA_ENV); go test -tags policies -count=1 ./internal/testbed/e2e/policies
