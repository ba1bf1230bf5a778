#!/bin/sh
# Usage: installed.sh TARBALL COMMAND...
# Installs the package as a user would, outside the checkout and with no Go, beside the app in test/shop.
# Then runs COMMAND, with EKSAPPLY_SHOP naming a program that synthesises that app: see app.ts for its arguments.
set -eu
package=$(cd "$(dirname "$0")/.." && pwd)
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cp "$1" "$project/eksapply-cdk.tgz"
shift

mkdir "$project/bin"
for program in node npm sh; do
	ln -s "$(command -v "$program")" "$project/bin/"
done
cp -R "$package/test/shop/manifests" "$package/build/test/shop/app.js" "$project"
(
	cd "$package"
	pinned=$(node -p 'const all = require("./package.json").devDependencies;
		["aws-cdk-lib", "constructs", "@aws-cdk/lambda-layer-kubectl-v34"].map((name) => name + "@" + all[name]).join(" ")')
	cd "$project"
	echo '{"private": true}' >package.json
	# shellcheck disable=SC2086 # a list of words
	PATH="$project/bin" npm install --prefer-offline --no-audit --no-fund ./eksapply-cdk.tgz $pinned
)

export EKSAPPLY_SHOP="$project/bin/shop"
cat >"$EKSAPPLY_SHOP" <<'END'
#!/bin/sh
cd "${0%/bin/shop}" && PATH="$PWD/bin" exec node app.js "$@"
END
chmod +x "$EKSAPPLY_SHOP"
"$@"
