global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/rules.yml]

scrape_configs:
  # A service's name resolves to each of its containers.
  - job_name: millrace
    dns_sd_configs:
      - {names: [catalog, capture, pipeline], type: A, port: 7420, refresh_interval: 10s}
