"""An app's file: what it holds, and the smallest edit that makes it hold something else."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from melra.agents import files
from melra.agents.apps import Format
from melra.agents.files import LeftAlone
from melra.agents.formats.editor import Editor, Keys, Malformed

_KINDS = {dict: "a map", list: "a list", str: "text", bool: "true or false"}


class Config:
    """Reading it raises `LeftAlone`. A file that is missing or empty holds nothing."""

    def __init__(self, path: Path, format: Format) -> None:
        self.path = path
        self.original = files.read(path)
        self._editor = _editor_for(format)
        data = self.original or b""
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        text = self._decode(data.removeprefix(self._mark))
        self._line_end = _line_end_of(text, format)
        self._text = text.replace(self._line_end, "\n")
        try:
            self.data = self._editor.load(self._text)
        except Malformed as fault:
            why = f"it is not valid {format.name}: {fault.why}. Mend that, then run this again"
            raise LeftAlone("config_invalid", path, why, fault.line) from None
        except RecursionError:
            why = "it is nested too deeply to read; add the entry by hand"
            raise LeftAlone("config_invalid", path, why) from None

    def get(self, keys: Keys, kind: type) -> Any:
        """The value there, which must be of that kind. One that is missing or null is empty."""
        value = self.data
        if keys:
            key = keys[-1]
            parent = self.get(keys[:-1], dict if isinstance(key, str) else list)
            members = parent if isinstance(key, str) else dict(enumerate(parent))
            value = members.get(key)
        if value is None:
            return kind()
        if not isinstance(value, kind):
            found = _KINDS.get(type(value), "a single value")
            why = f"{_name(keys)} is {found}, and should be {_KINDS[kind]}; mend or remove it"
            raise self.fault("config_misshapen", keys, why)
        return value

    def fault(self, code: str, keys: Keys, why: str) -> LeftAlone:
        return LeftAlone(code, self.path, why, self._editor.line_of(self._text, keys))

    def edited(self, wanted: Any) -> bytes:
        """The file's bytes with what `wanted` adds or changes, read back to be sure of that."""
        text, keys = self._text, Keys()
        try:
            for keys, value in _differences(self.data, wanted):
                text = self._editor.put(text, keys, value)
                self._editor.load(text)  # The next edit needs text that parses.
            if self._editor.load(text) == wanted:
                return self._mark + text.replace("\n", self._line_end).encode()
        except (Malformed, LookupError, RecursionError):
            pass
        why = (
            f"{_name(keys)} cannot be set without changing something else, as when YAML shares a "
            "value through an anchor; write it out in full, or add the entry by hand"
        )
        raise self.fault("config_not_editable", keys, why)

    def _decode(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            why = "it is not UTF-8 text; save it as UTF-8, then run this again"
            raise LeftAlone("config_invalid", self.path, why, line) from None


def _line_end_of(text: str, format: Format) -> str:
    """The editors see and write \\n. Where line ends are mixed, each line keeps its own."""
    if "\n" in text:
        return "\r\n" if text.count("\r\n") == text.count("\n") else "\n"
    return "\r" if "\r" in text and format is not Format.TOML else "\n"


def _differences(old: Any, new: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """As deep as they go, so that comments beside whatever stays are kept."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            if old.get(key) is not value:
                yield from _differences(old.get(key), value, (*keys, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for index, value in enumerate(new):
            if (before := old[index] if index < len(old) else None) is not value:
                yield from _differences(before, value, (*keys, index))
    else:
        yield keys, new


def _name(keys: Keys) -> str:
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    return f"`{path[1:]}`" if keys else "the whole file"


def _editor_for(format: Format) -> Editor:
    if format is Format.YAML:
        from melra.agents.formats.yaml_editor import YamlEditor

        return YamlEditor()
    if format is Format.TOML:
        from melra.agents.formats.toml_editor import TomlEditor

        return TomlEditor()
    from melra.agents.formats.json_editor import JsonEditor
    from melra.agents.formats.json_syntax import JSON, JSON5, JSONC

    return JsonEditor({Format.JSON: JSON, Format.JSONC: JSONC, Format.JSON5: JSON5}[format])
