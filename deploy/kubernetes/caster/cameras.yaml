# GigE cameras tie the pod to the machine that they are wired to.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: steelsight
spec:
  template:
    spec:
      nodeSelector:
        steelsight/cameras: caster
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: steelsight
          env:
            - { name: GENICAM_GENTL64_PATH, value: /opt/gentl }
            - { name: LD_LIBRARY_PATH, value: /opt/gentl }
          resources:
            limits:
              nvidia.com/gpu: "1"
          volumeMounts:
            - { name: gentl, mountPath: /opt/gentl, readOnly: true }
            - { name: site, mountPath: /srv/steelsight, readOnly: true }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - name: gentl
          hostPath: { path: /opt/gentl, type: Directory }
        # Calibrations and models, which may be too large for a ConfigMap.
        - name: site
          hostPath: { path: /srv/steelsight, type: Directory }
        - name: shm
          emptyDir: { medium: Memory, sizeLimit: 1Gi }
