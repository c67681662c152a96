"""The Debian packages in fresh roots and in emulated machines. tests/packages.sh runs these."""

import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from harness import PATIENCE_SECONDS, ROOT, Daemon, wait_until

pytestmark = pytest.mark.packages
each_suite = pytest.mark.parametrize("suite", ["bookworm", "trixie"])

SYSTEM = ROOT / "tests/system"
SMALL_MODELS = [
    "mnist.onnx",
    "mlperf_tiny_resnet_cifar10_int8.tflite",
    "mlperf_tiny_vww_96_f32.tflite",
]


def roots(*command):
    """Calls a function of deploy/roots.sh."""
    script = f'source "{ROOT}/deploy/roots.sh" && "$@"'
    result = subprocess.run(
        ["bash", "-ec", script, "bash", *command], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]


def packages(suite, architecture):
    found = sorted((ROOT / "build/packages" / suite).glob(f"*_{architecture}.deb"))
    assert len(found) == 4, "deploy/packages.sh builds them"
    return found


def depends_of(package):
    return subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)


def conform(shared, port, *models):
    script = shared / "tools/conformance.py"
    subprocess.run(
        [sys.executable, "-B", script, "--url", f"127.0.0.1:{port}", *models], check=True
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


@pytest.fixture
def root(request):
    folder = ROOT / "build/roots" / "-".join([request.node.originalname, request.node.callspec.id])
    yield folder
    roots("remove_root", folder)


@contextmanager
def machine(architecture, console, port, *options):
    """An emulated machine, cut off from the network but for its gRPC port."""
    network = f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:8001"
    console.touch()
    common = ["-nodefaults", "-display", "none", "-serial", f"file:{console}", "-nic", network]
    with subprocess.Popen([f"qemu-system-{architecture}", *common, *options]) as emulator:

        def wait_for(text):
            def is_there():
                ended = emulator.poll() is not None
                printed = console.read_text(errors="replace")
                assert "CHECK FAILED" not in printed, printed[-8000:]
                assert text in printed or not ended, printed[-8000:]
                return text in printed

            wait_until(is_there)

        try:
            yield wait_for
        finally:
            emulator.kill()
            lines = console.read_text(errors="replace").splitlines()
            print("\n".join(line for line in lines if "CHECK" in line))


@each_suite
def test_in_a_fresh_root(shared, root, suite):
    roots("make_root", root, suite, "--dpkgopt=force-unsafe-io")
    for file in [*packages(suite, "amd64"), SYSTEM / "package_life.sh"]:
        shutil.copy(file, root / "srv")
    roots("in_root", root, "/srv/package_life.sh", "install")

    for model in (shared / "models").iterdir():
        shutil.copy(model, root / "var/lib/inferry/models")
    enter = """mount -t proc proc "$0/proc"
        mount -t sysfs -o ro sysfs "$0/sys"
        exec chroot --userspec=inferry "$0" "$@" """
    program = ["unshare", "--mount", "sh", "-ec", enter, root, "inferryd"]
    config = ("--config", "/etc/inferry/inferry.textproto")
    with Daemon(*config, cache="/tmp/cache", program=program) as daemon:
        conform(shared, daemon.url.split(":")[1])
    roots("in_root", root, "/srv/package_life.sh", "upgrade_and_purge")


@each_suite
def test_under_systemd(shared, root, suite, tmp_path):
    package = packages(suite, "amd64")[0]
    depends = depends_of(package)
    wanted = "systemd-sysv,udev,dbus,linux-image-cloud-amd64,initramfs-tools,iproute2,curl"
    roots("make_root", root, suite, "--dpkgopt=force-unsafe-io", f"--include={wanted}")
    roots("in_root", root, "apt-get", "satisfy", "-yqq", "--no-install-recommends", depends)
    for file in [
        package,
        SYSTEM / "service_life.sh",
        *(shared / "models" / m for m in SMALL_MODELS),
    ]:
        shutil.copy(file, root / "srv")
    roots("in_root", root, "/srv/service_life.sh", "prepare")
    disk = root / "disk.img"
    subprocess.run(["mkfs.ext4", "-q", "-d", root, tmp_path / "disk.img", "3G"], check=True)
    shutil.move(tmp_path / "disk.img", disk)

    port = free_port()
    options = [
        *(
            "-cpu",
            "Nehalem",
            "-smp",
            "2",
            "-m",
            "1024",
            "-drive",
            f"file={disk},format=raw,if=virtio",
        ),
        *("-kernel", root / "vmlinuz", "-initrd", root / "initrd.img", "-no-reboot"),
        *("-append", "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0"),
    ]
    # Leaving the first machine cuts its power.
    with machine("x86_64", tmp_path / "first", port, *options) as wait_for:
        wait_for("CHECKS DONE")
    with machine("x86_64", tmp_path / "second", port, *options) as wait_for:
        wait_for("CHECKS DONE")
        conform(shared, port, *SMALL_MODELS[:2])


@each_suite
def test_on_an_emulated_arm_board(shared, root, suite, tmp_path):
    # Only unpacked, since this machine cannot run the packages' scripts.
    package = packages(suite, "arm64")[0]
    wanted = [entry.split()[0] for entry in depends_of(package).split(",")]
    include = ",".join([*wanted, "linux-image-cloud-arm64", "busybox", "kmod"])
    roots("make_root", root, suite, "--variant=extract", "--arch=arm64", f"--include={include}")
    subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    (kernel,) = root.glob("boot/vmlinuz-*")
    for folder in ("bin", "lib"):
        if not (root / folder).exists():
            (root / folder).symlink_to(f"usr/{folder}")
    subprocess.run(["depmod", "-b", root, kernel.name.removeprefix("vmlinuz-")], check=True)
    (root / "var/lib/inferry/models").mkdir(parents=True)
    for model in SMALL_MODELS:
        shutil.copy(shared / "models" / model, root / "var/lib/inferry/models")
    shutil.copy(SYSTEM / "arm_init.sh", root / "init")
    archive = "find . -path ./var/cache -prune -o ! -name initrd -print | cpio --quiet -oH newc"
    subprocess.run(f"{archive} >initrd", shell=True, cwd=root, check=True, timeout=PATIENCE_SECONDS)

    # The cores of a Pi 4, and those of a Pi 5, which have `sdot`.
    for cpu in ("cortex-a72", "cortex-a76"):
        port = free_port()
        options = [
            *("-machine", "virt", "-cpu", cpu, "-smp", "2", "-m", "4096", "-no-reboot"),
            *("-kernel", kernel, "-initrd", root / "initrd", "-append", "quiet panic=-1"),
        ]
        with machine("aarch64", tmp_path / cpu, port, *options) as wait_for:
            wait_for(" ready")
            conform(shared, port, *SMALL_MODELS)
