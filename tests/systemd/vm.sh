#!/usr/bin/env bash
# usage: vm.sh PYTHON FOLDER [PYTEST_ARGUMENT...]
#
# Boots Debian in QEMU, with no network card, and runs checks.py and reboots.py there against this
# working tree.
# FOLDER caches the Debian system. The machine's disk is a copy, so no run affects the next.
set -euo pipefail
PATH=$PATH:/usr/sbin
here=$(dirname "$(realpath "$0")")
python=$1 folder=$(realpath -m "$2")
shift 2
guest=$folder/debian
packages=linux-image-cloud-amd64,udev,systemd-sysv,dbus,libpam-systemd,dbus-user-session
packages+=,cron,git,nats-server,python3-venv

die() { echo "systemd-test: $*" >&2; exit 1; }
in_guest() { chroot "$guest" /usr/bin/env -i PATH=/usr/sbin:/usr/bin "$@"; }

make_debian() {
  # The mirror that this machine's apt uses, or else debootstrap's own.
  local mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' \
    'Origin: Debian' 'Label: Debian' 2>/dev/null | sed -n 1p)}
  echo "Making a Debian system in $guest. This is done once."
  rm -rf --one-file-system "$guest" "$guest.partial"
  # debootstrap mounts /proc. In a namespace, the mount cannot outlive an interruption.
  unshare --mount debootstrap --variant=minbase --include="$packages" \
    bookworm "$guest.partial" ${mirror:+"$mirror"} >"$folder/debootstrap.log" 2>&1 ||
    die "debootstrap failed; see $folder/debootstrap.log"
  echo "$packages" >"$guest.partial/packages"
  mv "$guest.partial" "$guest"
}

install_hydrad() {
  local wheels=$guest/opt/wheels
  rm -rf --one-file-system "${guest:?}"/opt/*
  # nkeys is published only as source. The other wheels must suit the guest's Python, not ours.
  "$python" -m pip -q --disable-pip-version-check wheel --no-deps -w "$wheels" "$here/../.." nkeys
  "$python" -m pip -q --disable-pip-version-check download -d "$wheels" -f "$wheels" \
    --python-version 3.11 --only-binary :all: "$(echo "$wheels"/hydrad-*.whl)[fleet,metrics,notify]" \
    pytest psutil
  in_guest python3 -m venv /opt/venv
  in_guest /opt/venv/bin/pip -q install --no-index -f /opt/wheels 'hydrad[fleet,metrics,notify]' \
    pytest psutil
}

install_checks() {
  mkdir "$guest/opt/tests"
  cp -r "$here" "$here"/../{rig,__init__.py} "$guest/opt/tests/"
  install -Dm644 "$here/../../docs/guides/night.md" "$guest/opt/docs/guides/night.md"
  install -D "$here"/../../.clients/node_modules/@openai/codex-linux-*/vendor/*/bin/codex \
    "$guest/opt/codex/codex"
}

prepare_boot() {
  in_guest id tester >/dev/null 2>&1 || in_guest useradd --create-home tester
  install -D /dev/null "$guest/var/lib/systemd/linger/tester"  # a user manager with no login
  echo guest >"$guest/etc/hostname"
  echo '127.0.0.1 localhost guest' >"$guest/etc/hosts"
  cat >"$guest/opt/run-checks" <<END
check() {
  /opt/venv/bin/python -m pytest -xv --tb=short --color=no -p no:cacheprovider "\$@" ${*@Q}
  status=\$?
  journalctl --no-pager --boot _UID=\$(id -u tester) >/dev/ttyS0
  echo "pytest exited with \$status"
  stty -F /dev/ttyS1 drain -echo  # which waits until that line is out
}
cd /opt
case \$(grep -o 'checks.boot=.' /proc/cmdline) in
  *1) check tests/systemd/checks.py tests/systemd/reboots.py::TestFirstBoot
      echo b >/proc/sysrq-trigger ;;  # a power cut: what is not on the disk yet is lost
  *2) check tests/systemd/reboots.py::TestAfterAPowerCut ;;
  *3) check tests/systemd/reboots.py::TestAfterAReboot ;;
esac
END
  cat >"$guest/etc/systemd/system/checks.service" <<END
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=reboot
FailureAction=reboot

[Service]
Type=oneshot
KillMode=process
Environment=PYTHONUNBUFFERED=1
ExecStart=/bin/bash /opt/run-checks
StandardOutput=file:/dev/ttyS1
END
}

# Runs the machine until it reboots.
boot() {
  # Emulated, so that it also runs where there is no /dev/kvm.
  timeout --foreground 30m qemu-system-x86_64 -nodefaults -display none -nic none -no-reboot \
    -accel tcg -cpu max -m 1536M -drive "file=$folder/disk,format=raw,if=virtio,cache=unsafe" \
    -kernel "$guest"/boot/vmlinuz-* -initrd "$guest"/boot/initrd.img-* \
    -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off \
      systemd.unit=checks.service checks.boot=$1" \
    -serial "file:$folder/console-$1.log" -serial stdio </dev/null | tee "$folder/checks-$1.log"
  # pytest gives 5 if the arguments select none of this boot's checks.
  grep -q '^pytest exited with [05]\b' "$folder/checks-$1.log" ||
    die "failed; the user's journal is in $folder/console-$1.log"
}

((EUID == 0)) || die "debootstrap and chroot need root"
[[ $(uname -m) == x86_64 ]] || die "this needs an x86-64 machine"
for program in debootstrap qemu-system-x86_64 mkfs.ext4; do
  command -v $program >/dev/null || die "run: apt-get install debootstrap qemu-system-x86 e2fsprogs"
done
mkdir -p "$folder"
grep -qsxF "$packages" "$guest/packages" || make_debian
install_hydrad
install_checks
prepare_boot "$@"
trap 'rm -f "$folder/disk"' EXIT
mkfs.ext4 -qF -d "$guest" "$folder/disk" 3G >/dev/null
for number in 1 2 3; do
  boot $number
done
