#!/usr/bin/env bash
# Builds the release archives and their checksums into dist/.
#
#   scripts/dist.sh [OS/ARCH...]
#
# VERSION names the release; the default comes from git. Needs Go, tar and zip.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
	echo "scripts/dist.sh: $*" >&2
	exit 1
}

targets=("$@")
[[ $# -gt 0 ]] || targets=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64)
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
[[ $version =~ ^[0-9A-Za-z][0-9A-Za-z.+-]*$ ]] || fail "a version has only letters, digits and . + -, unlike \"$version\""
for target in "${targets[@]}"; do
	go tool dist list | grep -xF -- "$target" >/dev/null || fail "Go has no target \"$target\"; write one like linux/amd64"
	[[ $target != windows/* ]] || command -v zip >/dev/null || fail "zip is needed for $target"
done

checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
# Whoever unpacks as root must not get files that the builder's user id owns.
ownership=(--uid 0 --gid 0)
[[ $(tar --version) != *GNU* ]] || ownership=(--owner=0 --group=0 --numeric-owner)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/dist"
umask 022

for target in "${targets[@]}"; do
	os=${target%/*} arch=${target#*/}
	name=tiergate_${version}_${os}_${arch}
	echo "building $name"
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath \
		-ldflags "-s -w -X example.com/tiergate/internal/version.release=$version" -o "$stage/$name/" ./cmd/tiergate
	cp -R LICENSE README.md docs "$stage/$name/"
	if [[ $os == linux ]]; then
		mkdir "$stage/$name/deploy"
		cp -R deploy/systemd deploy/monitoring "$stage/$name/deploy/"
	fi
	if [[ $os == windows ]]; then
		(cd "$stage" && zip -qrX "dist/$name.zip" "$name")
	else
		tar "${ownership[@]}" -C "$stage" -czf "$stage/dist/$name.tar.gz" "$name"
	fi
done

(cd "$stage/dist" && "${checksum[@]}" tiergate_* >SHA256SUMS)
# Only now, so that a failed build leaves the last release whole.
rm -rf dist
mv "$stage/dist" dist
cat dist/SHA256SUMS
