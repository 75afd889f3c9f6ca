# A study on Kubernetes, with KubeRay 1.6 or newer. Push the image and name it below, put the study and its images
# on the volume, and `kubectl apply -f rayjob.yaml`. To resume, delete the RayJob (not this file's volume) and apply again.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: augsweep-studies
spec:
  accessModes: [ReadWriteMany] # the storage class must also have file locks, as NFS and CephFS do
  resources:
    requests: {storage: 200Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: augsweep
spec:
  # The autoscaler sees the 4 GPUs asked for, and has 20 minutes to bring them.
  entrypoint: augsweep run /studies/bladder --ray auto --gpus 4 --wait 1200
  backoffLimit: 3 # each retry is a new cluster, on which the study resumes
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token} # KubeRay makes a random one
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"} # the head plans, tracks and reports, but doesn't train
      template:
        spec:
          # The owner of the study's folder. The image sets HOME for any user, which keeps Ray from asking cloud
          # metadata addresses where it runs, so don't override that variable.
          securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          volumes: &volumes
            - {name: studies, persistentVolumeClaim: {claimName: augsweep-studies}}
          containers:
            - name: head
              image: &image registry.example.org/augsweep:0.1.0
              volumeMounts: &mounts
                - {name: studies, mountPath: /studies}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            volumes: *volumes
            containers:
              - name: worker
                image: *image
                volumeMounts: *mounts
                resources:
                  # The pod's own disk holds its copy of the pixel cache.
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1", ephemeral-storage: 30Gi}
