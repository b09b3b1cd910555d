# A standing cluster, which grows CPU workers on demand. It needs KubeRay 1.6, storage.yaml,
# and the token secret of docs/cluster.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: distimpute-cpu
spec:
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
            image: registry.example.com/distimpute:cpu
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
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        metadata:
          labels: {app.kubernetes.io/part-of: distimpute}
        spec:
          restartPolicy: Never
          securityContext: {fsGroup: 1000}
          containers:
            - name: ray-worker
              image: registry.example.com/distimpute:cpu
              resources:
                limits: {cpu: "8", memory: 32Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - {name: shared, persistentVolumeClaim: {claimName: distimpute-shared}}
