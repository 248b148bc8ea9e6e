"""The lab's command line."""

import argparse
import os
import re
import signal
import sys

from . import cache, cgroups, disk, helm, network
from .guard import guard
from .host import Settings
from .labs import Lab, all_labs, parts_in_use
from .programs import HOST_PROGRAMS, KUBERNETES
from .provision import provision
from .system import HOME, LabError, say


def build(_lab, _options):
    """install and cache everything that hosts need (`up` does this too)"""
    provision()
    cache.prune(parts_in_use())


def up(lab, options):
    """create and boot a host; prints the path of a script that runs its arguments there"""
    settings = Settings(
        number=options.number,
        kubernetes=options.kubernetes,
        network=options.network,
        cni=not options.no_cni,
        containerd=options.containerd,
        images=not options.no_images,
    )
    print(lab.up(options.host, settings, provision()).enter)


def execute(lab, options):
    """run a command on a host"""
    enter = running(lab, options).enter
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(enter, [enter, *options.command])


def put(lab, options):
    """copy a file onto a host"""
    with open(options.source, "rb") as data:
        mode = f"{os.fstat(data.fileno()).st_mode & 0o777:o}"
        running(lab, options).run("install", "-D", "-m", mode, "/dev/stdin", options.destination, stdin=data)


def use(lab, options):
    """switch a host's kubeadm, kubectl and kubelet, or just one, to another Kubernetes minor"""
    for program in [options.program] if options.program else HOST_PROGRAMS:
        running(lab, options).run("ln", "-sf", disk.program_path(options.minor, program), f"/usr/bin/{program}")


def install_helm(lab, options):
    """give a host Helm 3 or Helm 4"""
    with open(helm.program(options.major), "rb") as data:
        running(lab, options).run("install", "/dev/stdin", "/usr/local/bin/helm", stdin=data)


def throttle(lab, options):
    """limit a host to a percentage of one core; 0 lifts the limit"""
    cgroups.throttle(running(lab, options).cgroup_directories(), options.percent or None)


def off(lab, options):
    """cut a host's power, keeping its disk"""
    lab.host(options.host).power_off()


def boot(lab, options):
    """boot a host that is off, if wanted with other addresses"""
    host = lab.host(options.host)
    if options.number:
        host.renumber(options.number)
    lab.boot(host)


def logs(lab, _options):
    """save the hosts' journals and Pod logs, and print where"""
    print(lab.save_logs(lab.name))


def down(lab, options):
    """destroy the named hosts, or the whole lab"""
    for name in options.hosts:
        lab.host(name).destroy()
    if not options.hosts:
        lab.down()


def list_hosts(_lab, _options):
    """list the hosts of every lab"""
    for lab in all_labs():
        for host in lab.hosts():
            print(lab.name, host.name, "on" if host.init_pid() else "off", sep="\t")


def keep_guard(lab, options):
    """take the lab for a test, and destroy it when standard input closes"""
    guard(lab, options.label)


def running(lab, options):
    host = lab.host(options.host)
    if not host.enter.exists():
        raise LabError(f"{host.name} is off")
    return host


def name(text):
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,40}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a short name of lower-case letters, digits and dashes")
    return text


def parser():
    top = argparse.ArgumentParser(prog="lab", description="Real Kubernetes hosts on one Linux machine.")
    top.add_argument("--name", type=name, default="default", help="which lab to act on (default: %(default)s)")
    verbs = top.add_subparsers(required=True, metavar="COMMAND")

    def verb(word, action, on_host=True):
        command = verbs.add_parser(word, help=action.__doc__, description=action.__doc__)
        command.set_defaults(action=action)
        if on_host:
            command.add_argument("host", type=name)
        return command

    verb("build", build, on_host=False)
    command = verb("up", up)
    command.add_argument(
        "number", type=int, choices=network.HOST_NUMBERS, metavar="N", help="10 to 99: 192.0.2.N, 2001:db8::N"
    )
    command.add_argument("--kubernetes", choices=KUBERNETES, default=Settings.kubernetes)
    command.add_argument("--network", choices=network.FAMILIES, default=Settings.network)
    command.add_argument("--no-cni", action="store_true", help="leave the Pod network unconfigured")
    command.add_argument("--containerd", type=int, choices=(1, 2), default=Settings.containerd)
    command.add_argument("--no-images", action="store_true", help="start with an empty image store")
    verb("exec", execute).add_argument("command", nargs=argparse.REMAINDER)
    command = verb("put", put)
    command.add_argument("source")
    command.add_argument("destination")
    command = verb("use", use)
    command.add_argument("minor", choices=KUBERNETES)
    command.add_argument("program", choices=HOST_PROGRAMS, nargs="?")
    verb("helm", install_helm).add_argument("major", type=int, choices=helm.VERSIONS)
    verb("throttle", throttle).add_argument("percent", type=int)
    verb("off", off)
    verb("boot", boot).add_argument("number", type=int, choices=network.HOST_NUMBERS, metavar="N", nargs="?")
    verb("logs", logs, on_host=False)
    verb("down", down, on_host=False).add_argument("hosts", type=name, nargs="*")
    verb("list", list_hosts, on_host=False)
    verb("guard", keep_guard, on_host=False).add_argument("label", type=name, help="names the directory of logs")
    return top


def main():
    options = parser().parse_args()
    # Unwinds like Ctrl-C, so that a half-made host is removed.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        if os.geteuid() != 0:
            raise LabError("the lab needs root")
        os.umask(0o022)
        os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
        # Private, because the hosts' disks hold keys and set-uid programs.
        HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
        options.action(Lab(options.name), options)
    except (LabError, OSError) as error:
        say(error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
