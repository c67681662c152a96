# Inferry with Prometheus and Grafana. INFERRY_MODELS names the folder to serve.
# The ports are published on loopback only, since nothing here asks for a token.
name: inferry

services:
  inferry:
    image: inferry:local
    build:
      context: ../..
      dockerfile: deploy/fleet/Dockerfile
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]
    volumes:
      - ${INFERRY_MODELS:-../demo}:/var/lib/inferry/models:ro
      - kernels:/var/cache/inferry
    read_only: true
    # The driver loads the kernels that it compiles from here, and Docker's default is noexec.
    tmpfs: ["/tmp:exec,mode=1777"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # More than shutdown_grace_seconds.
    stop_grace_period: 35s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/inferry.rules.yml:/etc/prometheus/inferry.rules.yml:ro
      - ./compose/targets.yml:/etc/prometheus/targets.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/inferry.json
    volumes:
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/inferry.json:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/inferry.yml:ro
      - ./compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/inferry.yml:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  kernels:
  prometheus:
  grafana:
