"""Notes for the user on what was left out or looks wrong, one for each kind of trouble."""

from collections import defaultdict

_EXAMPLES = 5


class Notes:
    """Collects cases under their titles."""

    def __init__(self) -> None:
        self._cases: dict[str, list[str]] = defaultdict(list)

    def add(self, title: str, *cases: str) -> None:
        """Record `cases`, each of which names its place. With none, nothing is said."""
        if cases:
            self._cases[title] += cases

    def sentences(self) -> tuple[str, ...]:
        """For each title, its count and its first few cases."""
        return tuple(_sentence(title, cases) for title, cases in self._cases.items())


def _sentence(title: str, cases: list[str]) -> str:
    places = list(dict.fromkeys(cases))
    shown = "; ".join(place.rstrip(".") for place in places[:_EXAMPLES])
    more = f"; and {len(places) - _EXAMPLES} more" if len(places) > _EXAMPLES else ""
    return f"{title} ({len(cases)}): {shown}{more}."
