# Mounted at /shared in every pod. Jobs that use only s3:// or gs:// URIs do not need it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: distimpute-shared
spec:
  accessModes: [ReadWriteMany]
  storageClassName: nfs # Any class of yours that many nodes can mount at once.
  resources:
    requests:
      storage: 500Gi
