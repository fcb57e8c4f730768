"""Writes the pages that are made from the code: `make docs`."""

import json
from pathlib import Path

import typer

from ari_hpc.cli.app import app
from ari_hpc.settings.schema import FIELDS, USER_ONLY

MARK = "<!-- `make docs` writes what follows. -->\n"


def settings_table():
    rows = ["| key | default | meaning |", "| --- | --- | --- |"]
    for key, field in FIELDS.items():
        is_unset = field.default in (None, [], {})
        default = "" if is_unset else f"`{json.dumps(field.default).strip(chr(34))}`"
        rows.append(f"| `{key}`{' †' * (key in USER_ONLY)} | {default} | {field.description} |")
    return rows


def command_rows(command, words):
    for name, child in getattr(command, "commands", {}).items():
        if hasattr(child, "commands"):
            yield from command_rows(child, [*words, name])
        elif not child.hidden:
            shown = [each for each in child.params if not getattr(each, "hidden", False)]
            arguments = [each for each in shown if each.param_type_name == "argument"]
            usage = [*words, name, *map(argument_name, arguments)]
            options = [f"`{each.opts[0]}`" for each in shown if each not in arguments]
            yield f"| `{' '.join(usage)}` | {child.help} | {' '.join(options)} |"


def argument_name(argument):
    name = argument.metavar or argument.name.upper()
    return name if argument.required or name.startswith("[") else f"[{name}]"


def commands_table():
    rows = command_rows(typer.main.get_command(app), [])
    return ["| command | does | options |", "| --- | --- | --- |", *rows]


def pages():
    for name, rows in {"settings.md": settings_table(), "commands.md": commands_table()}.items():
        file = Path(__file__).with_name(name)
        yield file, file.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(rows) + "\n"


if __name__ == "__main__":
    for file, text in pages():
        file.write_text(text)
