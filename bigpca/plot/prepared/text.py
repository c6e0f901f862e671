"""The words in pictures, and users' names cut to fit them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from unicodedata import category, east_asian_width

from bigpca.core.model import Model

ELLIPSIS = "…"
WORD_START = re.compile(r"(?<![^\W_])[^\W_]")
MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d)[ T]00:00:00(\.0+)?$")
WHOLE_SECOND = re.compile(r"(?<=\d\d:\d\d:\d\d)\.0+$")


def width(text: str) -> int:
    """In Latin letters."""
    return len(text) if text.isascii() else sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def short(text: str, most: int = 30) -> str:
    """One line, at most that wide. The middle is what goes, since names that start alike tend to end differently."""
    if len(text) > 2 * most:
        text = text[:most] + text[-most:]
    if not text.isprintable():
        text = "".join(" " if category(letter) in ("Cc", "Cs", "Zl", "Zp") else letter for letter in text)
    line, half = text, most // 2
    while (taken := width(line)) > most:
        half = half if line is text else min(half - 1, half * most // taken)
        line = text[:half] + ELLIPSIS + text[len(text) - half :]
    return line


def shortened(names: Iterable[str], most: int = 30) -> list[str]:
    """Each name as `short` gives it, except that different names stay different."""
    names = list(names)
    if max(map(len, names), default=0) <= most and (joined := "".join(names)).isascii() and joined.isprintable():
        return names
    lines = _told_apart(list(dict.fromkeys(names)), most)
    uses, taken, count = Counter(lines.values()), set(lines.values()), 0
    for name, line in lines.items():
        while uses[line] > 1 and lines[name] != name and lines[name] in taken:  # the last resort is a number
            count += 1
            lines[name] = f"{short(name, most - len(str(count)) - 2)} #{count}"
    return [lines[name] for name in names]


def _told_apart(names: list[str], most: int) -> dict[str, str]:
    """Where names would be cut to the same text, show a little of their start and then the part that differs."""
    lines = {name: short(name, most) for name in names}
    groups = defaultdict(list)
    for name, line in lines.items():
        groups[line].append(name)
    for group in (group for group in groups.values() if len(group) > 1):
        start = _common_start(group)
        head, skipped = short(start, most // 2).partition(ELLIPSIS)[0] + ELLIPSIS, _last_word(start, most // 4)
        end = _common_start([name[len(start) :][::-1] for name in group])
        dropped = _last_word(end, most // 4)
        room = most - width(head) - bool(dropped)
        if room >= 8 and skipped > len(head):
            spare = room - max(width(name[skipped : len(name) - dropped]) for name in group)
            if word := WORD_START.search(start, max(len(head) + 1, skipped - max(0, spare)), skipped):
                skipped = word.start()  # words before the difference say what it is
            middles = {name: name[skipped : len(name) - dropped] for name in group}
            told = _told_apart(list(middles.values()), room)
            lines |= {name: head + told[middle] + ELLIPSIS * bool(dropped) for name, middle in middles.items()}
    return lines


def _common_start(texts: list[str]) -> str:
    first, last = min(texts), max(texts)
    return first[: next((at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), None)]


def _last_word(text: str, most: int) -> int:
    """Where the last word starts, taking it to be at most `most` letters long."""
    start = len(text)
    while start > max(0, len(text) - most) and text[start - 1].isalnum():
        start -= 1
    return start


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def component_name(model: Model, component: int, *, brief: bool = False) -> str:
    return f"PC{component + 1} ({model.ratios[component]:.1%}{'' if brief else ' of the variance'})"


def leading_components(count: int) -> str:
    return "PC1" if count == 1 else f"PC1 {'and' if count == 2 else 'to'} PC{count}"


def label_texts(labels: Iterable[str | None], most: int) -> list[str]:
    """As `shortened`, with nothing for a missing label. Times lose the zeros that they all end in."""
    texts = [label or "" for label in labels]
    for ending in (MIDNIGHT, WHOLE_SECOND):
        if all(ending.search(text) for text in texts if text):
            texts = [ending.sub("", text) for text in texts]
    return shortened(texts, most)


def feature_names(model: Model, features: Iterable[int], most: int = 30) -> list[str]:
    """Features that have no names go by their positions before any step."""
    if model.columns:
        return shortened((model.columns[index] for index in features), most)
    positions = model.preparation.kept if model.preparation else range(model.n_features)
    return [f"feature {positions[index]}" for index in features]
