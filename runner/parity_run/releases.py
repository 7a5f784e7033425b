"""Ranges of a runtime's releases, as `when.version` writes them."""

from packaging.specifiers import InvalidSpecifier, SpecifierSet


def release_range(text: str) -> SpecifierSet:
    """`0.22` is every 0.22.x; anything else is a range as pip reads it."""
    try:
        return SpecifierSet(f"=={text}.*" if text[0].isdigit() else text, prereleases=True)
    except InvalidSpecifier:
        raise ValueError(f'"{text}" is not a range of versions. Write one like "<0.23.9" or "0.22"') from None
