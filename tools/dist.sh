#!/usr/bin/env bash
# Writes release archives and their checksums. `make dist` runs it.
#   VERSION    default: what git describe says, or else "dev"
#   PLATFORMS  OS/ARCH pairs, with spaces or commas between; default: all that are released
#   DIST       the folder to write to; default: dist
set -euo pipefail
cd "$(dirname "$0")/.."

fail() { echo "dist: $*" >&2; exit 1; }

released="linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"
read -ra platforms <<<"$(tr ',_' ' /' <<<"${PLATFORMS:-$released}")"
((${#platforms[@]})) || fail "PLATFORMS names nothing: choose from $released"
for platform in "${platforms[@]}"; do
  [[ " $released " == *" $platform "* ]] || fail "unknown platform $platform: choose from $released"
done

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
[[ $version =~ ^[0-9A-Za-z][0-9A-Za-z.+-]*$ ]] ||
  fail "the version \"$version\" must be letters, digits, dots, dashes and plus signs: set VERSION"

mkdir -p "${DIST:=dist}"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp LICENSE README.md "$stage"

# The archive should not name the user who made it.
if [[ $(tar --version) == *GNU* ]]; then owner=(--owner=0 --group=0); else owner=(--uid 0 --gid 0); fi

for platform in "${platforms[@]}"; do
  archive=$DIST/bivy_${version}_${platform/\//_}.tar.gz
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -buildvcs=false \
    -ldflags "-s -w -X github.com/bivyfn/bivy/internal/version.version=$version" -o "$stage/bivy" ./cmd/bivy
  chmod 755 "$stage/bivy"
  chmod 644 "$stage/LICENSE" "$stage/README.md"
  # COPYFILE_DISABLE keeps macOS from adding ._ files.
  COPYFILE_DISABLE=1 tar -czf "$stage/archive" "${owner[@]}" --numeric-owner -C "$stage" bivy LICENSE README.md
  mv "$stage/archive" "$archive"
  echo "$archive"
done

if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
checksums=bivy_${version}_checksums.txt
(cd "$DIST" && "${sum[@]}" "bivy_${version}"_*.tar.gz >"$checksums")
echo "$DIST/$checksums"
