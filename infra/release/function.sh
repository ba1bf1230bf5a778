#!/bin/sh
# function.sh: build the released commit's function and its Helm worker, once, and link the function as
# $EKSAPPLY_CACHE/bin/released-function.
set -eu

release=$("$(dirname "$0")/source.sh")
# With the test bed's flags, the two share what Go has compiled.
build() {
	if [ ! -x "$release/$1" ]; then
		echo "building the released $1"
		CGO_ENABLED=0 go -C "$release" build -trimpath -buildvcs=false -tags=lambda.norpc -ldflags="-s -w" -o "$1" "$2"
	fi
}
build bootstrap ./lambda/bootstrap
build eksapply-helm ./cmd/eksapply-helm
mkdir -p "$EKSAPPLY_CACHE/bin"
ln -sf "$release/bootstrap" "$EKSAPPLY_CACHE/bin/released-function"
