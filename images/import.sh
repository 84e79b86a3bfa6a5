#!/bin/sh
# Makes an image without a registry.
#
#     images/import.sh busybox TAG [OPTION...]   only a static busybox: no libc, no /etc/passwd
#     images/import.sh debian TAG [OPTION...]    a minimal Debian, by debootstrap; needs root
#
# Options go to `docker import`, as in --change 'USER 7'. SUITE and MIRROR choose the Debian.
set -eu

usage() {
    echo "usage: $0 busybox|debian TAG [OPTION...]" >&2
    exit 2
}

[ $# -ge 2 ] || usage
kind=$1 tag=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
root=$scratch/root
mkdir -m 755 "$root"

case $kind in
busybox)
    busybox=$(command -v busybox) || { echo "install busybox-static" >&2; exit 1; }
    mkdir -m 755 "$root/bin"
    install -m 755 "$busybox" "$root/bin/busybox"
    "$busybox" --list | grep -vx busybox | while read -r applet; do
        "$busybox" ln -s busybox "$root/bin/$applet"
    done
    tar -C "$root" --owner=0 --group=0 -cf "$scratch/root.tar" .
    ;;
debian)
    debootstrap --variant=minbase "${SUITE:-trixie}" "$root" ${MIRROR:+"$MIRROR"} >&2
    rm -f "$root"/var/cache/apt/archives/*.deb
    tar -C "$root" --numeric-owner -cf "$scratch/root.tar" .
    ;;
*) usage ;;
esac
docker import "$@" "$scratch/root.tar" "$tag"
