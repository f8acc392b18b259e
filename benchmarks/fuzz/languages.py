"""Random shell commands, SQL, URLs, paths and CEL, from small grammars. They are only ever parsed, and never run."""

import re

GRAMMAR = {
    "shell": [
        *["<command>"] * 6,
        *("<shell> | <shell>", "<shell> && <shell>", "<shell>; <shell>", "<shell> &", "(<shell>)", "{ <shell>; }"),
        *("if <shell>; then <shell>; fi", "for x in <word> <word>; do <shell>; done", "f() { <shell>; }; f"),
        *("while <shell>; do <shell>; done", "case <word> in a) <shell>;; esac", "cd <path> && <shell>"),
        *("sh -c '<shell>'", 'bash -lc "<shell>"', "eval <word>", "X=<word> <command>", "[[ -f <path> ]]"),
        *("cat <<END > <path>\n<word>\nEND", "bash <<'END'\n<shell>\nEND", "echo <word> | sh"),
    ],
    "command": [
        *("<program> <word>", "<program> <flag> <path>", "<program> <flag> <word> <word>", "<program>"),
        *("<wrapper> <command>", "<command> > <path>", "<command> 2>&1 >> <path>", "<command> < <path>"),
        *("find <path> -exec <command> {} \\;", "git <flag> push <flag> <word>", "psql -c '<sql>'"),
    ],
    "program": ["ls", "rm", "cat", "cp", "mv", "sed", "tee", "dd", "curl", "python", "tar", "/bin/rm", "$X", "r\\m"],
    "wrapper": ["sudo", "sudo -u root", "env A=1", "env -S", "xargs -I{}", "timeout 5", "nice -n", "nohup", "exec"],
    "flag": ["-r", "-rf", "-i", "-c", "-C", "-o", "--force", "--", "-", "--output=<path>", "of=<path>"],
    "word": [
        *("<path>", "<url>", "a", '"$HOME"', "${X:-<word>}", "$(<shell>)", "`<command>`", "<(<shell>)", "$((1 + 2))"),
        *("'<word>'", '"<word> b"', "{a,<word>}", "{1..9}", "$'\\x72\\u006d'", "*", "~root", "é"),
    ],
    "path": ["<part>", "/<part>", "/work/<part>", "<part>/<path>", "~/<path>", "C:\\<part>"],
    "part": ["a", "b.pem", "c.keep", ".", "..", "", ".git", "a b", "*", "%2e%2e", "é"],
    "url": ["https://<host>/<path>", "http://u:p@<host>:8080/?q=<part>#x", "<host>", "//<host>", "file://<path>"],
    "host": ["example.com", "a.<host>", "<host>.", "<host>@b.invalid", "<host>\\x", "[::1]", "0x7f.1", "é.example", ""],
    "sql": [
        *["SELECT <value> FROM <table> WHERE <value>"] * 3,
        *("DELETE FROM <table>", "UPDATE <table> SET a = <value> WHERE <value>", "DROP TABLE <table>", "<sql>; <sql>"),
        *("INSERT INTO <table> VALUES (<value>)", "WITH t AS (<sql>) <sql>", "<sql> UNION <sql>", "EXPLAIN <sql>"),
        *("/* a */ <sql> -- b", "TRUNCATE <table>", "DO $$ <sql> $$", "CREATE TABLE t AS <sql>", "BEGIN"),
    ],
    "table": ["users", "orders", 'public."Users"', "`t`", "(<sql>) t", "<table> JOIN <table> ON <value>"],
    "value": ["1", "a", "*", "'it''s'", "NULL", "<value> = <value>", "<value> OR <value>", "f(<value>)", "(<sql>)"],
    "cel": [
        *["<term> <comparison> <term>"] * 4,
        *("<cel> && <cel>", "<cel> || <cel>", "!(<cel>)", "has(<name>.a)", "<term>.all(x, <cel>)", "true"),
        *("<term>.exists(x, <cel>)", "<term>.matches(<term>)", "<term>.contains(<term>)", "<cel> ? <cel> : <cel>"),
    ],
    "term": [
        *["<name>.<field>"] * 6,
        *("1", "0.1", "-9223372036854775808", "1e308", '"a"', '"(a+)+$"', "null", "[<term>, <term>]", "<name>"),
        *('{"a": <term>}', "(<term> <operator> <term>)", "size(<term>)", "string(<term>)", "int(<term>)"),
        *("<name>[<term>]", "<term>.map(x, <term>)", "<term>.sum()", "timestamp(<term>)", "duration(<term>)"),
        *("<term>.split(<term>)", "<term>.replace(<term>, <term>)", "lists.range(<term>)", "<name>.?a.orValue(1)"),
        *("path(<term>).name", "url(<term>).host", "shell(<term>).commands", "sql(<term>).statements"),
    ],
    "name": ["VARIABLE"],
    "field": ["amount", "id", "paths", "status", "replicas", "items", "text"],
    "comparison": ["==", "!=", "<", ">=", "in"],
    "operator": ["+", "-", "*", "/", "%"],
}
_SYMBOL = re.compile(f"<({'|'.join(GRAMMAR)})>")
_DEPTH = 5


def sentence(random, symbol, depth=0):
    """Past a few levels it takes the symbol's first rule, which always ends."""
    rule = random.choice(GRAMMAR[symbol]) if depth < _DEPTH else GRAMMAR[symbol][0]
    return _SYMBOL.sub(lambda match: sentence(random, match[1], depth + 1) if depth < 2 * _DEPTH else "a", rule)


def expression(random, variable):
    return sentence(random, "cel").replace("VARIABLE", variable)
