"""What the operator's desk shows (docs/desk.md): who is waiting, what is going wrong, and what happened.

History comes from the index. What is in force now, halts and policies, comes from the engines.
"""
