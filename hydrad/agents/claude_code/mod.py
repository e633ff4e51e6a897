"""The mod through which headless Claude Code shows its quota.

It is a plugin of its own, so a release that knows no mods still loads our hooks.
"""

import json
from pathlib import Path

from hydrad.system import edits
from hydrad.system.edits import Edit

_SCRIPT = Path(__file__).with_name("quota_mod.js").read_bytes()  # now: an upgrade may remove it
_INSTALLED = "hydrad-quota"


def mod_files(name: str) -> dict[str, bytes]:
    """Return the plugin's files, in writing order. The client loads only one plugin of a name."""
    manifest = {"name": name, "description": "Shows hydrad the quota of a subscription"}
    return {
        "hooks/quota.js": _SCRIPT,
        "hooks/hooks.json": b'{"modules": ["./quota.js"]}\n',
        ".claude-plugin/plugin.json": f"{json.dumps(manifest)}\n".encode(),
    }


def installing_mod(home: Path) -> list[Edit]:
    """Return the edits that put the mod under `skills`, where a plugin loads with no setting."""
    why = "a mod that shows hydrad the quota"
    return [Edit(path, edits.read(path), data, why) for path, data in _installed(home).items()]


def uninstalling_mod(home: Path) -> list[Edit]:
    paths = reversed(_installed(home))
    return [Edit(path, edits.read(path), None, tidies_below=home) for path in paths]


def _installed(home: Path) -> dict[Path, bytes]:
    folder = home / "skills" / _INSTALLED
    return {folder / name: data for name, data in mod_files(_INSTALLED).items()}
