#!/usr/bin/env bash
# A real one-node cluster runs the device plugin's image and manifests, and pods that share a board. It needs root or sudo.
#
# A kubelet changes the machine's kernel settings. So the whole test runs in namespaces of its own, where those
# settings and the cgroups are read-only, the network is loopback alone, and the system's folders for state are empty.

scripts/conda-tools.sh podman podman=5.8 crun
scripts/conda-tools.sh kubernetes kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd
# These are unpacked rather than installed, since containerd's package would start a service.
if [[ ! -d $TOOLS/containerd ]]; then
  mkdir -p "$TOOLS/containerd.part"
  (
    cd "$TOOLS/containerd.part" || exit
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download containerd busybox-static
    for package in ./*.deb; do
      dpkg-deb -x "$package" . && rm "$package"
    done
  )
  mv -T "$TOOLS/containerd.part" "$TOOLS/containerd"
fi

isolate_and_test() {
  local folder setting
  # With `bind`, only this namespace's mount becomes read-only, and not the file system itself.
  for folder in $(findmnt --noheadings --list --output TARGET --submounts /sys); do
    mount -o remount,bind,ro "$folder"
  done
  mount --bind -o ro /proc/sys /proc/sys
  for folder in /run /var/lib /var/log /dev/shm /etc/OpenCL/vendors; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
  done
  # The kubelet leaves a setting alone if it has the right value, so plain files stand in for the six that it wants.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"/run/${setting//[\/=]/-}"
    mount --bind "/run/${setting//[\/=]/-}" "/proc/sys/${setting%=*}"
  done
  busybox ip link set lo up
  "$1" -m pytest -q -m long -o cache_dir=/run/pytest tests/python/test_kubernetes.py
}

as_root=()
((EUID == 0)) || as_root=(sudo)
programs=$TOOLS/kubernetes/bin:$TOOLS/podman/bin:$TOOLS/containerd/usr/bin:$TOOLS/containerd/bin
"${as_root[@]}" env -i "PATH=$programs:/usr/bin:/usr/sbin" HOME=/run "CARGO_TARGET_DIR=${TOOLS%/*}" PYTHONDONTWRITEBYTECODE=1 \
  unshare -mnpuf --kill-child --mount-proc bash -euc "$(declare -f isolate_and_test); isolate_and_test \"\$0\"" "$PYTHON"
