"""Tells a command's options from its operands. A table says which options of common programs take a value."""

from typing import NamedTuple

SHELLS = ("bash", "sh", "zsh", "dash", "ksh", "ash", "fish", "csh", "tcsh")
_GREP = "-e -f -m -A -B -C -d --regexp --file --include --exclude --exclude-dir --max-count"
_KUBECTL = "-n -l -o -c -s --namespace --context --cluster --kubeconfig --selector --output --container --user --server"
_DOCKER = (
    "-H -e -u -w -p --host --context --config --env --env-file --user --workdir --name --network --publish --file "
    "--project-name --profile --entrypoint --platform --mount --volume"
)
_TAKES_A_VALUE = {
    "aws": "--profile --region --output --endpoint-url --query",
    "awk gawk mawk": "-F -v -f -i --file",
    " ".join(SHELLS): "-o -O +o +O --rcfile --init-file",
    "chroot": "--userspec --groups",
    "chrt": "-T -P -D",
    "conda mamba micromamba": "-n -p --name --prefix --cwd",
    "cp mv ln": "-t -S --target-directory --suffix",
    "curl": "-o -d -F -T -H -X -u -A -b -c -K -m -w -x -e --output --data --data-binary --data-raw --data-urlencode "
    "--json --form --upload-file --header --request --user --cookie-jar --max-time --output-dir",
    "cqlsh": "-e -k -u -p --execute",
    "cut": "-d -f -c -b",
    "docker podman nerdctl docker-compose": _DOCKER,
    "env": "-u -C -S --unset --chdir --split-string",
    "exec": "-a",
    "fd": "-e -t -d -E --extension --type --max-depth --exclude",
    "flock": "-w -E -c --timeout --command",
    "gh": "-R -X -b -t -f -F -H --repo --method --body --title --field",
    "git": "-C -c -m -F -b -B --depth --branch --git-dir --work-tree --namespace "
    "--message --file --grep --source --exclude",
    "grep egrep fgrep zgrep": _GREP,
    "head tail": "-n -c --lines --bytes",
    "helm": "-n --namespace --kube-context --kubeconfig",
    "install": "-t -m -o -g --target-directory --mode",
    "ionice nice": "-n -c --adjustment --class --classdata",
    "jq yq": "-f --from-file",
    "kubectl oc": f"{_KUBECTL} --replicas",
    "mkdir": "-m --mode",
    "mktemp": "-p",
    "mongo mongosh": "-u --eval --host --port --username",
    "mysql mariadb": "-e -u -h -P -D --execute --user --host --port --database",
    "clickhouse-client sqlcmd": "-q -Q -h -S -U -P -d --query --host",
    "nix-shell": "--run --command",
    "node nodejs bun": "-e -p -r --eval --print --require",
    "npx bunx uvx": "-p --package --from --with",
    "nsenter": "-t -S -G --target --setuid --setgid",
    "openssl": "-in -out -keyout",
    "parallel": "-j -n -I --jobs",
    "perl": "-e -E -I -M",
    "php": "-r -d",
    "pkexec": "-u --user",
    "psql": "-c -f -d -h -p -U -v -o --command --file --dbname --host --port --username",
    "python": "-c -m -W -X",
    "read": "-d -n -p -t -u",
    "redis-cli valkey-cli": "-h -p -a -n -u",
    "rg ag": f"{_GREP} -g -t -T -r --glob --type",
    "rsync": "-e --rsh --exclude --include",
    "ruby": "-e -r -I",
    "scp": "-i -o -P -F -J",
    "script": "-c --command",
    "sed": "-e -f -l --expression --file",
    "shred": "-n -s",
    "sort": "-o -k -t -S -T --output",
    "sqlite3 duckdb": "-c -cmd -init -separator",
    "ssh": "-i -o -p -l -F -J -L -R -D -b -c -E -S -W",
    "stdbuf": "-i -o -e --input --output --error",
    "strace ltrace": "-e -o -p -s",
    "su runuser": "-c -s -u -g --command --shell",
    "sudo doas": "-u -g -h -p -C -D -R -r -t -U -T --user --group --host --prompt --close-from --chdir --chroot --role "
    "--type --other-user --command-timeout",
    "systemd-run": "-u -p -E -M -H --unit --property --setenv --machine --host --uid --gid --slice --description",
    "tar": "-f -C -T -X --file --directory --exclude",
    "time": "-f -o --format --output",
    "timeout": "-s -k --signal --kill-after",
    "tmux": "-s -n -t -c -L -S",
    "touch": "-d -r -t --date --reference",
    "truncate": "-s -r --size --reference",
    "unshare": "-S -G -R -w --setuid --setgid --root --wd --map-user --map-group --propagation",
    "unzip": "-d -x -P",
    "uv": "-p --python --with --project --directory --extra --group --package --env-file",
    "watch": "-n --interval",
    "wget": "-O -P -o -U --output-document --directory-prefix --header --post-file",
    "xargs": "-I -n -P -L -d -a -E -s -J --max-args --max-procs --max-chars --delimiter --arg-file",
}
_VALUED = {name: frozenset(options.split()) for names, options in _TAKES_A_VALUE.items() for name in names.split()}
_LONGEST_CLUSTER = 16


class Options(NamedTuple):
    """A command's arguments, sorted. `-rf` is among the `flags` as `-r`, `-f` and itself."""

    operands: list[str]
    flags: list[str]
    values: list[tuple[str, str]]

    def has(self, names: str) -> bool:
        """Whether any of these options is given."""
        return any(name in self.flags for name in names.split())

    def given(self, names: str) -> list[str]:
        """The values of these options."""
        return [value for name, value in self.values if name in names.split()]


def family(name: str) -> str:
    """The name under which the tables know a program: `python` for `python3.12`."""
    return "python" if name.rstrip("0123456789.") in ("python", "pypy") else name


def options_of(name: str, words: list[str], *, leading: int | None = None, also: str = "") -> Options:
    """With `leading`, the options end after that many operands, as a wrapper's do. Those in `also` take a value too."""
    valued, found, rest = _VALUED.get(family(name), frozenset()).union(also.split()), Options([], [], []), iter(words)
    signs = "-+" if name in SHELLS else "-"  # `bash +x` turns an option off
    for word in rest:
        if word == "--":
            found.flags.append(word)
            found.operands.extend(rest)
        elif len(word) < 2 or word[0] not in signs:
            found.operands.append(word)
            if leading is not None and len(found.operands) > leading:
                found.operands.extend(rest)
        else:
            flags, value = _flags_in(word, valued)
            found.flags.extend(flags)
            if value is not None or flags[-1] in valued:
                found.values.append((flags[-1], next(rest, "") if value is None else value))
    return found


def _flags_in(word: str, valued: frozenset[str]) -> tuple[list[str], str | None]:
    """The options in one word, and the value of the last, if the word holds it."""
    name, equals, value = word.partition("=")
    if word[1] == "-" or name in valued:
        return [name], value if equals else None
    flags = []
    for place, letter in enumerate(name[1:_LONGEST_CLUSTER], 2):
        if not letter.isalnum():
            break
        flags.append(word[0] + letter)
        if flags[-1] in valued:
            return flags, word[place:] or None
    return [*flags, name], value if equals else None
