#!/bin/sh
# function.sh: build the released commit's function, once, as $EKSAPPLY_CACHE/bin/released-function.
set -eu

release=$("$(dirname "$0")/source.sh")
if [ ! -x "$release/bootstrap" ]; then
	echo "building the released function"
	CGO_ENABLED=0 go -C "$release" build -buildvcs=false -tags=lambda.norpc -ldflags="-s -w" -o bootstrap ./lambda/bootstrap
fi
mkdir -p "$EKSAPPLY_CACHE/bin"
ln -sf "$release/bootstrap" "$EKSAPPLY_CACHE/bin/released-function"
