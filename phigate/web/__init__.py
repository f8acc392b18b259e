"""The HTTP gate, the dashboard and the metrics, served on the worker's event loop (docs/http.md).

server ─ site ─ access, tokens                   who is calling
              ├ api ─ admission                  what they may send
              │     └ gate ─ feeds               the log in, and the topics out
              │            └ queries ─ readings  a world's state, from whichever worker owns it
              └ metrics, openapi, static/
"""
