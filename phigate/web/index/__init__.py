"""The desk's index: the whole fleet's recent decisions in one SQLite file, apart from the path that decides.

The log is the truth, and the file only a copy: it is rebuilt whenever it is missing, damaged or from another log. A
process of low priority writes it, so deciding shares no lock, not even the interpreter's, with that work.

    log ─► process ─ writer ─► index.sqlite ─► queries ─ handle ─► routes
              ▲                                            │
              └──────────── "catch up now" ────────────────┘
"""
