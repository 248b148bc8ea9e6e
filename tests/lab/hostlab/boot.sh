#!/bin/sh
# Runs in a host's directory and new namespaces, mounts its disk and becomes its systemd.
# Usage: boot.sh HOSTNAME CGROUPS, where CGROUPS is "v2" or a list of v1 hierarchies.
set -eu
name=$1
cgroups=$2

# Without "volatile", powering off would sync the machine's whole disk.
rm -rf work
mkdir -p work root
mount -t overlay overlay -o lowerdir=parts/debian,upperdir=upper,workdir=work,volatile root
mount --bind var root/var
for programs in parts/kubernetes/*; do
    mkdir -p "root/opt/kubernetes/${programs##*/}"
    mount --bind -o ro "$programs" "root/opt/kubernetes/${programs##*/}"
done
mkdir -p root/opt/testing
mount --bind -o ro parts/testing root/opt/testing

mount -t proc proc root/proc
find proc -type f -exec mount --bind {} root/{} \;

cd root
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/pts dev/shm
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/kmsg dev/
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

if [ "$cgroups" = v2 ]; then
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    set --
else
    mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
    for hierarchy in $cgroups; do
        options=$hierarchy
        [ "$hierarchy" != systemd ] || options=none,name=systemd
        mkdir "sys/fs/cgroup/$hierarchy"
        mount -t cgroup -o "$options" cgroup "sys/fs/cgroup/$hierarchy"
    done
    set -- SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1 systemd.unified_cgroup_hierarchy=0
fi

printf %s "$name" >proc/sys/kernel/hostname
mkdir -p .machine
pivot_root . .machine
export PATH=/usr/sbin:/usr/bin
umount -l /.machine
mount --make-rshared /
exec env -i container=lab /sbin/init "$@" </dev/null
