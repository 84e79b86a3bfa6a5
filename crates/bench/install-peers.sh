#!/bin/sh
# Installs what the benchmark compares Sandbar with, and the large tree that it works on.
# Needs Debian or Ubuntu, Python 3.10 or later, and micromamba.
set -eu

peers=${SANDBAR_BENCH_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/sandbar-bench}
mkdir -p "$peers/bin"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo

$sudo apt-get install --yes --no-install-recommends \
    bubblewrap busybox-static gcc git linux-source-6.1 make watchman xz-utils

python3 -m venv "$peers/python"
"$peers/python/bin/pip" install --quiet swe-rex aiohttp mini-swe-agent openai-codex-cli-bin
micromamba create --yes --quiet --prefix "$peers/conda" --channel conda-forge restic jujutsu

codex=$("$peers/python/bin/python" -c 'import codex_cli_bin as c; print(c.bundled_codex_path())')
ln -sf "$codex" "$peers"/python/bin/swerex-remote "$peers"/python/bin/mini \
    "$peers"/conda/bin/restic "$peers"/conda/bin/jj "$peers/bin/"

if [ ! -d "$peers/linux" ]; then
    tar -xf /usr/src/linux-source-6.1.tar.xz -C "$peers"
    # Debian's last rules ignore every file, which would leave git and jj with nothing to do.
    sed -i '/^# Debian packaging/,$d' "$peers/linux-source-6.1/.gitignore"
    mv "$peers/linux-source-6.1" "$peers/linux"
fi
echo "installed in $peers"
