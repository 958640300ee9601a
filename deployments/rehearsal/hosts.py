"""Test hosts on one machine, each with its own address, name, processes, /srv and /tmp.

Their network has no route to this machine's, or beyond.
"""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

HOME = "/srv/seaglass"  # as in the image


@dataclass
class Host:
    name: str
    namespace: str
    scratch: Path
    """Every host's files, which no host sees."""

    @property
    def disk(self) -> Path:
        """What the host sees as /srv."""
        return self.scratch / "hosts" / self.name

    @property
    def log(self) -> Path:
        return self.scratch / "logs" / f"{self.name}.log"

    def command(self, arguments: Sequence[str]) -> list[str]:
        """A command line that runs on this host. All its processes end when it is killed."""
        prepare = [
            ["hostname", self.name],
            ["mount", "--bind", f"{self.scratch}/names", "/etc/hosts"],
            ["mount", "--bind", f"{self.disk}", "/srv"],
            ["mount", "-t", "tmpfs", "hidden", f"{self.scratch}"],
            ["mount", "--bind", "/srv/tmp", "/tmp"],
            ["cd", HOME],
            arguments,
            ["exit"],  # keeps this shell as the host's first process, whose end ends the others
        ]
        isolate = ["unshare", "--mount-proc", "--uts", "--pid", "--fork", "--kill-child"]
        script = " && ".join(map(shlex.join, prepare))
        return ["ip", "netns", "exec", self.namespace, *isolate, "sh", "-c", script]

    @contextmanager
    def start(
        self, arguments: Sequence[str], variables: Mapping[str, str], echo: bool = False
    ) -> Iterator[subprocess.Popen]:
        """Its output goes to the host's log, or with `echo` to ours."""
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                self.command(arguments),
                env={"PATH": os.environ["PATH"], "HOME": HOME, "LANG": "C.UTF-8", **variables},
                stdin=subprocess.DEVNULL,
                stdout=None if echo else log,
                stderr=subprocess.STDOUT,
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def run(
        self, arguments: Sequence[str], variables: Mapping[str, str], echo: bool = False
    ) -> int:
        with self.start(arguments, variables, echo) as process:
            return process.wait()


@contextmanager
def network(names: Sequence[str], scratch: Path) -> Iterator[dict[str, Host]]:
    """Hosts on one switch, which find each other by name."""
    addresses = {name: f"10.213.0.{number}" for number, name in enumerate(names, start=2)}
    lines = [f"{address} {name}\n" for name, address in addresses.items()]
    (scratch / "names").write_text("".join(["127.0.0.1 localhost\n", *lines]))
    (scratch / "logs").mkdir()
    with ExitStack() as stack:
        switch = stack.enter_context(_namespace("switch"))
        _ip(f"-n {switch} link add name switch up type bridge")
        hosts = {}
        for port, (name, address) in enumerate(addresses.items()):
            namespace = stack.enter_context(_namespace(name))
            _ip(f"-n {switch} link add name port{port} type veth peer name eth0 netns {namespace}")
            _ip(f"-n {switch} link set dev port{port} master switch up")
            _ip(f"-n {namespace} address add {address}/24 dev eth0")
            _ip(f"-n {namespace} link set dev eth0 up")
            _ip(f"-n {namespace} link set dev lo up")
            hosts[name] = host = Host(name, namespace, scratch)
            (host.disk / "seaglass").mkdir(parents=True)
            (host.disk / "tmp").mkdir()
            (host.disk / "tmp").chmod(0o1777)
        yield hosts


@contextmanager
def _namespace(name: str) -> Iterator[str]:
    namespace = f"seaglass-{os.getpid()}-{name}"
    _ip(f"netns add {namespace}")
    try:
        yield namespace
    finally:
        _ip(f"netns delete {namespace}")


def _ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)
