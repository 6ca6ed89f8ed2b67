#!/bin/sh
# Usage: node_namespaces.sh FOLDER ADDRESS CGROUP...
# The first process of a test node. It is started in new mount, network, pid, ipc and uts namespaces,
# and keeps a kubelet's changes inside them. When its input ends, so does every process of the node.
set -eu
folder=$1 address=$2
shift 2

if [ -z "${HAS_CGROUPS-}" ]; then
	for cgroup; do echo 0 >"$cgroup/cgroup.procs"; done
	HAS_CGROUPS=yes exec unshare --cgroup sh "$0" "$folder" "$address" "$@"
fi

# Only the node's own cgroups are in sight, as if they were the roots. They are bound and not
# mounted afresh, which could make a hierarchy or change one's options.
mkdir "$folder/cgroup"
mount -t tmpfs cgroup "$folder/cgroup"
for cgroup; do
	place=$folder/cgroup$(findmnt --noheadings --output TARGET --target "$cgroup" | sed 's|^/sys/fs/cgroup||')
	[ $# != 1 ] || place=$folder/cgroup
	mkdir -p "$place"
	mount --bind "$cgroup" "$place"
done
umount --recursive /sys
mount -t sysfs -o ro sysfs /sys
mount --rbind "$folder/cgroup" /sys/fs/cgroup
umount --recursive "$folder/cgroup"

# Only the network's settings belong to a namespace, so all others are read-only. Those that a
# kubelet insists on (setupKernelTunables, in its source) seem to have the values that it wants.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	mask=$(mktemp "$folder/mask.XXXXXX")
	echo "${setting#*=}" >"$mask"
	mount --bind -o ro "$mask" "/proc/sys/${setting%=*}"
done

# No daemon of the machine is met, and none of its folders is written.
mount -t tmpfs run /run
for path in /var/lib /var/log; do
	mkdir -p "$folder$path"
	mount --bind "$folder$path" "$path"
done
mount --make-rshared /

hostname node
ip link set lo up
ip address add "$address/32" dev lo
echo ready
exec env --ignore-signal=CHLD cat
