"""Whether a few cells decide the answer.

A cell of high leverage drags the fit to itself and leaves little residual. So the suspects are found without the model,
and it is fitted again without them.
"""

import numpy as np
import pandas as pd

from latentzoo.core.records import Finding, Result
from latentzoo.diagnostics.remedies import approximate, moved
from latentzoo.numerics.pairwise import standardised

MOST_SUSPECTS = 4
# A suspect lies this many times as far out as the fifth furthest value of its column.
APART = 1.6
# Natural tails move an answer too, so the limits are wider than for a misfit. Half as much is a note.
MOST_SHIFT = 1.0
MOST_NARROWING = 2 / 3
# A cell this many times as far out belongs to no natural tail. It also sets its column's scale, and so the priors, and
# approximate fits can then understate its effect several times over. So it passes only if it moves next to nothing.
NO_TAIL = 10.0
NEGLIGIBLE = 0.2


def suspects(numbers: pd.DataFrame) -> tuple[list[tuple[int, str]], float]:
    """The cells that stand furthest apart, in their columns or from what their rows predict, and how far the first
    does.
    """
    values, scaled = numbers.to_numpy(), standardised(numbers.to_numpy())
    precision = np.linalg.inv(scaled.T @ scaled + 1e-3 * len(scaled) * np.eye(len(scaled.T)))
    found = []
    for distance in (abs(values - np.nanmedian(values, axis=0)), abs(scaled @ precision) + 0 * values):
        distance = np.nan_to_num(distance)
        fifth = np.partition(distance, -5, axis=0)[-5]
        found.append(distance / np.where(fifth > 0, fifth, np.inf))
    # A row that is out in one column spoils the predictions of its others.
    ratio = np.where(found[0].max(axis=1, keepdims=True) > APART, *found)
    rows = np.argsort(-ratio.max(axis=1))[:MOST_SUSPECTS]
    return [(int(row), numbers.columns[ratio[row].argmax()]) for row in rows if ratio[row].max() > APART], ratio.max()


def influence(result: Result, labels: pd.Index) -> Finding:
    """`labels` are the user's names for the rows."""
    roles, data = dict(result.model.roles()), result.data
    numbers = data[[name for name, role in roles.items() if role in ("measured", "predictor", "weight")]].select_dtypes(
        float
    )
    numbers = numbers.loc[:, numbers.nunique() > 2]
    if numbers.empty or len(data) < 20:
        return Finding.not_run("influence", "It takes 20 rows, and a column of more than two numbers.")
    cells, apart = suspects(numbers)
    if not cells:
        return Finding("influence", True, "No cell stands apart from its column, or from the rest of its row.")
    if not result.model.can_be_approximated(result.design):
        return Finding.not_run(
            "influence", "Some cells stand apart, but their effect cannot be measured for so few rows and many items."
        )
    rest, kept = data.copy(), np.ones(len(data), bool)
    for row, name in cells:
        rest.loc[row, name], kept[row] = np.nan, roles[name] == "measured"
    other = approximate(result.model, rest[kept].reset_index(drop=True), result)
    named = "; ".join(f"{name!r} in row {labels[row]} ({data[name][row]:.4g})" for row, name in cells)
    if other is None or (move := moved(result, other, kept)) is None:
        return Finding(
            "influence",
            False,
            f"These cells stand apart, and the answer could not be had without them: {named}. Check them.",
        )
    shift, most = move.shift, MOST_SHIFT if apart < NO_TAIL else NEGLIGIBLE
    if shift < most * min(move.narrowing, 1) and move.narrowing > MOST_NARROWING:
        message = f"These cells stand apart, and without them {move}: {named}."
        return Finding(
            "influence", True, message, "note" if shift >= most / 2 or apart >= NO_TAIL else "ok", shift=shift
        )
    message = f"A few cells decide the answer: {named}. Without them, {move}. Correct them, or leave them blank."
    return Finding("influence", False, message, shift=shift, answer=result.model.answer(other))
