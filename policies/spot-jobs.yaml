# Jobs may use spot nodes but are not tied to them, so they still run when
# there is no spot capacity. Everything else stays off.
apiVersion: taintgate.dev/v1
kind: Policy
pools:
  - name: spot
    taints: ["capacity=spot:NoSchedule"]
    placement: none        # tolerate, do not pin
    workloads:
      - kinds: [Job]       # CronJobs too
