apiVersion: v1
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tenant: shop}, annotations: {scheduler.alpha.kubernetes.io/node-selector: rack=a}}}
- apiVersion: v1
  kind: Node
  metadata: {name: a, labels: {topology.kubernetes.io/zone: a, size: "3", kubernetes.io/hostname: a, karpenter.sh/nodepool: gpu}}
  spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
  status: {allocatable: {cpu: 3920m, memory: 15Gi, pods: "110", nvidia.com/gpu: "1"}}
- {apiVersion: v1, kind: Node, metadata: {name: b, labels: {topology.kubernetes.io/zone: b}}, status: {allocatable: {cpu: "4", memory: 1e9, pods: "9"}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop, uid: "1"}
  spec:
    replicas: 2
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec: &pod
        runtimeClassName: box
        containers: [{name: web, ports: [{hostPort: 80}], resources: {requests: {cpu: "0.5", memory: 1Gi}}}]
        tolerations: [{key: gpu, operator: Exists}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
        topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]
        affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-1, namespace: shop, uid: "2", ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: "1", controller: true}]}, spec: {replicas: 2}}
- apiVersion: v1
  kind: Pod
  metadata: {name: web-1-a, namespace: shop, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, uid: "2", controller: true}]}
  spec: {<<: *pod, nodeName: a}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: shop}, spec: {template: {spec: {containers: [{name: a}], tolerations: [{operator: Exists}]}}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {minAvailable: 50%, selector: {}}, status: {disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}, spec: {volumeName: disk, accessModes: [ReadWriteOnce]}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: size, operator: Gt, values: ["1"]}]}]}}}}
- {apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: shop}, spec: {limits: [{type: Container, default: {cpu: 100m}}]}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: box}, overhead: {podFixed: {cpu: 10m}}, scheduling: {nodeSelector: {size: "3"}}}
- {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, spec: {limits: {cpu: "8"}, template: {spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}], requirements: [{key: size, operator: Gt, values: ["2"]}]}}}}
kind: List
