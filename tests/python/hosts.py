"""Hosts as network namespaces on a bridge, with no way to anywhere else."""

import secrets
import shutil
import subprocess


def run(command):
    subprocess.run(command, check=True)


class Hosts:
    def __init__(self, count):
        self.count = count
        self._prefix = f"gossip-{secrets.token_hex(4)}"

    @staticmethod
    def are_possible():
        if not all(map(shutil.which, ["ip", "tc", "nft", "unshare"])):
            return False
        return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0

    def name(self, host):
        return f"{self._prefix}-{host}"

    def address(self, host):
        return f"10.77.0.{host + 1}"

    def entrance(self, host):
        return ["ip", "netns", "exec", self.name(host)]

    def _on(self, host, command):
        run([*self.entrance(host), *command.split()])

    def create(self):
        run(["ip", "netns", "add", self.name("switch")])
        self._on("switch", "ip link add bridge0 up type bridge")
        for host in range(self.count):
            run(["ip", "netns", "add", self.name(host)])
            cable = f"type veth peer name eth0 netns {self.name(host)}"
            self._on("switch", f"ip link add port{host} up master bridge0 {cable}")
            self._on(host, f"ip address add {self.address(host)}/24 dev eth0")
            self._on(host, "ip link set eth0 up")
            self._on(host, "ip link set lo up")
            self._on(host, "nft add table ip faults")
            self._on(host, "nft add chain ip faults input { type filter hook input priority 0 ; }")

    def remove(self):
        for host in ["switch", *range(self.count)]:
            subprocess.run(["ip", "netns", "delete", self.name(host)])

    def filter(self, host, rule):
        """Adds an nftables rule for the packets that reach this host."""
        self._on(host, f"nft add rule ip faults input {rule}")

    def separate(self, one, other, verdict="drop"):
        self.filter(one, f"ip saddr {self.address(other)} {verdict}")
        self.filter(other, f"ip saddr {self.address(one)} {verdict}")

    def heal(self):
        for host in range(self.count):
            self._on(host, "nft flush chain ip faults input")

    def limit(self, rate):
        for host in range(self.count):
            self._on(
                host, f"tc qdisc replace dev eth0 root tbf rate {rate} burst 32kb latency 200ms"
            )
