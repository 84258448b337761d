# One furnace or caster, with a GPU and GigE cameras. docs/deployment.md has the steps.
#   docker compose -f deploy/compose.plant.yaml up --build --detach
name: steelsight

services:
  steelsight:
    build:
      context: ..
      target: cuda # Without a GPU: cpu, here and in `image`, and no `deploy` section.
    image: steelsight:cuda
    restart: unless-stopped
    # GigE Vision finds cameras by broadcast, and Modbus must see each PLC's own address.
    network_mode: host
    # For the vendor's producer and CUDA. Steelsight itself does not use /dev/shm.
    shm_size: 1gb
    ulimits:
      memlock: -1
    environment:
      GENICAM_GENTL64_PATH: /opt/gentl
      LD_LIBRARY_PATH: /opt/gentl
    env_file:
      # NAME=value lines, for each ${NAME} in the plant file.
      - path: ${STEELSIGHT_CONFIG:-/etc/steelsight}/secrets.env
        required: false
    volumes:
      # The plant file, calibrations, models and keys.
      - type: bind
        source: ${STEELSIGHT_CONFIG:-/etc/steelsight}
        target: /etc/steelsight
        read_only: true
      # The vendor's .cti file and its libraries. Leave it out if all cameras are RTSP.
      - type: bind
        source: ${STEELSIGHT_GENTL:-/opt/gentl}
        target: /opt/gentl
        read_only: true
      - data:/var/lib/steelsight
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    logging:
      driver: local

volumes:
  data:
