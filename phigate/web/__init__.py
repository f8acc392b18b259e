"""The HTTP gate, the operator's desk and the metrics, served on the event loop that decides (docs/http.md).

server ─ site ─ access, tokens                   who is calling
              ├ api ─ admission                  what they may send
              │     └ gateway ─ backend          the log in, and messages out: kafka/, or the gate in one process
              │               └ readings         a world's state, from the engine that holds it
              ├ desk/ ─ index/                   the whole fleet's history, from a copy of the log
              └ metrics, openapi, static/
"""
