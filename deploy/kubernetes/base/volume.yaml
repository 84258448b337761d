# A local or block volume: SQLite is not safe on NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: steelsight
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 30Gi
