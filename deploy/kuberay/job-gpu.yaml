# One job on a cluster of its own. It needs KubeRay 1.6, storage.yaml, and the token secret of
# docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: distimpute-impute-gpu
spec:
  entrypoint: >-
    distimpute impute /shared/nodes.parquet /shared/edges.parquet -o /shared/filled.parquet
    --workers 2 --gpu --wait 900
  backoffLimit: 2 # A new attempt resumes from the last checkpoint.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60 # Time for Prometheus to scrape the last values.
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token, secretName: distimpute-ray-token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # Keeps ingest and training off the head.
      template:
        metadata:
          labels: {app.kubernetes.io/part-of: distimpute}
        spec:
          restartPolicy: Never
          securityContext: {fsGroup: 1000}
          containers:
            - name: ray-head
              image: registry.example.com/distimpute:gpu
              env:
                - {name: DISTIMPUTE_METRICS_HOST, value: 0.0.0.0} # For the PodMonitor.
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: metrics, containerPort: 8080}
                - {name: distimpute, containerPort: 9464}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - {name: shared, persistentVolumeClaim: {claimName: distimpute-shared}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          metadata:
            labels: {app.kubernetes.io/part-of: distimpute}
          spec:
            restartPolicy: Never
            securityContext: {fsGroup: 1000}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: registry.example.com/distimpute:gpu
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
                volumeMounts:
                  - {name: shared, mountPath: /shared}
            volumes:
              - {name: shared, persistentVolumeClaim: {claimName: distimpute-shared}}
