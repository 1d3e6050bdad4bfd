# Generated from the chart by manifests/generate.
apiVersion: v1
kind: Namespace
metadata:
  name: taintgate
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
value: 1000000000
description: Some pods cannot be created while taintgate has no room to run.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "taintgate"
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: taintgate
      app.kubernetes.io/instance: "taintgate"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "taintgate"
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
---
# The server fills this in. It stands here so that an uninstall removes it.
apiVersion: v1
kind: Secret
metadata:
  namespace: "taintgate"
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "taintgate"
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
data:
  mode: audit
  policy.yaml: |
    # The policy that applies when none is given. It declares no pools, so nothing
    # is injected. It denies wildcard tolerations outside DaemonSets, and
    # misspellings of the taint keys that Kubernetes and common add-ons use.
    apiVersion: taintgate.dev/v1
    kind: Policy
    mode: enforce
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [taintgate]
    verbs: [list, watch, update]
  # The guard reads these as its parameters, and its author must be allowed to read them all.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
    resourceNames: [taintgate, taintgate-refused]
    verbs: [get, list, watch, create, patch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: taintgate}
subjects:
  - {kind: ServiceAccount, name: taintgate, namespace: "taintgate"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "taintgate"
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [taintgate]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [taintgate]
    verbs: [list, watch, update, patch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "taintgate"
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: taintgate}
subjects:
  - {kind: ServiceAccount, name: taintgate, namespace: "taintgate"}
---
apiVersion: v1
kind: Service
metadata:
  namespace: "taintgate"
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
spec:
  selector:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "taintgate"
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
spec:
  replicas: 2
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: taintgate
      app.kubernetes.io/instance: "taintgate"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: taintgate
        app.kubernetes.io/instance: "taintgate"
      annotations:
        checksum/policy: e322d912c1c3fcfcae1c3e6f122bad42047c77d3ae80c7c3935e3fec7be61995
    spec:
      serviceAccountName: taintgate
      priorityClassName: taintgate
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: taintgate
              app.kubernetes.io/instance: "taintgate"
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: taintgate
          image: "taintgate:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --in-cluster
            - --listen=[::]:10250
            - --admin-listen=[::]:8080
            - --namespace=taintgate
            - --service=taintgate
            - --policy=/etc/taintgate/policy/policy.yaml
            - --policy-configmap=taintgate
            - --guard=on
            - --register=taintgate
            - --tls-secret=taintgate
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/taintgate/policy, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: taintgate}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
# No webhooks: the server adds them once it is serving, so an install cannot stop pod creation.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: taintgate
  labels:
    app.kubernetes.io/name: taintgate
    app.kubernetes.io/instance: "taintgate"
# No webhooks: the server adds them once it is serving, so an install cannot stop pod creation.
