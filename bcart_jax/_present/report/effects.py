"""What the report of an effect tree shows."""

from typing import Any

from matplotlib.figure import Figure

from bcart_jax._effects.result import Effects
from bcart_jax._present.effects import InWords
from bcart_jax._present.plots.forest_plot import draw_effects
from bcart_jax._present.report.pictures import embedded, tree_picture
from bcart_jax._present.wording import ReaderWording


class _ForReaders(InWords):
    def __init__(self, effects: Effects, wording: ReaderWording) -> None:
        super().__init__(effects)
        self._wording, self._tree = wording, effects.short.tree

    def name(self, column: str) -> str:
        return self._wording.name(column)

    def amount(self, value: float, usual: str) -> str:
        return self._wording.number(self._tree.domain.target_name, value, usual)

    def rule(self, node: int) -> str:
        return self._wording.rule(self._tree, node)

    def split(self, node: int) -> str:
        left = self._tree.nodes[self._tree.nodes[node].children[0]]
        return self._wording.condition(self._tree, left, alone=True)


def about_effects(effects: Effects, wording: ReaderWording) -> dict[str, Any]:
    wording.check(effects.short.tree.domain)
    words, figure = _ForReaders(effects, wording), Figure()
    draw_effects(figure, words, wording)
    boxes = tree_picture(effects.short.tree, wording=wording).boxes
    return {"words": words, "picture": embedded(figure)._replace(boxes=boxes), "reading": None}
