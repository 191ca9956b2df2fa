"""A demonstrated error, in words."""

from conjugacy.validation.bounds import error_of
from conjugacy.validation.evidence import EITHER_WAY, LEVELS, Statistic
from conjugacy_models.distributions.base import MAX_SCORE

_PLAIN = ("start", "chain", "mean", "variance", "correlation")


def describe(errors: list[Statistic], dim: int = 1) -> str:
    """The clearest error of each plain kind. A wrong shape follows from those, if there are any."""
    ranked = sorted(errors, key=lambda s: (s.where == EITHER_WAY, s.p, -abs(s.estimate)))
    clearest = {statistic.kind: statistic for statistic in reversed(ranked)}
    chosen = [clearest[kind] for kind in _PLAIN if kind in clearest]
    # Draws that are wrong throughout are wrong at the start too, which is no sign of warm-up.
    in_bulk = {"mean", "variance"} & set(clearest)
    if (
        in_bulk
        and "start" in clearest
        and clearest["start"].estimate < 2.4 * _typical_size(clearest)
    ):
        chosen.remove(clearest["start"])
    if "extreme" in clearest and clearest["extreme"].estimate >= MAX_SCORE:
        chosen.insert(0, clearest["extreme"])  # such a draw alone can explain the rest
    return "; ".join(_sentence(statistic, dim) for statistic in chosen or ranked[:1])


def _typical_size(clearest: dict[str, Statistic]) -> float:
    """The root mean square score that the errors in mean and variance already explain."""
    mean, variance = (clearest[k].estimate if k in clearest else 0 for k in ("mean", "variance"))
    return (1 + variance + mean**2) ** 0.5


def _sentence(statistic: Statistic, dim: int) -> str:
    kind, where = statistic.kind, statistic.where
    estimate, se = error_of(statistic)
    size, up = abs(estimate), estimate > 0
    of = f" of θ[{where[0]}]" if dim > 1 and where else ""

    def way(more: str, less: str) -> str:
        return "off" if where == EITHER_WAY else more if up else less

    match kind:
        case "mean":
            return f"mean{of} {size:.3f} ± {se:.3f} sd {way('too high', 'too low')}"
        case "variance":
            return f"sd{of} {size:.1%} ± {se:.1%} {way('too large', 'too small')}"
        case "correlation":
            pair = f"θ[{where[0]}] and θ[{where[1]}]"
            return f"correlation of {pair} {size:.3f} ± {se:.3f} {way('too high', 'too low')}"
        case "skew":
            return f"draws{of} skewed {way('to the right', 'to the left')} by {size:.2f} ± {se:.2f}"
        case "tails":
            return (
                f"tails{of} {way('too heavy', 'too light')} (kurtosis {estimate:+.2f} ± {se:.2f})"
            )
        case "cdf":
            level = LEVELS[where[1]]
            return (
                f"CDF{of} wrong: {level + estimate:.2%} ± {se:.2%} of draws are below the exact "
                f"{level:.1%} point"
            )
        case "extreme":
            return f"a draw lies {size:.1f} sd or more into a tail, too far for this many draws"
        case "start":
            return (
                f"chains start {size:.1f} sd from the centre, as if warm-up were returned as draws"
            )
    return f"chain {where[0]} is {size:.2f} ± {se:.2f} sd {way('too high', 'too low')}"
