"""A real SLURM cluster of one node, on loopback, with all its files in a scratch folder."""

import getpass
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from support import BINARY, ROOT, call

PATH = os.environ["PATH"] + ":/usr/sbin"
PROGRAMS = ["mungekey", "munged", "slurmctld", "slurmd", "sbatch", "srun"]
MISSING = [name for name in PROGRAMS if shutil.which(name, path=PATH) is None]

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
TmpFS={folder}
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=65536
PartitionName=all Nodes={host} Default=YES State=UP
"""


def wait_for(condition, describe=str, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.1)
    return result


def free_ports():
    with socket.socket() as first, socket.socket() as second:
        for one in (first, second):
            one.bind(("127.0.0.1", 0))
        return [one.getsockname()[1] for one in (first, second)]


@contextmanager
def daemon(command, folder, env):
    with (folder / f"{command[0]}.out").open("w") as log:
        process = subprocess.Popen(
            command, env=os.environ | env, stdout=log, stderr=log, cwd=folder
        )
    try:
        yield
    finally:
        process.terminate()
        process.wait()


class Cluster:
    def __init__(self, folder):
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": PATH}

    def ask(self, *command):
        return call(*command, env=self.env).stdout.strip()

    def submit(self, folder, *arguments, command=ROOT / "jobs/submit", **settings):
        """`settings` are those of jobs/site.sh."""
        env = self.env | {f"PROUDMAN_{key.upper()}": value for key, value in settings.items()}
        # The node has fewer cores than it tells SLURM.
        env |= {"PROUDMAN": str(BINARY), "PRTE_MCA_hwloc_default_binding_policy": "none"}
        number = call(command, "--parsable", *arguments, env=env, cwd=folder).stdout.strip()
        return Job(self, number, folder)

    def cancel_all(self):
        if jobs := self.ask("squeue", "--noheader", "--format=%A").split():
            self.ask("scancel", "--quiet", *jobs)
        wait_for(lambda: not self.ask("squeue", "--noheader"))


class Job:
    def __init__(self, cluster, number, folder):
        self.cluster, self.number, self.folder = cluster, number, folder

    def log(self):
        return "".join(path.read_text() for path in self.folder.glob(f"*-{self.number}.log"))

    def field(self, name):
        shown = self.cluster.ask("scontrol", "show", "job", self.number)
        return re.search(rf"\b{name}=(\S*)", shown)[1]

    def wait_for(self, condition):
        def unless_failed():
            failed = self.field("JobState") == "FAILED"
            result = condition()
            assert result or not failed, self.log()
            return result

        return wait_for(unless_failed, self.log)

    def warn(self):
        """The signal that SLURM sends ahead of the time limit."""
        self.cluster.ask("scancel", "--batch", "--signal=USR1", self.number)

    def wait(self, restarts):
        """The state in which the job leaves its launch number `restarts`, counted from 0."""

        def state():
            requeued, state = int(self.field("Restarts")) > restarts, self.field("JobState")
            busy = state in ("RUNNING", "COMPLETING") or (state == "PENDING" and not requeued)
            return None if busy else state

        return self.wait_for(state)

    def release(self):
        """A requeued job would wait two minutes. SLURM refuses one that returns within a second."""
        time.sleep(1.1)
        self.cluster.ask("scontrol", "update", f"job={self.number}", "StartTime=now")


@contextmanager
def start(folder):
    cluster, host = Cluster(folder), socket.gethostname().split(".")[0]
    config = CONFIG.format(folder=folder, host=host, user=getpass.getuser(), ports=free_ports())
    (folder / "slurm.conf").write_text(config)
    (folder / "spool").mkdir()
    cluster.ask("mungekey", "--create", f"--keyfile={folder}/munge.key")
    # --force, because munged wants folders that every user can enter.
    munged = ["munged", "--foreground", "--force", f"--socket={folder}/munge.sock"]
    munged += [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]

    def logs():
        return "".join(path.read_text() for path in folder.glob("*.out"))

    def node_is_idle():
        return "idle\n" in call("sinfo", "-ho", "%T", env=cluster.env, check=False).stdout

    with ExitStack() as running:
        running.enter_context(daemon(munged, folder, cluster.env))
        wait_for((folder / "munge.sock").exists, logs)
        for name in ("slurmctld", "slurmd"):
            running.enter_context(daemon([name, "-D"], folder, cluster.env))
        wait_for(node_is_idle, logs)
        running.callback(cluster.cancel_all)
        yield cluster
