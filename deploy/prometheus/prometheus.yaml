# Merge into your own configuration. Tokens belong to one service, so each has a job.
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: steelsight-furnace
    scrape_interval: 5s
    authorization:
      # From: steelsight token create PLANT.toml prometheus
      credentials_file: furnace.token
    static_configs:
      - targets: ["192.0.2.5:8080"]
