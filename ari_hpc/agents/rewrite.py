"""`rewrite` mode: one answer, whose fenced blocks are the new files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from markdown_it import MarkdownIt

from ari_hpc.checkpoint.trace import Trace
from ari_hpc.llm.model import Model, Prompt
from ari_hpc.text import one_line

_SUFFIXES = {
    "python": ".py", "python3": ".py", "bash": ".sh", "shell": ".sh", "c++": ".cpp", "cuda": ".cu",
    "fortran": ".f90", "julia": ".jl", "rust": ".rs", "javascript": ".js", "text": ".txt",
}  # fmt: skip
_NAME = r"(?:/work/|\./)?((?:[\w.-]+/)*(?:[\w-][\w.-]*\.[A-Za-z]\w*|Makefile))"
_NAME_IN_INFO = re.compile(rf"(?:^|[\s:=\"']){_NAME}[\"']?$")
_NAME_ON_ITS_OWN = re.compile(rf"[\s#*`/]*?(?:(?i:file(?:name)?):[\s*`]*)?{_NAME}[\s*`:]*")


@dataclass(frozen=True)
class CodeBlock:
    name: str | None
    language: str
    caption: str  # the line above it
    code: str


async def rewrite(model: Model, prompt: Prompt, work: Path, known: list[str], trace: Trace) -> str:
    """Returns what the model said besides its code."""
    reply = await model.answer(prompt)
    trace.add("reply", reply.text, tokens=reply.tokens.model_dump())
    files = files_in(reply.text, known)
    written = [name for name, code in files.items() if _write(work, name, code)]
    trace.add("result", f"Wrote {', '.join(written) or 'nothing'}.")
    if not written:
        return "The answer was cut off." if reply.cut_off else "The answer named no file to write."
    return one_line(re.sub(r"(?s)(`{3,}).*?(\1|\Z)", " ", reply.text), 500)


def files_in(answer: str, known: list[str]) -> dict[str, str]:
    """Maps names to code. A block's own name wins, then a mention above it, then its length."""
    blocks = list(_blocks(answer))
    unnamed = sorted((block for block in blocks if not block.name), key=lambda b: len(b.code))
    files = {
        name: b.code for b in unnamed if (name := _only(b, [n for n in known if n in b.caption]))
    }
    files |= {block.name: block.code for block in blocks if block.name}
    guesses = ({name: block.code} for block in reversed(unnamed) if (name := _only(block, known)))
    return files or next(guesses, {})


def _blocks(answer: str) -> Iterator[CodeBlock]:
    lines = re.split(r"\r\n|\r|\n", answer)
    for token in MarkdownIt().parse(answer):
        if token.type != "fence" or not token.map:
            continue
        first, after = token.map
        if after - first < 2 or not lines[after - 1].strip().startswith(token.markup):
            continue  # never closed: the answer was cut off
        info = token.info.strip()
        caption = next((line for line in reversed(lines[:first]) if line.strip()), "")[:300]
        opening = token.content.partition("\n")[0][:300]
        named = (
            _NAME_IN_INFO.search(info[:300])
            or _NAME_ON_ITS_OWN.fullmatch(caption)
            or (opening.startswith(("#", "//")) and _NAME_ON_ITS_OWN.fullmatch(opening))
        )
        yield CodeBlock(named[1] if named else None, info.lower(), caption, token.content)


def _only(block: CodeBlock, names: list[str]) -> str | None:
    """Returns the one name whose suffix fits the block's language, if there is exactly one."""
    suffix = _SUFFIXES.get(block.language, f".{block.language}")
    fitting = [name for name in names if not block.language or name.lower().endswith(suffix)]
    return fitting[0] if len(fitting) == 1 else None


def _write(work: Path, name: str, code: str) -> bool:
    """Refuses a path with links. No sandbox is running, so none can appear after the check."""
    file = work / name
    try:
        if ".." in PurePosixPath(name).parts or file.resolve() != file:
            return False
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(code, encoding="utf-8")
    except (IsADirectoryError, NotADirectoryError, FileExistsError, RuntimeError):
        return False
    return True
