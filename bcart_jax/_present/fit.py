"""The account of a whole fit, from those of its results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bcart_jax._present.account import Account, Headline, Notice, Part
from bcart_jax._present.posterior import UNDER_THE_MODEL, ToldPosterior


@dataclass(frozen=True, repr=False)
class FitAccount(Account):
    said: Sequence[str]  # the fit's notices
    results: Mapping[str, Account]  # by key in the plain values, where "" is the top level
    extras: Mapping[str, str]  # further plain values. A `trust` is told too.
    shown: Sequence[str] = ()  # the keys of results that have been printed already

    @property
    def headline(self) -> str:
        return next(iter(self.results.values())).headline

    @property
    def notices(self) -> list[str]:
        own = (notice for result in self.results.values() for notice in result.notices)
        return list(dict.fromkeys([*self.said, *own]))

    def _told(self) -> list[Part]:
        told: list[Part] = []
        closing = list(filter(None, [self.extras.get("trust")]))
        for key, result in self.results.items():
            if isinstance(result, ToldPosterior) and len(self.results) > 1:
                told, closing = [*told, *closing, Headline(UNDER_THE_MODEL)], []
            told += [] if key in self.shown else result._told()
        own = {notice for result in self.results.values() for notice in result.notices}
        return [*told, *closing, *(Notice(notice) for notice in self.said if notice not in own)]

    def _values(self) -> dict[str, Any]:
        values = {key: result.summary() for key, result in self.results.items()}
        top = values.pop("", {})
        return {**self.extras, **values, **top, "headline": self.headline, "notices": self.notices}


@dataclass(frozen=True, repr=False)
class MethodAccount(Account):
    parts: Sequence[Part]  # the first is the headline
    values: Callable[[], dict[str, Any]]

    @property
    def headline(self) -> str:
        return str(self.parts[0])

    def _parts(self) -> Iterable[Part]:
        return self.parts[1:]

    def _values(self) -> dict[str, Any]:
        return self.values()
