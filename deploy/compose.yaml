# An application, sideflame beside it, and a Pyroscope to look at on http://localhost:4040:
#   APP_IMAGE=my-shop docker compose -f deploy/compose.yaml up
services:
  app:
    image: ${APP_IMAGE:?name the image of your application}
    user: &user ${APP_USER:-1654:1654}

  sideflame:
    image: ${SIDEFLAME_IMAGE:-sideflame}
    build: { context: .., dockerfile: deploy/Containerfile }
    command: [watch, --push, "${PYROSCOPE_URL:-http://pyroscope:4040}", --spool, /tmp/spool]
    # It needs the application's pid namespace and its ids. As root it also needs the application's
    # capabilities, so give both the same cap_drop and cap_add. Any other user holds none.
    pid: service:app
    user: *user
    depends_on:
      app: { condition: service_started, restart: true }
    restart: unless-stopped
    read_only: true
    security_opt: ["no-new-privileges:true"]
    mem_limit: 128m
    volumes: ["spool:/tmp"]

  pyroscope:
    image: grafana/pyroscope
    ports: ["127.0.0.1:4040:4040"]

volumes:
  spool:
