budget: 5.0
sources: {monitor: 1.0, web-search: 0.3}
claimTypes:
  price: {decay: 0.01}
constraints:
  - {id: one-active-deployment, severity: critical, kind: deployment,
     where: 'self.status == "active"', groupBy: service, atMost: 1}
  - {id: refund-cap, severity: high, kind: refund,
     where: 'self.status == "issued"', groupBy: customer, sum: amount, atMost: 500}
  - {id: few-replicas, severity: low, kind: service, never: 'self.replicas < 2'}
rules:
  - {id: verified-payout, tools: [payout], after: [verify], same: args.customer, scope: world}
  - {id: two-payouts, tools: [payout], atMost: 2, same: args.customer, scope: world}
  - {id: five-grants, tools: [grant], atMost: 5, same: args.account, scope: fleet}
