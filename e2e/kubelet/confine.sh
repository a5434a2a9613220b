#!/bin/sh
# Runs inside new namespaces, and becomes the kubelet. Usage: confine.sh FOLDER API_PORT KUBELET_FLAGS...
set -eu
dir=$1
port=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin

# A user namespace alone does not keep a kubelet from the host's sysctls and cgroups.
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for cgroup in $(awk '$3 ~ /^cgroup2?$/ { print $2 }' /proc/self/mounts); do mount -o remount,bind,ro "$cgroup"; done

for folder in /var/lib /var/log /run; do mount -t tmpfs tmpfs "$folder"; done
mkdir /var/lib/kubelet
mount --bind "$dir/root" /var/lib/kubelet
mount --bind /dev/null /dev/kmsg
mount --bind "$dir/sys/devices/system/node" /sys/devices/system/node
mount --bind "$dir/sys/devices/system/cpu" /sys/devices/system/cpu
mount --bind "$dir/cpuinfo" /proc/cpuinfo
ip link set lo up
ip address add 192.0.2.1/32 dev lo

# This namespace has no network, so the API server is relayed in through a socket file.
"$dir/node" -e '
  const net = require("net");
  const [, socket, port] = process.argv;
  net.createServer((near) => require("stream").pipeline(near, net.connect(socket), near, () => {})).listen(port, "127.0.0.1");
' "$dir/api.sock" "$port" &

cd "$dir/empty"
exec "$dir/kubelet" --node-ip=192.0.2.1 "$@"
