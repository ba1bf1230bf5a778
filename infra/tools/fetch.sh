#!/bin/sh
# fetch.sh cluster|helm|helmfile|lint: get the programs that the tests or a check need into $EKSAPPLY_CACHE/bin.
# With EKSAPPLY_KUBERNETES=1.30, that version's control plane goes into a folder of its own beside bin.
set -eu
cd "$(dirname "$0")"

cache=${EKSAPPLY_CACHE:?run this through make, which names the cache}
bin=$cache/bin
default_kubernetes=1.34.3
golangci_lint=v2.15.0
helmfile=1.5.2
kubernetes="kube-apiserver kube-controller-manager kube-scheduler kubectl"

# holds DIR PROGRAM...
holds() {
	dir=$1 && shift
	for program; do [ -x "$dir/$program" ] || return 1; done
}

# link DIR PROGRAM...
link() {
	dir=$(cd "$1" && pwd) && shift
	for program; do
		[ "$(readlink "$bin/$program")" = "$dir/$program" ] || ln -sf "$dir/$program" "$bin/$program"
	done
}

# build PROGRAM PACKAGE [LDFLAGS] builds once for each version that go.mod pins.
build() {
	out=$cache/go/$1-$(go list -f '{{.Module.Version}}' "$2")
	if ! holds "$out" "$1"; then
		echo "building $1"
		CGO_ENABLED=0 go build -trimpath -ldflags "-s -w ${3-}" -o "$out/$1" "$2"
	fi
	link "$out" "$1"
}

# install_apart PROGRAM PACKAGE VERSION keeps a program's many dependencies out of go.mod.
install_apart() {
	out=$cache/go/$1-$3
	if ! holds "$out" "$1"; then
		echo "building $1"
		CGO_ENABLED=0 GOBIN=$out go install "$2@$3"
	fi
	link "$out" "$1"
}

from_assets() {
	[ -n "${KUBEBUILDER_ASSETS-}" ] || return 1
	if ! holds "$KUBEBUILDER_ASSETS" $kubernetes; then
		echo "passing over KUBEBUILDER_ASSETS, which must hold all of: $kubernetes" >&2
		return 1
	fi
	link "$KUBEBUILDER_ASSETS" $kubernetes
}

# from_conda VERSION
from_conda() {
	prefix=$cache/conda-$1
	if ! holds "$prefix/bin" $kubernetes; then
		command -v micromamba >/dev/null || return 1
		echo "installing Kubernetes $1 from conda-forge"
		micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
			"kubernetes-server=$1" "kubernetes-client=$1" || return 1
	fi
	link "$prefix/bin" $kubernetes
}

# helm_from_conda NAME VERSION
helm_from_conda() {
	prefix=$cache/conda-helm-$2
	holds "$prefix/bin" helm ||
		micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "kubernetes-helm=$2"
	ln -sf "$prefix/bin/helm" "$bin/$1"
}

from_source() {
	version=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)
	minor=$(echo "$version" | cut -d. -f2)
	holds "$bin" $kubernetes || echo "building Kubernetes $version: about ten minutes on two cores, once"
	# Without these the programs call themselves v0.0.0.
	stamp=
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		stamp="$stamp -X $package.gitVersion=$version -X $package.gitMajor=1 -X $package.gitMinor=$minor"
	done
	for name in $kubernetes; do build "$name" "k8s.io/kubernetes/cmd/$name" "$stamp"; done
}

# of_version VERSION builds the one that go.mod pins, which is newer than conda-forge's, and installs any other.
of_version() {
	case $1 in
	*[!0-9.]* | *..*) echo "EKSAPPLY_KUBERNETES is '$1': give a version such as 1.30 or 1.30.3" >&2 && exit 2 ;;
	esac
	bin=$cache/kubernetes-$1
	mkdir -p "$bin"
	pinned=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)
	case $pinned in
	"v$1" | "v$1".*) from_source ;;
	*) from_conda "$1" || { echo "Kubernetes $1 needs micromamba, and that version on conda-forge; $pinned is built from source" >&2 && exit 1; } ;;
	esac
}

mkdir -p "$bin"
case ${1-} in
cluster)
	# With the etcd of conda-forge or Debian, which is 3.4, the API server answers no list from its cache.
	build etcd go.etcd.io/etcd/server/v3
	build kwok sigs.k8s.io/kwok/cmd/kwok
	build aws-lambda-rie github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie
	if [ -n "${EKSAPPLY_KUBERNETES-}" ]; then
		of_version "$EKSAPPLY_KUBERNETES"
	else
		from_assets || from_conda $default_kubernetes || from_source
	fi
	;;
helm)
	helm_from_conda helm3 3.15.1
	helm_from_conda helm4 4.2.0
	;;
helmfile)
	prefix=$cache/conda-helmfile-$helmfile
	holds "$prefix/bin" helmfile ||
		micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --no-deps "helmfile=$helmfile"
	link "$prefix/bin" helmfile
	;;
lint)
	install_apart golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint $golangci_lint
	;;
*)
	echo "usage: $0 cluster|helm|helmfile|lint" >&2
	exit 2
	;;
esac
