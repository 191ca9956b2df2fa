"""Sentences on whether measurements are Normal, and on which figures suffer if they are not."""

from conjugacy.fitting.notes import FarthestNotes, NormalityNotes, ShapeNotes
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.checks import Check
from conjugacy.pages.numbers import number, plural, to_scale

_TYPED_DIGITS = 7


def normality(fit: FitRecord) -> list[Check]:
    if not (found := fit.notes.get("normality")):
        return []
    if not found["normal"]:
        return [Check(" ".join(_not_normal(fit, found)), passed=False)]
    if not fit.likelihood.has_unknown_noise:
        return []
    sentence = (
        "No outlier, skewness or heavy tail is clear enough to matter. In a few dozen values, only "
        "a gross one would be."
    )
    return [Check(sentence, True, "no sign of outliers or long tails")]


def _not_normal(fit: FitRecord, found: NormalityNotes) -> list[str]:
    outlier = found.get("outlier")
    shape = found.get("shape")
    signs = []
    if outlier:
        signs.append(_outlier(fit, outlier))
    if shape:
        sign = _shape(fit, shape)
        if "farthest" in shape and not outlier:
            sign += f", and the farthest is {_value(shape['farthest'])}"
        signs.append(sign)
    sentences = [f"The data are NOT NORMAL: {'. Also, '.join(signs)}."]
    if len(found["groups"]) > 1:
        sentences.append(f"The check fails for {fit.names(found['groups'])}.")
    sentences.append(_distrust(fit, found))
    if outlier:
        sentences.append("If the outlier is a mistake or stands for a missing value, remove it.")
    if shape and shape["skewed"] and shape["skewness"] > 0:
        sentences.append("Positive values with a long tail are often nearer Normal as logarithms.")
    return sentences


def _where(fit: FitRecord, group: int) -> str:
    return f"in group {fit.table['group'][group]}, " if len(fit.table) > 1 else ""


def _value(found: FarthestNotes) -> str:
    copies = f" and {plural(found['copies'] - 1, 'other row')}" if found["copies"] > 1 else ""
    return f"{number(found['value'], _TYPED_DIGITS)} in row {found['row']}{copies}"


def _outlier(fit: FitRecord, found: FarthestNotes) -> str:
    sd = found["others_sd"]
    mean = fit.table["plain_mle"][found["group"]]
    return (
        f"{_where(fit, found['group'])}the value {_value(found)} is an outlier. The other values "
        f"have the mean {to_scale(found['others_mean'], sd / 10)} and the sd {number(sd)}, and it "
        f"moves the mean to {to_scale(mean, sd / 10)}"
    )


def _shape(fit: FitRecord, found: ShapeNotes) -> str:
    where = "taking the groups together, "
    average = " on average"
    if "farthest" in found:
        where = _where(fit, found["farthest"]["group"])
        average = ""
    if not found["skewed"]:
        kurtosis = number(found["kurtosis"], 2)
        return f"{where}the values have heavy tails (excess kurtosis {kurtosis}{average})"
    side = "right" if found["skewness"] > 0 else "left"
    skewness = number(found["skewness"], 2)
    return f"{where}the values are skewed to the {side} (skewness {skewness}{average})"


def _distrust(fit: FitRecord, found: NormalityNotes) -> str:
    compared = ", or comparisons with such a group" if len(fit.table) > 1 else ""
    if not fit.likelihood.has_unknown_noise:
        return f"Do not trust the estimate and interval of θ{compared}."
    if "outlier" in found:
        return f"Do not trust the estimates and intervals of σ and θ{compared}."
    sentence = "Do not trust σ's interval, which is likely to be too narrow."
    shape = found["shape"]
    sizes = fit.table["n"]
    n = sizes[shape["farthest"]["group"]] if "farthest" in shape else sizes.min()
    # Cochran's rule for the mean of skewed values, with some to spare for a small sample.
    if n < 28 + 25 * shape["skewness"] ** 2:
        return f"{sentence} With so few values, do not trust θ's interval either{compared}."
    return f"{sentence} θ's interval depends much less on the shape."
