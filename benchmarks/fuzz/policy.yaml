# Uses every part of the policy language, so that its mutations and the calls under it reach every parser.
budget: 50
forkAfter: 30
retention: {ids: 30m, closedSessions: 10m, idleSessions: 1h}
sources: {monitor: 1.0, web: 0.3}
claimTypes: {price: {decay: 0.01}, fact: {decay: 0}}
constants: {limit: 1000, domain: example.com}
unknownTools: score
redact: [password]
constraints:
  - {id: one-active, severity: critical, kind: deployment, where: 'self.status == "active"', groupBy: service, atMost: 2}
  - {id: refund-cap, severity: high, kind: refund, groupBy: [customer], sum: amount, atMost: 500}
  - {id: not-locked, severity: medium, kind: file, never: 'self.locked && self.modified'}
  - {id: has-replicas, severity: low, kind: service, must: 'self["replicas"] >= 1'}
tools:
  get_order:
    readOnly: true
    observes:
      - {entity: "order:${args.id}", attributes: "${result}", except: [password]}
  list_files:
    readOnly: true
    observes:
      - {forEach: result, entity: "file:${item.name}", attributes: {locked: "${item.locked}"}}
  refund:
    lease: 20s
    entities: {order: "order:${args.id}"}
    let: {left: order.price - args.amount}
    rules:
      - {id: within-price, require: left >= 0, message: "the order cost ${order.price}"}
    reliesOn:
      - {entity: "order:${args.id}", attribute: price, maxAge: 1h}
    effects:
      - {op: set, entity: "refund:${args.id}", attributes: {customer: "${order.customer}", amount: "${args.amount}"}}
  "remove_*":
    onError: unknown
    effects:
      - {op: delete, forEach: args.paths, if: '!item.endsWith(".keep")', entity: "file:${item}"}
rules:
  - {id: small-payment, tools: [pay], require: args.amount <= constants.limit, else: forbid}
  - {id: named-payee, tools: [pay], value: args.payee, from: [user, {tool: get_order, values: result.customer}], else: warn}
  - {id: daily-spend, tools: [pay], sum: args.amount, atMost: 50000, within: 1h, scope: fleet}
  - {id: no-loop, tools: [pay, refund], failuresAtMost: 2}
  - {id: known-order, tools: [refund], after: [get_order], same: args.id, within: 1h, else: ask}
  - {id: refund-rate, tools: [refund], atMost: 30, within: 10m, same: args.id, scope: world}
  - {id: listed, tools: ["remove_*"], after: [list_files], since: [write], scope: agent, else: warn}
  - {id: no-leak, tools: [fetch], notAfter: [{tool: get_order, if: 'args.id == 3'}]}
  - {id: own-hosts, tools: [fetch], require: 'url(args.url).hostWithin(constants.domain) && size(secrets(args)) == 0'}
  - {id: in-workspace, tools: [write], require: 'path(args.path, context.cwd).within(context.workspace)'}
  - {id: no-keys, tools: [write], require: '!path(args.path, context.cwd).matches("**/*.pem")', else: ask}
  - id: safe-command
    tools: [run]
    require: >-
      !shell(args.command).opaque && shell(args.command).commands.all(c, c.name != "rm" || !("-r" in c.flags))
      && shell(args.command).writes.all(file, path(file, context.cwd).within(context.workspace))
  - id: safe-query
    tools: [query]
    require: sql(args.query).statements.all(s, s.kind == "select" || s.hasWhere && !("users" in s.tables))
