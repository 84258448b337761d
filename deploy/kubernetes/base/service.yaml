apiVersion: v1
kind: Service
metadata:
  name: steelsight
spec:
  type: LoadBalancer
  # Keeps each client's own address, which the Modbus allow-list needs.
  externalTrafficPolicy: Local
  ports:
    - { name: http, port: 8080, targetPort: http }
    - { name: opcua, port: 4840, targetPort: opcua }
    - { name: modbus, port: 502, targetPort: modbus }
