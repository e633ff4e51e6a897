"""Where Codex compacts. Its rollout states the window, but not that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hydrad.agents.codex.arguments import SYNTAX
from hydrad.agents.interface.sizing import Situation, WindowRules, count_at, table_at
from hydrad.sessions.clues import Opening, Trigger

_LIMIT, _SCOPE = "model_auto_compact_token_limit", "model_auto_compact_token_limit_scope"
_SHARE = 90 / 95  # it compacts at 90% of the model's window, and states 95% of that window


class _Config(NamedTuple):
    settings: dict[str, Any]  # the limit and its scope, where they are set
    trusted: tuple[str, ...] = ()  # the folders whose own config Codex reads


class CompactLimit(WindowRules):
    def read_flags(self, argv: Sequence[str], environ: Mapping[str, str]) -> dict[str, Any]:
        options, given = SYNTAX.parse(argv[1:]), dict[str, Any]()
        for setting in options.values("--config"):
            name, _, value = (part.strip(" \"'") for part in setting.partition("="))
            digits = value.replace("_", "")
            given[name] = int(digits) if digits.isdecimal() and len(digits) < 16 else value
        return {**_config(given).settings, "profile": options.values("--profile")[-1:]}

    def trigger(self, situation: Situation) -> Trigger:
        settings = _settings(situation)
        limit = settings.get(_LIMIT)
        if not settings.get(_SCOPE):
            return Trigger(share=_SHARE, limit=limit)
        # Then only the window itself caps it. A resumed session's opening is not known.
        opening = situation.session.evidence.find(Opening)
        return Trigger(limit=limit + opening.fixed if limit and opening and opening.fixed else None)


def _settings(situation: Situation) -> dict[str, Any]:
    session, files, flags = situation.session, situation.files, situation.session.evidence.flags
    home = (session.path or "").rpartition("/sessions/")[0] or situation.home
    profiles = (f"{home}/{name}.config.toml" for name in (flags or {}).get("profile", ()))
    layers = [x for path in (f"{home}/config.toml", *profiles) if (x := files.read(path, _config))]
    if session.cwd and (trusted := {folder for layer in layers for folder in layer.trusted}):
        root = files.repository(session.cwd) or session.cwd
        if root in trusted and (own := files.read(f"{root}/.codex/config.toml", _config)):
            layers.append(own)
    return {name: value for x in layers for name, value in x.settings.items()} | (flags or {})


def _config(document: dict[str, Any]) -> _Config:
    settings: dict[str, Any] = {}
    if limit := count_at(document, _LIMIT):
        settings[_LIMIT] = limit
    if _SCOPE in document:  # whether the limit leaves out what the first call already had
        settings[_SCOPE] = document[_SCOPE] == "body_after_prefix"
    projects = table_at(document, "projects")
    trusted = (x for x in projects if table_at(projects, x).get("trust_level") == "trusted")
    return _Config(settings, tuple(trusted))
