# Scrapes one server. List every server's two ports, and keep job names that start with "agenda".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: agenda-web
    static_configs:
      - targets: ["127.0.0.1:8000"]
  - job_name: agenda-worker
    static_configs:
      - targets: ["127.0.0.1:4007"]
