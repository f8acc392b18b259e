"""The note that a world keeps of what it must store again."""

Key = tuple[str | int, ...]
"""Names one stored record of a world: its kind, such as "claims", then what it is about."""

Journal = dict[Key, None]
"""The keys of the records that changed since they were last stored, in order."""
