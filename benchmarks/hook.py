"""python -m benchmarks.hook: the time of one `phigate hook` call, beside the start of a bare Python.

Each round starts `python -c pass`, then the hook before and after a shell command, against a `phigate serve` under the
coding preset. A hook's time is that of its whole process, so it includes the gate's decision and its write to disk.
All run in an empty virtual environment, since the start-up hooks of an editable install would slow the bare Python too.
"""

import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
import venv
from collections import defaultdict
from pathlib import Path

import click

from phigate.hook.hosts import HOSTS
from phigate.models.policy.presets import preset_text
from tests.client_fixtures import ServeProcess
from tests.phigate.hook.payloads import AGENTS

ROOT = Path(__file__).parent.parent.absolute()
BARE = "python -c pass"


def timed(words: list[str], payload: object = None) -> tuple[float, float]:
    """The process's wall-clock and CPU time, in milliseconds."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    env = {"HOME": os.getcwd(), "PYTHONPATH": str(ROOT), "PYTHONPYCACHEPREFIX": os.path.abspath("bytecode")}
    started, used = time.perf_counter(), cpu()
    ended = subprocess.run(
        ["venv/bin/python", *words], input=json.dumps(payload), capture_output=True, text=True, env=env
    )
    if ended.returncode or ended.stderr:
        raise click.ClickException(ended.stderr)
    return 1000 * (time.perf_counter() - started), 1000 * (cpu() - used)


@click.command()
@click.option("--rounds", default=100, show_default=True)
def main(rounds: int) -> None:
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        venv.create("venv", symlinks=True)
        Path("coding.yaml").write_text(preset_text("coding"))
        gate = ServeProcess(Path(folder), "--policy", "coding.yaml")
        try:
            url, agents = gate.url, [agent() for agent in AGENTS]
            for number in range(rounds):
                for agent in agents:
                    words = ["-P", "-m", "phigate", "hook", agent.name, f"--url={url}"]
                    call = agent.shell(f"git diff HEAD~{number} | grep -n TODO > /tmp/todo.txt")
                    times[BARE].append(timed(["-c", "pass"]))
                    times[f"{agent.name}, before"].append(timed(words, call))
                    times[f"{agent.name}, after"].append(timed(words, agent.after(call)))
        finally:
            gate.kill()
    medians = {name: [statistics.median(column) for column in zip(*rows, strict=True)] for name, rows in times.items()}
    click.echo(f"Medians of {rounds} calls for each of {len(HOSTS)} hosts\n{'':22}{'wall':>16}{'CPU':>16}")
    for name, row in medians.items():
        cells = (f"{ms:7.1f} ms {ms / bare:4.1f}×" for ms, bare in zip(row, medians[BARE], strict=True))
        click.echo(f"{name:22}{''.join(cells)}")


if __name__ == "__main__":
    main()
