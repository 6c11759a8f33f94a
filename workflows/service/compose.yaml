# This has not been run. Set both of these once, keep them, and then `docker compose up --build`:
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) MELRA_PAYLOAD_KEY=$(openssl rand -base64 32)
name: melra-service

x-shop: &shop
  build: { context: ../.., dockerfile: workflows/service/Containerfile }
  init: true
  restart: unless-stopped
  environment:
    MELRA_DATABASE_URL: postgresql://shop@database/shop
    MELRA_PAYLOAD_KEY: ${MELRA_PAYLOAD_KEY:?see the top of compose.yaml}
    PGPASSWORD: ${POSTGRES_PASSWORD:?see the top of compose.yaml}
    SHOP_DATABASE_URL: postgresql+psycopg://shop@database/shop
    SHOP_PROVIDER_URL: http://provider:8000
  depends_on:
    tables: { condition: service_completed_successfully }

services:
  web:
    <<: *shop
    command: uvicorn web:app --host 0.0.0.0
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *shop
    command: melra worker --app flows.py
    deploy: { replicas: 2 }
    # Longer than a charge can take.
    stop_grace_period: 60s

  tables:
    <<: *shop
    command: python tables.py
    restart: "no"
    depends_on:
      database: { condition: service_healthy }

  # It forgets its charges when it stops, as a real one must not.
  provider:
    build: { context: ../.., dockerfile: workflows/service/Containerfile }
    init: true
    command: python provider.py 0.0.0.0 8000

  database:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of compose.yaml}
    volumes: ["database:/var/lib/postgresql"]
    healthcheck: { test: pg_isready --host 127.0.0.1 --username shop, interval: 2s, retries: 30 }

volumes:
  database:
