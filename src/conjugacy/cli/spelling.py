"""Options as the command line spells them."""

from collections.abc import Collection

from conjugacy_models.options import Spelling, as_keyword


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(flags: Collection[str]) -> Spelling:
    """Spell an option as a flag, if it is among these. Any other name stays as it is."""

    def spell(name: str, value: object) -> str:
        if flag(name) not in flags:
            return as_keyword(name, value)
        if value is None or value is ... or value is True:
            return flag(name)
        return f"{flag(name)} {value}"

    return spell
