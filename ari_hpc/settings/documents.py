"""Reads the text and the YAML that users write."""

import re
from pathlib import Path
from typing import Any

import yaml

from ari_hpc.errors import BadInput

MAX_FILE_BYTES = 1024**2
MAX_NESTING = 16


def read_text(file: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    if not file.is_file():
        raise BadInput(f"There is no file {file}.", "Check the path.")
    if file.stat().st_size > max_bytes:
        raise BadInput(
            f"{file} is larger than {max_bytes >> 20} MB.", "Move bulky material to other files."
        )
    try:
        if "\0" not in (text := file.read_text(encoding="utf-8-sig")):
            return text
    except UnicodeDecodeError:
        pass
    except PermissionError:
        raise BadInput(f"You may not read {file}.", "Check its permissions.") from None
    raise BadInput(f"{file} is not UTF-8 text.", "Save it as UTF-8.")


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that `no` and `12:00:00` mean what their field says."""

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent):
            raise _problem("a value that starts with * needs quotes", event.start_mark)
        if re.search(r"[\0\ud800-\udfff]", getattr(event, "value", "")):
            raise _problem("a backslash in double quotes gives no character", event.start_mark)
        if self.depth >= MAX_NESTING:
            raise _problem(f"values nest more than {MAX_NESTING} deep", event.start_mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise _problem(f"`{key.value}` is given twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)


def parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text.replace("\u00a0", " ").replace("\u3000", " "), _TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        raise BadInput(
            f"Cannot read {place}: {getattr(error, 'problem', error)}.",
            "Write `key: value`, indent with spaces, and quote a value that holds `: ` or `*`.",
        ) from None


def parse_mapping(text: str, source: str) -> dict[str, Any]:
    values = parse_yaml(text, source) or {}
    if not isinstance(values, dict):
        raise BadInput(
            f"{source} holds no keys.", "Write `key: value`, with a space, on each line."
        )
    return values


def normal_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def is_blank(value: object) -> bool:
    return value in (None, "", "null", "~")
