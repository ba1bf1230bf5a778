#!/bin/sh
# Usage: installed.sh RELEASE COMMAND...
# Installs the package and its tool from the folder RELEASE as a user would, outside the checkout and with no Go: once
# on the oldest CDK that it supports, and once on the newest. Then runs COMMAND, with EKSAPPLY_PROJECTS naming the folder
# that holds the two projects, `oldest` and `newest`. In each, bin is all the PATH that a user needs, and bin/shop
# synthesises the app in test/shop: see app.ts for its arguments.
set -eu
package=$(cd "$(dirname "$0")/.." && pwd)
release=$(cd "$1" && pwd)
shift
EKSAPPLY_PROJECTS=$(mktemp -d)
export EKSAPPLY_PROJECTS
trap 'rm -rf "$EKSAPPLY_PROJECTS"' EXIT

# install NAME FIELD takes the least versions that a field of package.json allows.
install() (
	mkdir -p "$EKSAPPLY_PROJECTS/$1/bin"
	cd "$EKSAPPLY_PROJECTS/$1"
	for program in node npm npx sh; do
		ln -s "$(command -v "$program")" bin/
	done
	cat >bin/shop <<'END'
#!/bin/sh
cd "${0%/bin/shop}" && PATH="$PWD/bin" exec node app.js "$@"
END
	chmod +x bin/shop
	cp -R "$package/test/shop/manifests" "$package/build/test/shop/app.js" .
	echo '{"private": true}' >package.json

	PATH=$PWD/bin
	pinned=$(node -p 'const all = require(process.argv[1])[process.argv[2]];
		["aws-cdk-lib", "constructs"].map((name) => name + "@" + all[name].replace("^", "")).join(" ")' "$package/package.json" "$2")
	# shellcheck disable=SC2086 # a list of words
	npm install --prefer-offline --no-audit --no-fund --save-exact "$release"/eksapply-cdk-*.tgz $pinned
	npm install --prefer-offline --no-audit --no-fund --save-optional "$release"/eksapply-tool-*.tgz
)

install oldest peerDependencies
install newest devDependencies
"$@"
