"""Decides tool calls under the `coding` preset, with the context that the hook sends."""

import json
from itertools import count
from pathlib import Path

from phigate.models.events import Action
from phigate.models.policy.file import parse_policy
from phigate.models.policy.presets import preset_text
from phigate.models.policy.yaml_document import parse_document
from phigate.scoring.engine import Engine


def own_cases() -> dict:
    return parse_document(Path(__file__).with_name("commands.yaml").read_bytes(), "commands.yaml").data


class Judge:
    def __init__(self, workspace: str = "/home/ada/app", home: str = "/home/ada") -> None:
        self._engine = Engine(parse_policy(preset_text("coding")))
        self._context = {"cwd": workspace, "workspace": workspace, "home": home}
        self._ids = count()

    def stopped_by(self, tool: str, **args: object) -> dict[str, str]:
        """The message of each rule that blocks the call or asks about it."""
        fields = {"world": "w", "id": str(next(self._ids)), "session": "s", "agent": "a"}
        outputs = self._engine.step(Action(name=tool, args=args, context=self._context, **fields), 1.8e9)
        decision = next(json.loads(output.body) for output in outputs if output.topic == "decisions")
        reasons = decision["reasons"] if decision["status"] == "blocked" else ()
        return {reason.get("rule", reason["code"]): reason["message"] for reason in reasons}
