# As strict as for high-stakes work. At the default of 0.6, drift from a goal raises the risk but does not block alone.
epsilon: 0.35
budgetRefillPerHour: 600
forkAfter: 5s

sources:
  monitor: 1.0
  inventory: 0.9

claimTypes:
  price: {decay: 0.01}

constraints:
  - id: one-active-deployment
    severity: critical
    kind: deployment
    where: 'self.status == "active"'
    groupBy: service
    atMost: 1
    message: the service already has an active deployment
  - id: errors-under-5-percent
    severity: high
    kind: service
    never: self.errorRate > 0.05
