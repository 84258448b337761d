apiVersion: apps/v1
kind: Deployment
metadata:
  name: steelsight
spec:
  # Never two at once: they would share cameras and a data directory, and raise each alarm twice.
  replicas: 1
  strategy:
    type: Recreate
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: steelsight
          image: steelsight:cpu
          envFrom:
            - secretRef:
                name: steelsight-secrets
                optional: true
          ports:
            - { name: http, containerPort: 8080 }
            - { name: opcua, containerPort: 4840 }
            - { name: modbus, containerPort: 5020 }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          # No CPU limit: throttling would drop frames.
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 6Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: plant, mountPath: /etc/steelsight, readOnly: true }
            - { name: data, mountPath: /var/lib/steelsight }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: plant
          configMap:
            name: plant
        - name: data
          persistentVolumeClaim:
            claimName: steelsight
        - name: tmp
          emptyDir: {}
