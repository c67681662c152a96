#!/usr/bin/env bash
# Runs in a fresh Debian root that has the three packages in /srv.
set -euo pipefail
trap 'echo "CHECK FAILED: $BASH_COMMAND" >&2' ERR
cd /srv

apt() { apt-get -y -qq -o Dpkg::Use-Pty=0 --no-install-recommends "$@" >/dev/null; }

case $1 in
  install)
    # Alone, so that nothing else can make up for a missing dependency.
    apt install ./inferry_*.deb
    getent passwd inferry
    test -f /usr/share/man/man8/inferryd.8.gz
    inferryd --config /etc/inferry/inferry.textproto --check-config
    ;;
  upgrade_and_purge)
    echo "max_batch_size: 3" >>/etc/inferry/inferry.textproto
    md5sum /etc/inferry/* /var/lib/inferry/models/* >sums
    dpkg-deb --raw-extract inferry_*.deb next
    sed -i '/^Version:/s/$/.1/' next/DEBIAN/control
    dpkg-deb -Znone --build next next.deb
    apt install ./next.deb
    [[ "$(dpkg-query -W -f '${Version}' inferry)" == *.1 ]]
    md5sum --check --quiet sums

    # The models are on a disk that is unplugged.
    mv /var/lib/inferry/models /srv/unplugged
    ln -s /media/disk /var/lib/inferry/models
    dpkg --install next.deb
    rm /var/lib/inferry/models
    mv /srv/unplugged /var/lib/inferry/models

    apt install ./libinferry*.deb gcc libc6-dev pkgconf
    # shellcheck disable=SC2046  # The flags are words.
    gcc /usr/share/doc/libinferry-dev/examples/example.c $(pkg-config --cflags --libs inferry) -o example
    ./example /usr/share/inferry/shapes.tflite

    pkg-config --exists inferry-client

    mkdir -p /var/cache/inferry/programs
    apt purge inferry libinferry0 libinferry-client0 libinferry-dev
    test ! -e /etc/inferry -a ! -e /var/cache/inferry -a ! -e /usr/libexec/inferry
    grep models sums | md5sum --check --quiet
    ;;
esac
