given:
  - {name: check_health, args: {service: api}, returns: {healthy: true}}

cases:
  - name: only one of two agents gets to deploy
    steps:
      - {name: deploy, agent: ada, args: {service: api, version: 41}, expect: allowed}
      - {name: deploy, agent: bo, args: {service: api, version: 42}, expect: blocked, because: one-active-deployment}

  - name: a failed deployment frees the slot
    steps:
      - {name: deploy, args: {service: api, version: 41}, fails: true}
      - {name: deploy, args: {service: api, version: 42}, expect: allowed}

  - name: a stop frees the slot once it has succeeded
    steps:
      - {name: deploy, args: {service: api, version: 41}, returns: null}
      - {name: stop, args: {service: api, version: 41}, expect: allowed, returns: null}
      - {name: stop, args: {service: api, version: 41}, expect: blocked, because: only-active-deployments}
      - {name: deploy, args: {service: api, version: 42}, expect: allowed}

  - name: an old health check must be made again
    steps:
      - {after: 5m, name: deploy, args: {service: api, version: 41}, expect: blocked, because: stale}
      - {name: check_health, args: {service: api}, returns: {healthy: true}}
      - {name: deploy, args: {service: api, version: 41}, expect: allowed}

  - name: a monitor outranks the agent's own check
    steps:
      - {type: claim, entity: "service:api", attributes: {healthy: false}, source: monitor}
      - {name: deploy, args: {service: api, version: 41}, expect: blocked, because: belief}

  - name: a tool that is not listed is refused
    steps:
      - {name: drop_database, expect: blocked, because: unknown_tool}
