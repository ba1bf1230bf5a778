#!/bin/sh
# api.sh: fail if a program that compiles against the released public packages might no longer.
set -eu
cd "$(dirname "$0")/../.."

packages="pkg/applier pkg/cloud pkg/handler pkg/object"
release=$(infra/release/source.sh)
apidiff=$EKSAPPLY_CACHE/bin/apidiff
module=$(go list -m)

# Not cached: its format changes with Go and apidiff.
released_api=$(mktemp)
trap 'rm -f "$released_api"' EXIT

status=0
for package in $packages; do
	(cd "$release" && "$apidiff" -w "$released_api" "$module/$package")
	# apidiff exits with 0 whatever it finds.
	changes=$("$apidiff" -incompatible "$released_api" "$module/$package")
	if [ -n "$changes" ]; then
		printf '%s is incompatible with the release:\n%s\n' "$package" "$changes" >&2
		status=1
	fi
done
[ $status -ne 0 ] || echo "compatible with the release: $packages"
exit $status
