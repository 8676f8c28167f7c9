#!/bin/sh
# Run by mmdebstrap, outside the new system: customize.sh ROOT OUTPUT
set -eu
root=$1 output=$2
cd "$root"

# The kernels are started from outside. User-Mode Linux's modules stay inside.
cp boot/vmlinuz-* "$output/vmlinuz"
cp boot/initrd.img-* "$output/initrd"
chroot . sh -c 'cd /tmp && apt-get -qq download user-mode-linux && dpkg-deb -x user-mode-linux_*.deb uml'
# This machine's C library may be too old for that kernel, so it loads the image's, through a link named .image.
cp -L usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 usr/lib/x86_64-linux-gnu/libc.so.6 "$output/"
LC_ALL=C sed 's|/lib64/ld-linux-x86-64|.image/ld-linux-x86-64|' tmp/uml/usr/bin/linux.uml >"$output/linux.uml"
chmod +x "$output/linux.uml"
cp -a tmp/uml/usr/lib/uml/modules/* usr/lib/modules/
for release in tmp/uml/usr/lib/uml/modules/*; do chroot . depmod "${release##*/}"; done
rm -r tmp/uml tmp/*.deb boot/vmlinuz-* boot/initrd.img-*

# The only apt source is a folder, so that `apt-get install haproxy keepalived` has real work and needs no network.
mkdir -p srv/packages/partial
chroot . apt-get -qq install --download-only --no-install-recommends -o Dir::Cache::archives=/srv/packages \
    haproxy keepalived containerd runc containernetworking-plugins conntrack ethtool socat
(cd srv/packages && rm -r partial lock && dpkg-scanpackages . >Packages)
rm -f etc/apt/sources.list.d/* etc/apt/apt.conf.d/99mmdebstrap etc/ssh/ssh_host_*
echo 'deb [trusted=yes] file:/srv/packages ./' >etc/apt/sources.list

chroot . useradd --create-home --shell /bin/bash --password '*' ops
echo 'ops ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/ops
chmod 440 etc/sudoers.d/ops
printf 'AuthorizedKeysFile /etc/ssh/bed_keys .ssh/authorized_keys\nHostKey /etc/ssh/bed_host_key\n' \
    >etc/ssh/sshd_config.d/bed.conf

# The bed writes these for each guest.
rm -f etc/hostname etc/hosts etc/machine-id var/lib/dbus/machine-id
: >etc/resolv.conf

printf '[Match]\nOriginalName=vec0\n[Link]\nName=eth0\n' >etc/systemd/network/10-uml.link
cat >etc/systemd/system/bed-uml.service <<'UNIT'
[Unit]
Description=Make up for what User-Mode Linux lacks
ConditionVirtualization=uml
Before=ssh.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
# Its nftables have no nat table, and the kubelet insists on a clock speed.
ExecStart=update-alternatives --quiet --set iptables /usr/sbin/iptables-legacy
ExecStart=sh -c 'sed "/^processor/a cpu MHz : 2000.000" /proc/cpuinfo >/run/cpuinfo && mount --bind /run/cpuinfo /proc/cpuinfo'

[Install]
WantedBy=multi-user.target
UNIT
chroot . systemctl --quiet enable systemd-networkd.service bed-uml.service
chroot . systemctl --quiet mask getty.target getty-static.service sshd-keygen.service \
    apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer

# Much of a boot would go on terminals and virtual sockets that no test uses.
mkdir -p etc/systemd/system-generators etc/systemd/system/systemd-udev-trigger.service.d
ln -s /dev/null etc/systemd/system-generators/systemd-ssh-generator
printf '[Service]\nExecStart=\nExecStart=udevadm trigger --action=add -s block -s net -s pci -s virtio\n' \
    >etc/systemd/system/systemd-udev-trigger.service.d/bed.conf
