"""What the settings select for recording. A looped file never ends, so it is opt-in."""

from fnmatch import fnmatchcase

from fanout.settings import Settings


def matches_patterns(settings: Settings, name: str, is_looped: bool) -> bool:
    """Whether `record_streams` selects `name`. With `is_looped`, wildcards do not match."""
    patterns = [pattern.strip("/") for pattern in settings.record_streams]
    if name in patterns:
        return True
    return not is_looped and any(fnmatchcase(name, pattern) for pattern in patterns)


def has_file_source(settings: Settings, name: str) -> bool:
    """Whether the `source` of stream `name` is a local file, which is played in a loop."""
    if (rules := settings.streams.get(name)) is None or not rules.source:
        return False
    return "://" not in rules.source or rules.source.lower().startswith("file:")


def has_recordable_fallback(settings: Settings, name: str) -> bool:
    """Whether stream `name` has a `fallback` that is not a looped file."""
    if (rules := settings.streams.get(name)) is None or not rules.fallback:
        return False
    return not has_file_source(settings, rules.fallback)
