# A simulated plant at http://127.0.0.1:8080. The log shows the token to sign in with.
#   docker compose -f deploy/compose.demo.yaml up --build
name: steelsight-demo

services:
  steelsight:
    build:
      context: ..
      target: cpu
    image: steelsight:cpu
    command: [demo, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8080:8080
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
