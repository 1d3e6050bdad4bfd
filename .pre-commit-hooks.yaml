- id: taintgate
  name: taintgate
  description: Checks the tolerations and taints in Kubernetes manifests
  language: rust
  entry: taintgate check --skip-non-manifests
  files: '(?i)\.(ya?ml|json)$'
  # One process sees the Namespaces and Nodes of all files, and uses every core itself.
  require_serial: true
