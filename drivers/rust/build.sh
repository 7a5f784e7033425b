#!/usr/bin/env bash
# Builds drivers into dist/, beside this file.
#
#   build.sh [TARGET...]     the first four, unless some are named
#
#   native       dist/native/parity-run-tract
#   wasm         dist/wasm/parity-run-tract.wasm
#   wasm-simd    dist/wasm-simd/parity-run-tract.wasm
#   aarch64      dist/aarch64/parity-run-tract, for Linux, statically linked
#   relu         dist/examples/relu, which needs no tract
#   relu-wasm    dist/examples/relu.wasm
#   layout-bug   dist/examples/layout_bug: tract behind faulty glue
#
# PROFILE=quick compiles several times faster than the default, release, and gives slower programs.
set -euo pipefail
cd "$(dirname "$0")"

profile=${PROFILE:-release}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=${CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER:-aarch64-linux-gnu-gcc}

wasm=wasm32-unknown-unknown
# That target has no source of randomness. tract needs one only for random operators without a seed.
no_random='--cfg getrandom_backend="unsupported"'

# build FOLDER FILE TRIPLE RUSTFLAGS CARGO_ARGUMENT...
build() {
  local folder=dist/$1 file=$2 triple=$3 flags=$4
  shift 4
  RUSTFLAGS="${RUSTFLAGS:-} $flags" cargo build --profile "$profile" ${triple:+--target "$triple"} "$@"
  mkdir -p "$folder"
  install "$CARGO_TARGET_DIR/$triple/$profile/$file" "$folder"
}

(($#)) || set -- native wasm wasm-simd aarch64
for target; do
  case $target in
    native) build native parity-run-tract "" "" -p parity-run-tract ;;
    wasm) build wasm parity-run-tract.wasm $wasm "$no_random" -p parity-run-tract ;;
    wasm-simd) build wasm-simd parity-run-tract.wasm $wasm "$no_random -C target-feature=+simd128" -p parity-run-tract ;;
    aarch64) build aarch64 parity-run-tract aarch64-unknown-linux-gnu "-C target-feature=+crt-static" -p parity-run-tract ;;
    relu) build examples examples/relu "" "" --example relu ;;
    relu-wasm) build examples examples/relu.wasm $wasm "" --example relu ;;
    layout-bug) build examples examples/layout_bug "" "" -p parity-run-tract --example layout_bug ;;
    *)
      echo "unknown target \"$target\": choose from native, wasm, wasm-simd, aarch64, relu, relu-wasm and layout-bug" >&2
      exit 2
      ;;
  esac
done
