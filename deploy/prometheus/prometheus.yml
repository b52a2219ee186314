# For the Compose file. The alerts and the dashboard expect job="watchnext".
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: watchnext
    static_configs: [{targets: ["api:8000"]}]
    dns_sd_configs:
      - {names: [worker], type: A, port: 8001}
      - {names: [learner], type: A, port: 8002}
      - {names: [retrainer], type: A, port: 8003}
