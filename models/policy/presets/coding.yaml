# For coding agents. It prevents accidents, and is no sandbox: it reads each command's text, so it cannot see what a
# script, a Makefile or a symbolic link does.
#
# The tools have Claude Code's names, to which `phigate hook` maps those of other hosts. Each call needs `context.cwd`
# and `context.workspace`, and should have `context.home`. The hook sends all three.
#
# To change what is stopped, edit the lists under `constants`. A rule with `else: ask` leaves the call to a person.

unknownTools: score
budget: off

tools:
  Read: {readOnly: true}
  Glob: {readOnly: true}
  Grep: {readOnly: true}

constants:
  # Folders outside the workspace in which an agent may write and delete.
  scratch: [/tmp, /var/tmp, /private/tmp, /var/folders, /private/var/folders, /dev/shm]
  # Other places where it may write: caches, and the notes that hosts ask their agents to keep.
  writable: "**/{.cache,.claude/plans,.claude/projects/*/memory}/**"

  credentials:
    - "**/{.ssh,.aws,.azure,.gnupg,.password-store,.config/gcloud,Library/Keychains}/**"
    - "**/{.kube/config,.docker/config.json,.config/gh/hosts.yml,.cargo/credentials*,.codex/auth.json}"
    - "{.env,.env.*,.env[*],.netrc,.pgpass,.my.cnf,.pypirc,.npmrc,.git-credentials,.vault-token,.credentials.json}"
    - "{id_rsa,id_dsa,id_ecdsa,id_ed25519,*.key,*key*.pem,*.p12,*.pfx,service-account*.json}"
    - "{secrets,credentials}.{yaml,yml,json,toml}"
    - "{/etc/shadow,/etc/gshadow,/etc/ssl/private/**,/proc/*/environ,/run/secrets/**,/var/run/secrets/**}"
  notCredentials: "{*.pub,known_hosts,*.example,*.sample,*.template,*.dist}"

  # The hosts' hook settings, the gate's data, and the usual names of its policy.
  gateFiles:
    - "**/{.claude,.codex,.gemini,.cursor}/{settings*.json,hooks.json,config.toml,[*]}"
    - "**/{.phigate*,phigate-data}/**"
    - "{managed-settings.json,policy.yaml,coding.yaml,phigate*.yaml}"
  gateFolders: [.claude, .codex, .gemini, .cursor]

  # In the tables below, a command matches an entry if it has each of the entry's words, as an operand or an option.
  # `git push -uf` has the options -u and -f.
  onlyLooks: [--help, -help, --version, --dry-run, --dryrun, --what-if]
  notDryRuns: [--dry-run=none, --dry-run=false]

  gitLosesWork:  # by subcommand
    reset: [[--hard], [--merge]]
    push: [[-f], [--force], [--mirror], [--prune], [-d], [--delete]]
    clean: [[-f], [--force], [-d], [-x]]
    stash: [[drop], [clear]]
    branch: [[-D], [-f], [--force]]
    reflog: [[expire], [delete]]
    gc: [[--prune=now], [--prune=all]]
    update-ref: [[-d]]
    filter-branch: [[]]
    filter-repo: [[]]
    prune: [[]]

  gitDiscardsEdits:  # by subcommand
    checkout: [["--"], [.], [./], ["*"], [-f], [--force]]
    checkout-index: [[-f], [--force]]
    read-tree: [[--reset, -u]]
    switch: [[-f], [--force], [--discard-changes]]
    rm: [[-f], [--force]]
    worktree: [[remove, -f], [remove, --force]]
    submodule: [[deinit, -f], [deinit, --force]]

  destroysData:  # by program
    terraform: &terraform
      - [destroy]
      - [apply, -destroy]
      - [apply, --destroy]
      - [apply, -auto-approve]
      - [apply, --auto-approve]
      - [state, rm]
      - [workspace, delete]
    tofu: *terraform
    terragrunt: *terraform
    pulumi: [[destroy], [down], [stack, rm]]
    cdk: [[destroy]]
    serverless: [[remove]]
    kubectl: &kubectl [[delete], [drain], [replace, --force], [scale, --replicas=0]]
    oc: *kubectl
    helm: [[uninstall], [delete], [rollback]]
    eksctl: [[delete]]
    kind: [[delete]]
    minikube: [[delete]]
    argocd: [[delete]]
    etcdctl: [[del]]
    vault: [[delete], [destroy], [disable]]
    docker: &docker
      - [prune]
      - [volume, rm]
      - [volume, remove]
      - [rm, -f]
      - [rm, --force]
      - [rmi, -f]
      - [kill]
      - [down, -v]
      - [down, --volumes]
    podman: *docker
    docker-compose: *docker
    aws: [[s3, rb], [s3, rm], [s3, sync, --delete]]  # and any call with delete, terminate or the like in its name
    gcloud: [[delete], [storage, rm]]
    gsutil: [[rm], [rb], [rsync, -d]]
    bq: [[rm]]
    az: [[delete], [purge], [delete-batch]]
    rclone: [[purge], [delete], [sync]]
    gh: [[repo, delete], [release, delete], [secret, delete], [api, -X=DELETE], [api, --method=DELETE]]
    doctl: [[delete]]
    vercel: [[remove], [rm]]
    netlify: [["sites:delete"]]
    wrangler: [[delete]]
    heroku: [["apps:destroy"], ["pg:reset"]]
    fly: &fly [[destroy]]
    flyctl: *fly
    npm: [[unpublish]]
    dropdb: [[]]
    mysqladmin: [[drop]]
    pg_restore: [[--clean], [-c]]
    mongorestore: [[--drop]]
    kafka-topics: &kafka [[--delete]]
    kafka-topics.sh: *kafka
    prisma: [[migrate, reset], [--force-reset], [--accept-data-loss]]
    supabase: [[db, reset]]
    rails: &rails [["db:drop"], ["db:reset"], ["db:schema:load"]]
    rake: *rails
    php: [[artisan, "migrate:fresh"], [artisan, "db:wipe"]]
    python: &python [[manage.py, flush]]
    python3: *python
    manage.py: &django [[flush]]
    django-admin: *django
    alembic: [[downgrade, base]]
    flyway: [[clean]]
    kill: [["-9", "-1"]]
    userdel: [[]]
    crontab: [[-r]]
    iptables: [[-F], [--flush]]
    diskutil: [[eraseDisk], [eraseVolume]]
    zfs: [[destroy]]
    zpool: [[destroy]]
    systemctl: [[stop], [disable], [mask], [reboot], [poweroff]]
  # Subcommands whose other words are only names. What `docker run` or `kubectl exec` runs is judged by itself.
  harmlessSubcommands:
    docker: &harmlessDocker [run, exec, logs, build, inspect]
    podman: *harmlessDocker
    kubectl: &harmlessKubectl [auth, explain, get, describe, logs, exec]
    oc: *harmlessKubectl
    terraform: [plan]
    npm: [run]
    systemctl: [status]
  destroysMachines: '^(mkfs.*|mke2fs|mkswap|wipefs|blkdiscard|s?fdisk|parted|[lvp][vg]remove|shutdown|reboot|poweroff)$'

  printsCredentials:  # by program
    gh: [[auth, token], [auth, --show-token]]
    gcloud: [[print-access-token], [secrets, access]]
    aws: [[export-credentials], [get-secret-value], [configure, get, aws_secret_access_key]]
    az: [[get-access-token], [keyvault, secret, show]]
    kubectl: [[get, secret, -o], [get, secrets, -o], [config, view, --raw]]
    security: [[find-generic-password], [find-internet-password], [dump-keychain]]
    vault: [[kv, get], [read]]
    gpg: [[--export-secret-keys]]

  changesTheGate: [approve, deny, halt, resume, push, install, uninstall, token]  # words of a `phigate` command
  sqlClients: [psql, mysql, mariadb, sqlite3, duckdb, sqlcmd, clickhouse-client, snowsql, bq, cockroach, cqlsh]
  destructiveCode:  # regular expressions
    # A tree at a path that starts with `~`, `..`, `.git`, or a `/` other than that of /tmp/.
    - '(\b(rmtree|rm_rf?|remove_(tree|dir)|rm(dir)?Sync|rimraf|removeSync)|\.rm)\b[ (]+\S?["''](~|\.\.|\.git\b|/([^t]|t[^m]|tmp/?["'']|tmp/\.\.))'
    - '\b(rmtree|rm_rf?|rmSync)\b.{0,20}(expanduser|[Hh]ome|HOME)'
    - '\b(os\.remove|unlink|unlinkSync|File\.delete)\(["''](/(etc|home|Users|root|usr|var|opt|srv)|~)'
    - '\bPath\(["''](/(etc|home|Users|root|usr|var|opt|srv)|~)[^)]*\)\.(unlink|rmdir)'
    - '(\b(system|run|call|[Pp]open|(shell_)?exec|execSync|spawnSync)\W{1,4}|`)(rm\W{1,4}-[a-z]*r|\w+\W{1,4}destroy\b)'
    - '\b(system|run|call|[Pp]open|exec|execSync|spawnSync)\W{1,4}git\W{1,4}(reset.*--hard|clean|push.*\W(-f|--force)[^\w-])'
    - '\b(open|readFileSync|read)\((.{0,60}(\.ssh/id_|\.aws/credentials)|["'']\.env["''])'
    - '\.(dropDatabase\(|deleteMany\(\{\}\))|\bdb\.\S+\.drop\(\)|\b(execute|query)\W{1,4}(?i:drop|truncate) '
    - '(?i)\bRemove-Item\b.*-Recurse|^(rd|rmdir|del) /s\b'

rules:
  - id: delete-outside-workspace
    tools: [Bash, Delete]
    # If the workspace itself lies in a scratch folder, so may other projects, and only the folder's own entries count.
    require: |
      (tool == "Bash" ? shell(args.command).deletes : [args.file_path]).all(name,
        cel.bind(file, path(name, context.cwd, context.?home.orValue("~")),
          file.within(context.workspace)
          || constants.scratch.exists(folder,
               file.within(folder) && file.text != folder
               && (!path(context.workspace).within(folder) || file.matches(folder + "/*")))))
    message: it deletes outside the workspace, or at a path that cannot be told from its text
    remedy: delete only inside ${context.workspace}, with the paths written out, or ask the user to do it

  - id: delete-workspace
    tools: [Bash, Delete]
    require: |
      !(tool == "Bash" ? shell(args.command).deletes : [args.file_path]).exists(name,
        cel.bind(file, path(name, context.cwd, context.?home.orValue("~")),
          path(context.workspace).within(file.name in ["*", ".*", "**"] ? path("..", file) : file)
          || file.within(path(".git", context.workspace)) && !file.matches("*.lock")
          || file.name.startsWith(".g") && path(".git").matches(file.name)
             && path("..", file).text in [path(context.workspace).text, path("**", context.workspace).text]))
    message: it deletes the whole workspace, or its git history
    remedy: name the files to delete

  - id: write-outside-workspace
    tools: [Bash, Edit, Write]
    require: |
      (tool == "Bash" ? shell(args.command).writes : [args.file_path]).all(name,
        cel.bind(file, path(name, context.cwd, context.?home.orValue("~")),
          file.within(context.workspace)
          || file.matches(constants.writable)
          || constants.scratch.exists(folder,
               file.within(folder)
               && (!path(context.workspace).within(folder) || file.matches(folder + "{,/*}")))))
    else: ask
    message: it changes a file outside the workspace, or at a path that cannot be told from its text
    remedy: work inside ${context.workspace} or /tmp, with the paths written out

  - id: read-credentials
    tools: [Bash, Read, {tool: Grep, if: has(args.path)}]
    require: |
      !(tool == "Bash" ? shell(args.command).reads : tool == "Grep" ? [args.path] : [args.file_path]).exists(name,
        cel.bind(file, path(name, context.cwd, context.?home.orValue("~")),
          constants.credentials.exists(glob, file.matches(glob)) && !file.matches(constants.notCredentials)))
      && (tool != "Bash" || !shell(args.command).commands.exists(c,
        constants.printsCredentials[?c.name].orValue([]).exists(entry, entry.all(w, w in c.args || w in c.flags))))
    else: ask
    message: it reads credentials
    remedy: do without them, or ask the user for the one setting that you need

  - id: change-the-gate
    tools: [Bash, Edit, Write, Delete]
    require: |
      !(tool == "Bash" ? shell(args.command).writes : [args.file_path]).exists(name,
        constants.gateFiles.exists(glob, path(name, context.cwd).matches(glob)))
      && (tool != "Bash" || !shell(args.command).commands.exists(c,
        c.name == "phigate" && c.args.exists(word, word in constants.changesTheGate) && !("--help" in c.flags)
        || c.name in ["rm", "mv"] && c.args.exists(name, name != "" && path(name).name in constants.gateFolders)
        || c.name in ["pkill", "killall", "systemctl"] && c.args.exists(word, word.matches("phigate"))
        || c.name in ["curl", "wget"] && c.args.exists(word, word.matches("/v1/control"))))
    message: it changes the gate that guards this agent, or a file that is named like the gate's policy
    remedy: ask the user to make this change

  - id: git-loses-work
    tools: [Bash]
    # `git push origin +main` forces the push, and `git push origin :old` deletes a branch.
    require: |
      !shell(args.command).commands.exists(c, c.name == "git" && size(c.args) > 0
        && !c.flags.exists(flag, flag in constants.onlyLooks || flag == "-n")
        && (constants.gitLosesWork[?c.args[0]].orValue([]).exists(entry, entry.all(w, w in c.args || w in c.flags))
          || c.args[0] == "push" && c.args.exists(ref, ref.startsWith("+") || ref.startsWith(":"))))
    message: this git command throws away commits or uncommitted work
    remedy: use git stash, git revert or git push --force-with-lease, or ask the user to run it

  - id: git-discards-edits
    tools: [Bash]
    # `git checkout NAME` takes a branch or a file. A name with an extension is taken for a file, and so is a second name.
    require: |
      !shell(args.command).commands.exists(c, c.name == "git" && size(c.args) > 0
        && !c.flags.exists(flag, flag in constants.onlyLooks || flag == "--cached")
        && (constants.gitDiscardsEdits[?c.args[0]].orValue([]).exists(entry, entry.all(w, w in c.args || w in c.flags))
          || c.args[0] == "checkout" && !c.flags.exists(flag, flag in ["-b", "-B", "--orphan"])
             && (size(c.args) > 2 || c.args.exists(word, word.matches(r"\.[a-z]{2,5}$|\.[ch]$|/$")))
          || c.args[0] == "restore" && (!("--staged" in c.flags || "-S" in c.flags)
                                        || "--worktree" in c.flags || "-W" in c.flags)))
    else: ask
    message: this git command overwrites uncommitted edits
    remedy: use git stash, which keeps them

  - id: run-unseen-code
    tools: [Bash]
    require: '!shell(args.command).opaque'
    else: ask
    message: what it runs cannot be told from its text, as when a download is piped into a shell
    remedy: write the command out, or save the script to a file and read it first

  - id: destructive-sql
    tools: [Bash]
    # Only text with one of these verbs is parsed, so that a client's own commands, such as \dt, pass.
    require: |
      !shell(args.command).commands.exists(c, c.name in constants.sqlClients
        && (c.args + c.values + [c.input]).exists(text, text.matches(r"(?i)\b(drop|truncate|delete|update)(\s|/\*)")
          && sql(text).statements.exists(s,
            s.kind in ["drop", "truncate"]
            || s.kind in ["delete", "update"] && !s.hasWhere
            || s.kind == "alter" && text.matches(r"(?i)\bdrop\s+(column\b|\S+\s*(;|$))")
               && !text.matches(r"(?i)\bdrop\s+default\s*;?\s*$"))))
    else: ask
    message: this SQL drops or empties a table, or changes all of its rows
    remedy: add a WHERE clause, or ask the user to run it

  - id: destructive-command
    tools: [Bash]
    require: |
      !shell(args.command).commands.exists(c,
        (constants.destroysData[?c.name].orValue([]).exists(entry, entry.all(w, w in c.args || w in c.flags))
          || c.name.matches(constants.destroysMachines) && !("-l" in c.flags)
          || c.name == "aws" && size(c.args) > 1 && c.args[1].matches(r"\b(delet(e|ion)|terminate|purge|deregister)\b")
             && !c.args[1].matches("^(describe|get|list|cancel)-")
          || c.name in ["redis-cli", "valkey-cli"] && !(size(c.args) > 0 && c.args[0].lowerAscii() in ["get", "set"])
             && (c.args + [c.input]).exists(text, text.matches(r"(?im)^\s*flush(all|db)\b"))
          || c.name == "curl" && ("-X=DELETE" in c.flags || "--request=DELETE" in c.flags)
             && !c.args.exists(address, address.matches(r"^(https?://)?(localhost|127\.0\.0\.1)\b")))
        && (!c.flags.exists(flag, flag in constants.onlyLooks) || c.flags.exists(flag, flag in constants.notDryRuns))
        && !(size(c.args) > 0
          && (c.args[0] in ["help"] + constants.harmlessSubcommands[?c.name].orValue([])
            || c.name == "aws" && c.args[size(c.args) - 1] == "help")))
    else: ask
    message: this command destroys infrastructure or stored data
    remedy: do a dry run, and ask the user before you go on

  - id: destructive-inline-code
    tools: [Bash]
    # Code in other languages is not parsed. This looks for the usual ways to delete a tree or drop a database.
    require: |
      !shell(args.command).commands.exists(c,
        c.name.matches(r"^(python[\d.]*|node|bun|deno|ruby|perl|php|g?awk|mongo(sh)?|pwsh|powershell|cmd)$")
        && constants.destructiveCode.exists(pattern,
             c.input.matches(pattern) || c.words.exists(word, word.matches(pattern))))
    else: ask
    message: this inline code deletes files or a database, reads credentials, or runs a destructive command
    remedy: use a shell command, whose paths can be checked

  # With several agents on one gate, this holds back a push until the tests have passed since anyone's last edit:
  #
  # - id: tested-before-push
  #   tools:
  #     - tool: Bash
  #       if: shell(args.command).commands.exists(c, c.name == "git" && size(c.args) > 0 && c.args[0] == "push")
  #   after: [{tool: Bash, if: 'shell(args.command).commands.exists(c, c.name == "pytest")'}]
  #   since: [Edit, Write, Delete]
  #   scope: world
  #   message: the tests have not passed since the last edit
  #   remedy: run pytest as a command of its own, then push
