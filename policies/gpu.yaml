# GPU nodes for the pods that ask for a GPU. Set the nodes up with:
#   kubectl taint node NODE gpu=true:NoSchedule
#   kubectl label node NODE gpu=true
apiVersion: taintgate.dev/v1
kind: Policy
pools:
  - name: gpu
    taints: ["gpu=true:NoSchedule"]
    nodeSelector: {gpu: "true"}
    # Pods that request a GPU are sent here, as a resource or through a resource
    # claim, and so are pods labelled taintgate.dev/pool: gpu.
    workloads:
      - resources: [nvidia.com/gpu]
      - deviceClasses: [gpu.nvidia.com]
    # To reserve the pool, say who may use it:
    # allow:
    #   - namespaces: ["ml-*"]
