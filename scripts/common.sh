# shellcheck shell=bash disable=SC2034
# Sourced by every script.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
bin_dir=$(realpath -m "${S3SINK_BIN_DIR:-${CARGO_TARGET_DIR:-$checkout/target}/release}")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/s3sink
PATH=$PATH:/usr/sbin:/sbin
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")
reproducible_tar=(tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner)
case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) architecture=$(uname -m) ;;
esac

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

# Installs the Debian packages that are missing. Each argument is PROOF=PACKAGE, or one word for both,
# where PROOF is a command, a path, or NAME.pc for a library known to pkg-config.
need_packages() {
  local need proof missing=()
  for need; do
    proof=${need%=*}
    case $proof in
      /*) [[ -e $proof ]] ;;
      *.pc) pkg-config --exists "${proof%.pc}" 2>/dev/null ;;
      *) command -v "$proof" >/dev/null ;;
    esac || missing+=("${need#*=}")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "install your system's equivalents of these Debian packages: ${missing[*]}"
  ((EUID == 0)) || die "some packages are missing; install them with: sudo apt-get install ${missing[*]}"

  say "Installing ${missing[*]}"
  mkdir -p "$cache"
  (
    # The build and the lab install side by side, and apt-get does not queue.
    flock 8
    apt-get update || true
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
  ) 8>"$cache/apt.lock" </dev/null >>"$cache/apt.log" 2>&1 ||
    die "apt-get could not install ${missing[*]}: $(tail -n 3 "$cache/apt.log")"
}

# Arguments are the rustup components that are needed too.
need_rust() {
  local component
  command -v cargo >/dev/null || die "Rust is missing; install it with rustup (https://rustup.rs)"
  for component; do
    cargo "${component#rust}" --version >/dev/null 2>&1 || rustup component add "$component" ||
      die "$component is missing; install it with: rustup component add $component"
  done
}

# Packs the folder ROOT as a one-layer image that containerd, Docker, Podman and skopeo all load, and prints its name.
# The same files give the same bytes. A NAME with no tag is tagged by its content. CONFIG is the image's, in JSON.
pack_image() {
  local root=$1 name=$2 config=$3 archive=$4 work layer digest
  work=$(mktemp -d)
  "${reproducible_tar[@]}" -C "$root" -cf "$work/layer.tar" .
  layer=$(sha256sum <"$work/layer.tar" | cut -c-64)
  printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$architecture" "$config" "$layer" >"$work/config.json"
  digest=$(sha256sum <"$work/config.json" | cut -c-64)
  mv "$work/config.json" "$work/$digest.json"
  [[ ${name##*/} == *:* ]] || name+=:sha-${digest:0:12}
  printf '[{"Config":"%s.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$digest" "$name" >"$work/manifest.json"
  "${reproducible_tar[@]}" --mode=644 -C "$work" -cf "$archive" manifest.json "$digest.json" layer.tar
  rm -r "$work"
  echo "$name"
}
