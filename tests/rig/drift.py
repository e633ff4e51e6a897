"""The ways in which a client's next release could differ from a recording of this one."""

from functools import partial

_KIND_FIELDS = "type", "subtype", "role", "event.name", "name"
_HOOK_NAMES = "hook_event_name", "event"
_DEEPEST = 7


def changes_of(moments):
    """Return each change by its name, as a function from moments to moments."""
    rows = [row for rows in moments[-1].files.values() if isinstance(rows, list) for row in rows]
    payloads = [moment.payload for moment in moments if moment.payload]
    changes = {}
    for name in sorted({_hook_name(payload) for payload in payloads}):
        changes[f"hook {name} dropped"] = partial(_in_hooks, partial(_without_hook, name))
    for where, apply, objects in ("row", _in_rows, rows), ("payload", _in_hooks, payloads):
        leaves = {leaf for each in objects for leaf in _leaves(each)}
        for path in sorted({x[:n] for x, _ in leaves for n in range(1, len(x) + 1)}):
            name = f"{where} field {'/'.join(path)}"
            changes[f"{name} dropped"] = partial(apply, partial(_edit, path, _drop))
            changes[f"{name} renamed"] = partial(apply, partial(_edit, path, _rename))
        for path, kind in sorted(leaf for leaf in leaves if where == "row" and leaf[1]):
            name = f"row of {'/'.join(path)} {kind}"
            changes[f"{name} dropped"] = partial(apply, partial(_without_kind, path, kind))
            changes[f"{name} renamed"] = partial(apply, partial(_edit, path, _rename_kind(kind)))
    return changes


def _hook_name(payload):
    return next((payload[field] for field in _HOOK_NAMES if field in payload), "unnamed")


def _without_hook(name, payload):
    return None if _hook_name(payload) == name else payload


def _without_kind(path, kind, row):
    return None if (path, kind) in _leaves(row) else row


def _leaves(value, path=()):
    """Yield the path of each value, with that value if it names a kind of row."""
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item, path)
    elif isinstance(value, dict) and len(path) < _DEEPEST:
        for key, item in value.items():
            if key != "_place":
                yield from _leaves(item, (*path, key))
    elif path:
        yield path, value if path[-1] in _KIND_FIELDS and isinstance(value, str) else ""


def _edit(path, edit, value):
    if isinstance(value, list):
        return [_edit(path, edit, item) for item in value]
    if not isinstance(value, dict) or path[0] not in value:
        return value
    if len(path) == 1:
        return edit(value, path[0])
    return value | {path[0]: _edit(path[1:], edit, value[path[0]])}


def _drop(fields, name):
    return {key: value for key, value in fields.items() if key != name}


def _rename(fields, name):
    return {f"new_{key}" if key == name else key: value for key, value in fields.items()}


def _rename_kind(kind):
    return lambda fields, name: (
        fields | {name: f"new_{kind}_v2"} if fields[name] == kind else fields
    )


def _in_hooks(change, moments):
    return [x._replace(payload=x.payload and change(x.payload)) for x in moments]


def _in_rows(change, moments):
    def changed(content):
        if isinstance(content, bytes):
            return content
        return [new for row in content if (new := change(row)) is not None]

    return [x._replace(files={path: changed(c) for path, c in x.files.items()}) for x in moments]
