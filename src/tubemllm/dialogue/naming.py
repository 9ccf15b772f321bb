"""Lets a prompt call a mask by its name. The model knows masks only as A and B."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePath

from tubemllm.dialogue.actions import GIVEN
from tubemllm.errors import DeclinedError


def with_letters(prompt: str, names: Sequence[str], given: int) -> str:
    """Replace the first `given` names by "mask A" and "mask B", and decline any further one."""
    places: dict[str, set[int]] = {}
    for place, name in enumerate(names):
        for form in (name.lower(), PurePath(name).stem.lower()):
            if form in prompt.lower() and _is_distinct(form):
                places.setdefault(form, set()).add(place)
    if not places:
        return prompt

    def letter(match: re.Match[str]) -> str:
        found = places.get(match["name"].lower(), set())
        whole = {place for place in found if names[place].lower() == match["name"].lower()}
        if len(found := whole or found) != 1:
            raise DeclinedError(f"I cannot tell which mask {match['name']} is: say A or B.")
        if (place := min(found)) >= given:
            raise DeclinedError(f"I do not have {names[place]} here: choose it as A or B.")
        return f"mask {GIVEN[place]}"

    forms = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    pattern = rf"(?<!\w)(the )?(mask )?[\"“]?(?P<name>{forms})[\"”]?(?!\.?\w)((['’]s)? mask\b)?"
    return re.sub(pattern, letter, prompt, flags=re.IGNORECASE)


def _is_distinct(name: str) -> bool:
    """Tell a name from a request's own words: `veins.png` is one, `veins` and `33` are not."""
    return any(map(str.isalpha, name)) and not set(name.split()) <= _common_words()


@cache
def _common_words() -> set[str]:
    wordings = Path(__file__).with_name("wordings").glob("*.toml")
    text = " ".join(path.read_text("utf-8") for path in wordings)
    return set(re.findall(r"[a-z]+", text.lower()))
