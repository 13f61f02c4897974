#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process. It runs each line from the second serial port as a command, and follows the
# command's output with a line that has its exit status.

/bin/busybox mkdir -p /dev /proc /sys /sbin /usr/bin /usr/sbin
/bin/busybox --install -s
export PATH=/opt:/usr/bin:/usr/sbin:/bin:/sbin
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir -p /run
mkdir -m 1777 /tmp /run/lock
echo 'root:x:0:0::/:/bin/sh
member:x:1000:1000::/tmp:/bin/sh
stranger:x:1001:1001::/tmp:/bin/sh' >/etc/passwd
echo 'root:x:0:
almacl:x:900:member' >/etc/group
ln -s /opt/install /usr/bin
ln -s udevadm /opt/systemd-udevd
systemd-udevd --daemon

exec </dev/ttyS1 >/dev/ttyS1 2>&1
stty raw -echo
echo "exit status 0"
while read -r line; do
  sh -c "$line" </dev/null
  printf '\nexit status %d\n' $?
done
