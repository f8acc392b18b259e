# Agents that deploy services.

sources:
  monitor: 1.0 # how far each source is trusted; the rest get 0.8

claimTypes:
  health: {decay: 0.01} # per second: a health check is stale after about a minute

# What must hold in the world, whichever agent or tool would change it.
constraints:
  - id: one-active-deployment
    severity: critical
    kind: deployment
    where: self.status == "active"
    groupBy: service
    atMost: 1
    message: a service has one deployment at a time

# What each tool means. The gate goes by this, not by what the agent says that the call does.
tools:
  check_health:
    readOnly: true
    observes: # its result becomes a claim
      - entity: service:${args.service}
        attributes: {healthy: "${result.healthy}"}
        claimType: health

  deploy:
    lease: 10m # holds the slot until the outcome is reported
    reliesOn:
      - {entity: "service:${args.service}", attribute: healthy, value: true, maxAge: 1m}
    effects:
      - op: set
        entity: deployment:${args.service}-${args.version}
        attributes: {service: "${args.service}", status: active}

  stop:
    entities:
      deployment: deployment:${args.service}-${args.version}
    rules:
      - id: only-active-deployments
        require: deployment.status == "active"
        message: that deployment is ${deployment.status}
    effects:
      - op: set
        entity: deployment:${args.service}-${args.version}
        attributes: {status: stopped}
