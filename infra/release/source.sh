#!/bin/sh
# source.sh: unpack the released commit into $EKSAPPLY_CACHE, once, and print its folder.
set -eu
cd "$(dirname "$0")/../.."

commit=f84151c77a28379d9648908337acd8d4557d61a2
cache=${EKSAPPLY_CACHE:?run this through make, which names the cache}
release=$cache/release-$commit

if [ ! -d "$release" ]; then
	if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "this checkout lacks the released commit $commit: use a full git clone, or run 'git fetch --unshallow' in a shallow one" >&2
		exit 1
	fi
	# Moved into place when whole, so that an interrupted run leaves no half of a release.
	mkdir -p "$cache"
	scratch=$(mktemp -d "$release.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	git archive --prefix=source/ --output "$scratch/source.tar" "$commit"
	tar -xf "$scratch/source.tar" -C "$scratch"
	mv "$scratch/source" "$release"
fi
echo "$release"
