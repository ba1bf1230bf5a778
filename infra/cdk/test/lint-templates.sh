#!/bin/sh
# Usage: installed.sh TARBALL lint-templates.sh PYTHON, where PYTHON has cfn-lint.
set -eu
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$EKSAPPLY_SHOP" "$out" https://charts.example.com
cd "$out"
"$1" -c 'from cfnlint.runner import main; main()' --template ./*/3/*.template.json
echo "cfn-lint passed:" ./*/3/*.template.json
