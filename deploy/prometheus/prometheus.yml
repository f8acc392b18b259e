# For deploy/compose.yaml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: phigate
    static_configs:
      - targets: ["worker:6066"]
