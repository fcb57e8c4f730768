"""The text of anybody's paper: PDF, LaTeX or Markdown."""

from pathlib import Path

from ari_hpc.errors import BadInput
from ari_hpc.gate.latex import with_inputs
from ari_hpc.settings.documents import read_text

MAX_PDF_BYTES = 100 * 1024**2
MAX_PAGES = 500
FEWEST_LETTERS = 200


def read_paper(file: Path) -> str:
    kind = file.suffix.lower()
    if kind == ".pdf" and file.is_file():
        text = _pdf_text(file)
    elif kind in (".tex", ".ltx"):
        text = with_inputs(read_text(file), file.parent)
    else:
        text = read_text(file)
    if sum(map(str.isalpha, text)) < FEWEST_LETTERS:
        fix = "If it is a scan, run OCR on it first, or give the paper's source."
        raise BadInput(
            f"{file} holds hardly any text.", fix if kind == ".pdf" else "Check the file."
        )
    return text


def _pdf_text(file: Path) -> str:
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(file) as document:
            if file.stat().st_size > MAX_PDF_BYTES or len(document) > MAX_PAGES:
                raise BadInput(
                    f"{file} has more than {MAX_PAGES} pages or 100 MB.", "Give only the paper."
                )
            pages = [page.get_textpage().get_text_bounded() for page in document]
    except pypdfium2.PdfiumError as error:
        raise BadInput(
            f"{file} cannot be read: {error}", "Give a whole PDF without a password."
        ) from None
    return "\n\n".join(pages).replace("\r\n", "\n").replace("\x02", "")  # a hyphen that ends a line
