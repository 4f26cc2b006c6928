# Two replicas behind HAProxy, on one PostgreSQL. Set DATABASE_PASSWORD and API_KEY, and run
# `docker compose up --build` in this folder. The agent is then at http://127.0.0.1:9000.

x-replica: &replica
  build: ..
  init: true
  restart: unless-stopped
  # Longer than limits.drain_timeout.
  stop_grace_period: 35s
  environment:
    DATABASE_URL: postgres://duta:${DATABASE_PASSWORD:?}@database/duta
    API_KEY: ${API_KEY:?}
  volumes:
    - ./duta.toml:/var/lib/duta/duta.toml:ro
  depends_on:
    database:
      condition: service_healthy

services:
  replica-1: *replica
  replica-2: *replica

  balancer:
    image: haproxy:lts
    restart: unless-stopped
    ports:
      - 127.0.0.1:9000:9000
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    depends_on: [replica-1, replica-2]

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: duta
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first fills the volume listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=duta]
      interval: 2s
      retries: 30

volumes:
  database:
