#!/bin/sh
# Usage: installed.sh RELEASE lint-templates.sh PYTHON, where PYTHON has cfn-lint.
set -eu
package=$(cd "$(dirname "$0")/.." && pwd)
cd "$EKSAPPLY_PROJECTS"

cp -R "$package/src" oldest
"$package/node_modules/.bin/tsc" --noEmit --strict --skipLibCheck --target es2023 --module node20 \
	--types node --typeRoots "$package/node_modules/@types" oldest/src/*.ts
echo "the package's sources compile against the oldest CDK"

for project in oldest newest; do
	"$PWD/$project/bin/shop" out https://charts.example.com
done
# W3005 is a DependsOn that a reference implies, which CDK itself writes for every function.
lint() { "$python" -c 'from cfnlint.runner import main; main()' --ignore-checks W3005 "$@"; }
python=$1
lint --template newest/out/*/3/*.template.json
# W1034 is the age of the runtimes of CDK's own functions.
lint W1034 --template oldest/out/*/3/*.template.json
echo "cfn-lint passed:" ./*/out/*/3/*.template.json
