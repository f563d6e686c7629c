"""Puts two screenshots of a page side by side, with a frame around whatever differs."""

import io
from typing import NamedTuple

from PIL import Image, ImageChops, ImageDraw
from rapidfuzz.distance import Indel

from runner.checks.browser.page_loads import SCREENS, Load
from runner.release.changes.pictures import Pair, Picture

_NEAR = 48  # differences that are so few pixels apart share a frame
_LEAD = 200  # pixels shown above the first difference
_FRAME_COLOUR, _FRAME_GAP, _FRAME_WIDTH = "#f0169b", 8, 4


class _Band(NamedTuple):
    """The rows of pixels that differ, in the old and in the new screenshot."""

    old: range
    new: range


def pairs_of(live: Load, candidate: Load) -> list[Pair]:
    """One pair for each width at which the page looks different."""
    pairs = []
    for screen, (_, height) in SCREENS.items():
        old, new = _screenshot(live, screen), _screenshot(candidate, screen)
        if not (old and new):
            absent = "no such page" if live.status >= 400 else "no picture could be taken"
            was = _shown(old, [], height) if old else absent
            pairs.append(Pair(screen, was, _shown(new, [], height) if new else "no picture could be taken"))
        elif bands := _differing_bands(old, new):
            sides = [_sides(old, new, band) for band in bands]
            old_frames = [(side, band.old) for side, band in zip(sides, bands, strict=True)]
            new_frames = [(side, band.new) for side, band in zip(sides, bands, strict=True)]
            # One screen from the first difference on, or two if the others need it.
            needed = max(bands[-1].old.stop, bands[-1].new.stop) - bands[0].new.start + 2 * _LEAD
            shown = min(max(needed, height), 2 * height)
            name = screen if needed - _LEAD <= shown else f"{screen}; it differs further down too"
            pairs.append(Pair(name, _shown(old, old_frames, shown), _shown(new, new_frames, shown)))
    return pairs


def _screenshot(load: Load, screen: str) -> Image.Image | None:
    sight = load.sights.get(screen) if load.is_page else None
    return Image.open(io.BytesIO(sight.screenshot)).convert("RGB") if sight else None


def _differing_bands(old: Image.Image, new: Image.Image) -> list[_Band]:
    """Rows are compared as a diff compares lines, so what an added paragraph pushes down is not marked."""
    bands: list[_Band] = []
    for tag, old_top, old_end, new_top, new_end in Indel.opcodes(_rows(old), _rows(new)).as_list():
        if tag == "equal":
            continue
        if bands and old_top - bands[-1].old.stop < _NEAR:
            last = bands.pop()
            old_top, new_top = last.old.start, last.new.start
        bands.append(_Band(range(old_top, old_end), range(new_top, new_end)))
    # Where both are cut off at one height, rows that were only pushed past the end are no difference.
    if len(bands) > 1 and bands[-1].old.stop == bands[-1].new.stop == new.height and not all(bands[-1]):
        bands.pop()
    return bands


def _rows(image: Image.Image) -> list[bytes]:
    pixels, length = image.tobytes(), 3 * image.width
    return [pixels[start : start + length] for start in range(0, len(pixels), length)]


def _sides(old: Image.Image, new: Image.Image, band: _Band) -> tuple[int, int]:
    """From where to where the band differs, from the left."""
    if len(band.old) == len(band.new):
        was = old.crop((0, band.old.start, old.width, band.old.stop))
        now = new.crop((0, band.new.start, new.width, band.new.stop))
        if box := ImageChops.difference(was, now).getbbox():
            return box[0], box[2]
    return 0, new.width


def _shown(image: Image.Image, frames: list[tuple[tuple[int, int], range]], height: int) -> Picture:
    top = max(0, frames[0][1].start - _LEAD) if frames else 0
    part = image.crop((0, top, image.width, min(top + height, image.height)))
    for (left, right), rows in frames:
        corners = (
            (max(left - _FRAME_GAP, 0), max(rows.start - top - _FRAME_GAP, 0)),
            (min(right + _FRAME_GAP, part.width - 1), rows.stop - top + _FRAME_GAP),
        )
        ImageDraw.Draw(part).rectangle(corners, outline=_FRAME_COLOUR, width=_FRAME_WIDTH)
    encoded = io.BytesIO()
    part.save(encoded, "webp", quality=70, method=1)
    return Picture.of("image/webp", encoded.getvalue())
