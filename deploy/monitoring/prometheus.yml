# Scrapes the daemons in targets.yml. To deliver the alerts, add your `alerting` section.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - inferry.rules.yml

scrape_configs:
  # The rules and the dashboard find the daemons by this name.
  - job_name: inferry
    file_sd_configs:
      - files: [targets.yml]
