#!/bin/busybox sh
# shellcheck shell=dash
# The first process of an emulated Arm machine, whose root is the unpacked packages.
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
busybox mkdir -p /proc /sys /dev /tmp
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs dev /dev
modprobe -a virtio_pci virtio_net
busybox ip link set lo up
busybox ip address add 10.0.2.15/24 dev eth0
busybox ip link set eth0 up
inferry devices | busybox sed 's/^/CHECK /'
inferryd --config /etc/inferry/inferry.textproto --listen 0.0.0.0 --cache-dir /tmp/cache
