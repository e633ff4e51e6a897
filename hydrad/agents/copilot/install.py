"""Our hooks as one more file in Copilot CLI's folder of them."""

import json
from collections.abc import Mapping

from hydrad.agents.copilot.hooks import hooks_table
from hydrad.agents.copilot.launch import FLOOR
from hydrad.agents.shared.drop_in_installer import DropInInstaller


class HookFileInstaller(DropInInstaller):
    floor = FLOOR

    def files(self, hook: str) -> Mapping[str, bytes]:
        document = {"version": 1, "hooks": hooks_table(hook, "settings")}
        return {"hooks/hydrad.json": f"{json.dumps(document, indent=2)}\n".encode()}
