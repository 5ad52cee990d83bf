# Four workers with a GPU each. A pod that fails is started again, and joins the others.
#
#   head -c 32 /dev/urandom | basenc --z85 > job.key
#   kubectl create secret generic train-key --from-file=job.key
#   kubectl apply -f statefulset.yaml
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: train }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: train
spec:
  serviceName: train
  replicas: 4
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: train }
  template:
    metadata:
      labels: { app: train }
    spec:
      containers:
        - name: trainer
          image: your-image-with-gossipd
          # A StatefulSet restarts even a container that has succeeded.
          command: [sh, -c, "python train.py && exec sleep infinity"]
          env:
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index'] # Kubernetes 1.28
            - { name: WORLD_SIZE, value: "4" }
            - { name: MASTER_ADDR, value: train-0.train }
            - { name: MASTER_PORT, value: "29500" }
            - { name: GOSSIP_KEY_FILE, value: /etc/gossipd/job.key }
          resources:
            limits: { nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: key, mountPath: /etc/gossipd, readOnly: true }
      volumes:
        - name: key
          secret: { secretName: train-key, defaultMode: 256 } # 0400
