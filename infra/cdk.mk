# The npm package in infra/cdk, and its checks.

.PHONY: cdk-deps

cdk-deps: infra/cdk/node_modules/.package-lock.json

# npm writes this file last.
infra/cdk/node_modules/.package-lock.json: infra/cdk/package-lock.json
	cd infra/cdk && npm ci --ignore-scripts --no-audit --no-fund
