# The policy that applies when none is given. It declares no pools, so nothing
# is injected. It denies wildcard tolerations outside DaemonSets, and
# misspellings of the taint keys that Kubernetes and common add-ons use.
apiVersion: taintgate.dev/v1
kind: Policy
mode: enforce
