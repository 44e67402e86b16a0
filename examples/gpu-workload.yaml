# A pod that runs on dedicated or autoscaled GPU nodes: oc create -f examples/gpu-workload.yaml
# It selects no NFD or NVIDIA label: a set that is scaled to zero does not have those yet, and would not grow for it.
apiVersion: v1
kind: Pod
metadata:
  name: vector-add
spec:
  restartPolicy: Never
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  containers:
    - name: cuda
      image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubi8
      resources:
        limits:
          nvidia.com/gpu: 1
