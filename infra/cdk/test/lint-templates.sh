#!/bin/sh
# Usage: installed.sh TARBALL lint-templates.sh PYTHON, where PYTHON has cfn-lint.
set -eu
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$EKSAPPLY_SHOP" "$out" https://charts.example.com
cd "$out"
# W3005 is a DependsOn that a reference implies, which CDK itself writes for every function.
"$1" -c 'from cfnlint.runner import main; main()' --ignore-checks W3005 --template ./*/3/*.template.json
echo "cfn-lint passed:" ./*/3/*.template.json
