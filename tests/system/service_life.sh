#!/usr/bin/env bash
# Puts the service through its life in an emulated machine that has the package and models in /srv.
# With "prepare", it makes the machine run it at each boot.
set -Eeuo pipefail
cd /srv

if [[ "${1:-}" == prepare ]]; then
  printf '%s\n' '[Service]' "ExecStart=$0" 'StandardOutput=file:/dev/ttyS0' \
    >/etc/systemd/system/checks.service
  systemctl add-wants multi-user.target checks.service
  systemctl mask serial-getty@ttyS0.service
  exit
fi

trap 'journalctl -u inferry --no-pager -n 40; echo "CHECK FAILED: line $LINENO: $BASH_COMMAND"' ERR
passed() { echo "CHECK at ${SECONDS} s: $*"; }
property() { systemctl show inferry --value -p "$1"; }
is() { [[ "$(property "$1")" == "$2" ]]; }
has_status() { [[ "$(property StatusText)" == *"$1"* ]]; }
logged() { journalctl -b -u inferry -o cat "${@:2}" | grep -- "$1" >/dev/null; }
answers() { inferry infer "$1" --random >/dev/null; }
restarted() { is NRestarts "$1" && is ActiveState active; }
eventually() {
  for _ in {1..900}; do
    "$@" && return
    sleep 1
  done
  return 1
}

ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up

if [[ -e first_boot_is_over ]]; then
  eventually is ActiveState active
  answers mnist
  passed "after a power cut it starts by itself: $(property StatusText)"
  echo "CHECKS DONE"
  exit
fi

systemctl --version | sed -n '1s/^/CHECK under /p'
dpkg --install inferry_*.deb
is ActiveState active
passed "installing starts it: $(property StatusText)"
systemd-analyze security inferry --threshold=20 | sed -n '$s/^/CHECK /p'

cp mnist.onnx /var/lib/inferry/models
eventually has_status "Serving mnist on cpu0"
answers mnist
curl --silent --fail localhost:8000/v2/models/mnist/ready >/dev/null
passed "a model that is dropped in the folder answers"

systemctl stop inferry
is Result success
is ExecMainStatus 0
passed "it stops cleanly"

# Limits that compiling would break, if it did not extend the first and keep feeding the second.
rm -r /var/cache/inferry
mkdir /etc/systemd/system/inferry.service.d
printf '[Service]\nTimeoutStartSec=15\nWatchdogSec=15\n' >/etc/systemd/system/inferry.service.d/short.conf
sed -i -e '/^watch_seconds/d' -e 's/^#listen/listen/' /etc/inferry/inferry.textproto
systemctl daemon-reload
began=$SECONDS
systemctl start inferry
((SECONDS - began > 15))
restarted 0
answers mnist
passed "a start of $((SECONDS - began)) s outlasts its limit of 15 s"

daemon=$(property MainPID)
cp mlperf_tiny_resnet_cifar10_int8.tflite /var/lib/inferry/models
echo broken >/var/lib/inferry/models/broken.onnx
systemctl reload inferry
eventually logged '^reloaded'
eventually is ActiveState active
answers mlperf_tiny_resnet_cifar10_int8
is MainPID "$daemon"
passed "it reloads: $(property StatusText)"
logged '^model broken' --priority=err
logged '^ready' --priority=info..info
passed "log levels reach the journal"
printf '[Service]\nWatchdogSec=15\n' >/etc/systemd/system/inferry.service.d/short.conf
systemctl daemon-reload

worker=$(journalctl -u inferry -o cat | sed -n 's/^device cpu0: worker \([0-9]*\).*/\1/p' | tail -n 1)
kill -KILL "$worker"
answers mnist
is MainPID "$daemon"
passed "a killed worker is replaced"

kill -KILL "$daemon"
eventually restarted 1
answers mnist
passed "a killed daemon comes back"

kill -STOP "$(property MainPID)"
eventually logged 'Watchdog timeout'
eventually restarted 2
answers mnist
passed "the watchdog replaces a frozen daemon"

systemctl stop inferry
is Result success
echo 'required_devices: "gpu"' >>/etc/inferry/inferry.textproto
systemctl start inferry && false
logged 'required_devices: no device matches "gpu"' --priority=err
passed "a missing GPU that is required fails the start"

sed -i '/^required_devices/d' /etc/inferry/inferry.textproto
rm -r /etc/systemd/system/inferry.service.d
systemctl daemon-reload
systemctl restart inferry
passed "the service holds $(($(property MemoryCurrent) >> 20)) MiB, and its cache $(du -sh /var/cache/inferry)"
touch first_boot_is_over
sync
echo "CHECKS DONE"
