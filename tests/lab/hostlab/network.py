"""One bridge for each lab, in a network namespace with no way out."""

from dataclasses import dataclass
from pathlib import Path

from .system import attempt, run

HOST_NUMBERS = range(10, 100)


@dataclass(frozen=True)
class Family:
    address_prefix: str
    address_options: str
    pod_subnet_format: str
    everywhere: str
    forwarding_sysctl: str

    @property
    def gateway(self):
        return self.address(1)

    def address(self, number):
        return f"{self.address_prefix}{number}"

    def pod_subnet(self, number):
        return self.pod_subnet_format.format(number)

    def route_to_pods(self, number):
        return f"route add {self.pod_subnet(number)} via {self.address(number)}"

    def assign(self, number, device):
        return f"addr add {self.address(number)}{self.address_options} dev {device}"


IPV4 = Family("192.0.2.", "/24", "10.244.{}.0/24", "0.0.0.0/0", "net.ipv4.ip_forward")
IPV6 = Family("2001:db8::", "/64 nodad", "fd00:10:244:{}::/64", "::/0", "net.ipv6.conf.all.forwarding")
FAMILIES = {"ipv4": [IPV4], "ipv6": [IPV6], "dual": [IPV4, IPV6]}


def namespace_path(namespace):
    return Path("/run/netns", namespace)


def configure(namespace, commands):
    run("ip", "-n", namespace, "-batch", "-", input="".join(f"{command}\n" for command in commands))


def create_namespace(namespace, *sysctls):
    run("ip", "netns", "add", namespace)
    # Duplicate address detection would hold up every new interface for a second or two.
    settings = ["net.ipv6.conf.default.accept_dad=0", *sysctls]
    run("nsenter", f"--net={namespace_path(namespace)}", "sysctl", "-qw", *settings)


def delete_namespace(namespace):
    if namespace_path(namespace).exists():
        run("ip", "netns", "del", namespace)


def ensure_switch(switch):
    if not namespace_path(switch).exists():
        # The gateway answers "unreachable" as a router would. Were it silent, a Pod that starts just
        # before kube-proxy has its rules would wait 30 s for its first connection to a Service.
        forwarding = [f"{family.forwarding_sysctl}=1" for family in FAMILIES["dual"]]
        create_namespace(switch, *forwarding, "net.ipv4.icmp_ratelimit=0", "net.ipv6.icmp.ratelimit=0")
        # A fixed address, or the gateway's would change as ports come and go.
        bridge = "link add br0 address 02:00:00:00:00:01 up type bridge mcast_snooping 0"
        commands = ["link set lo up", bridge]
        for family in FAMILIES["dual"]:
            commands += [family.assign(1, "br0"), *map(family.route_to_pods, HOST_NUMBERS)]
        configure(switch, commands)


def connect(switch, namespace, number, families):
    create_namespace(namespace, *(f"{family.forwarding_sysctl}=1" for family in families))
    peer = f"name eth0 address 02:00:00:00:00:{number} netns {namespace}"
    configure(switch, [f"link add port{number} up master br0 type veth peer {peer}"])
    commands = ["link set lo up", "link set eth0 up"]
    for family in families:
        commands += [family.assign(number, "eth0"), f"route add {family.everywhere} via {family.gateway}"]
        commands += [family.route_to_pods(other) for other in HOST_NUMBERS if other != number]
    configure(namespace, commands)


def disconnect(namespace):
    # The kernel frees a namespace lazily; the port must be free at once for the next boot.
    attempt("ip", "-n", namespace, "link", "del", "eth0")
    delete_namespace(namespace)


def cni_config(number, families):
    """Routed, because Services behind a bridge need br_netfilter, which would affect the whole machine."""
    ipam = {
        "type": "host-local",
        "dataDir": "/run/cni-addresses",
        "ranges": [[{"subnet": family.pod_subnet(number)}] for family in families],
        "routes": [{"dst": family.everywhere} for family in families],
    }
    return {"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": ipam}]}
