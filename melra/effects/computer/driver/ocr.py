"""Reading phrases from a picture, with the tesseract program."""

import csv
import io
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from PIL.Image import Image, Resampling

from melra.effects.computer.environment import FOR_ANY_PROGRAM
from melra.effects.computer.screen import Box
from melra.effects.programs import inherited
from melra.errors import MelraError

# tesseract is made for print, where letters have far more pixels than on a screen.
_ENLARGEMENT = 2
_ARGUMENTS = ("stdin", "stdout", "--dpi", "192", "--psm", "11", "tsv")  # 11: scattered


class Phrase(NamedTuple):
    text: str
    bounds: Box
    confidence: float  # of its least certain word, from 0 to 1


def read_phrases(tesseract: str, image: Image, area: Box) -> list[Phrase]:
    """Words on one line make a phrase, unless a gap wider than their height parts them."""
    phrases: list[Phrase] = []
    for word in _read_words(tesseract, image, area):
        if phrases and _continues(phrases[-1].bounds, word.bounds):
            phrases[-1] = _joined(phrases[-1], word)
        else:
            phrases.append(word)
    # Borders and icons come out as stray punctuation.
    return [phrase for phrase in phrases if any(map(str.isalnum, phrase.text))]


def _read_words(tesseract: str, image: Image, area: Box) -> Iterator[Phrase]:
    size, source = (area.width * _ENLARGEMENT, area.height * _ENLARGEMENT), io.BytesIO()
    image.crop(area.edges).convert("L").resize(size, Resampling.LANCZOS).save(source, "PPM")
    # Its threads cost more than they save on a picture of this size.
    env = inherited(FOR_ANY_PROGRAM) | {"OMP_THREAD_LIMIT": "1"}
    done = subprocess.run(
        [tesseract, *_ARGUMENTS], input=source.getvalue(), capture_output=True, env=env
    )
    if done.returncode:
        why = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        remedy = "check that its English data is installed, with: tesseract --list-langs"
        raise MelraError("ocr_failed", f"tesseract failed ({why}); {remedy}")

    lines = done.stdout.decode(errors="replace").splitlines()
    for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
        if text := (row["text"] or "").strip(" |"):
            found = Box(*(int(row[key]) for key in ("left", "top", "width", "height")))
            box = found.scaled(1 / _ENLARGEMENT)
            bounds = Box(area.x + box.x, area.y + box.y, box.width, box.height)
            yield Phrase(text, bounds, round(float(row["conf"]) / 100, 2))


def _continues(left: Box, right: Box) -> bool:
    shares_line = left.y < right.bottom and right.y < left.bottom
    height = max(left.height, right.height)
    return shares_line and left.x < right.x and right.x - left.right <= height


def _joined(first: Phrase, second: Phrase) -> Phrase:
    a, b = first.bounds, second.bounds
    bounds = Box.between(a.x, min(a.y, b.y), b.right, max(a.bottom, b.bottom))
    return Phrase(f"{first.text} {second.text}", bounds, min(first.confidence, second.confidence))
